package sbom

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"
	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"

	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Everything in the document is an SPDX package, since an SPDX file must have a SHA-1 sum.
// Package URLs have the qualifiers that syft writes, which scanners need to match vulnerabilities.

func newElement(id common.ElementID, name, version, purpose string) *spdx.Package {
	return &spdx.Package{
		PackageSPDXIdentifier: id, PackageName: name, PackageVersion: version, PrimaryPackagePurpose: purpose,
		PackageDownloadLocation: "NOASSERTION",
	}
}

func purl(kind, namespace, name, version string, qualifiers map[string]string) string {
	maps.DeleteFunc(qualifiers, func(_, value string) bool { return value == "" })
	return packageurl.NewPackageURL(kind, namespace, name, version, packageurl.QualifiersFromMap(qualifiers), "").String()
}

func setPURL(p *spdx.Package, url string) {
	p.PackageExternalReferences = []*spdx.PackageExternalReference{
		{Category: common.CategoryPackageManager, RefType: common.TypePackageManagerPURL, Locator: url},
	}
}

func setSum(p *spdx.Package, sum digest.Digest) {
	if sum.Validate() == nil {
		algorithm := common.ChecksumAlgorithm(strings.ToUpper(sum.Algorithm().String()))
		p.PackageChecksums = []common.Checksum{{Algorithm: algorithm, Value: sum.Encoded()}}
	}
}

func bundleElement(lock *bundle.Lock) *spdx.Package {
	p := newElement(bundleID, lock.Name, lock.Version, "INSTALL")
	setPURL(p, purl(packageurl.TypeGeneric, "", lock.Name, lock.Version, nil))
	return p
}

func imageElement(i image) *spdx.Package {
	p := newElement(i.id(), i.name, i.manifest.Digest.String(), "CONTAINER")
	p.PackageSummary = fmt.Sprintf("image %s for %s", i.name, i.platform)
	qualifiers := map[string]string{}
	if i.manifest.Platform != nil {
		qualifiers["arch"] = i.manifest.Platform.Architecture
	}
	setPURL(p, purl(packageurl.TypeOCI, "", i.name, i.manifest.Digest.String(), qualifiers))
	setSum(p, i.manifest.Digest)
	setSource(p, i.source)
	return p
}

// setSource sets no download location, since the file may have been supplied and not fetched.
func setSource(p *spdx.Package, source string) {
	if source != "" {
		p.PackageSourceInfo = "The recipe names this source: " + source
	}
}

func fileElement(kind, name string, sum digest.Digest, purpose string) *spdx.Package {
	p := newElement(elementID(kind, path.Base(name), name, sum.String()), path.Base(name), "", purpose)
	p.PackageFileName = name
	setPURL(p, purl(packageurl.TypeGeneric, "", p.PackageName, "", map[string]string{"checksum": sum.String()}))
	setSum(p, sum)
	return p
}

func inputElement(input bundle.Input) *spdx.Package {
	p := fileElement("Input", input.Name, input.Digest, "OTHER")
	p.PackageName, p.PackageSummary = input.Name, "input of the build"
	setSource(p, input.Source)
	// The lock names a base image by the end of its reference and its platform, as in "ubuntu:22.04 (linux/amd64)".
	if reference, arch, isBase := strings.Cut(strings.TrimSuffix(input.Name, ")"), " (linux/"); isBase {
		reference, _, _ = strings.Cut(reference, "@")
		name, tag, _ := strings.Cut(reference, ":")
		p.PackageSPDXIdentifier = elementID("Input", input.Name, input.Digest.String())
		p.PackageFileName, p.PackageSummary = "", "base image"
		setPURL(p, purl(packageurl.TypeOCI, "", strings.ToLower(name), input.Digest.String(), map[string]string{"arch": arch, "tag": tag}))
	}
	// Only a pin proves that the file is the one at that address.
	if input.Pinned && (strings.HasPrefix(input.Source, "https://") || strings.HasPrefix(input.Source, "http://")) {
		p.PackageDownloadLocation = input.Source
	}
	return p
}

func hostFileElement(f bundle.HostFile) *spdx.Package {
	p := fileElement("HostFile", f.Path, f.Digest, "FILE")
	p.PackageSummary = "host file"
	return p
}

// hostPackageElement takes the package's own fields, or nil if its file could not be read.
func hostPackageElement(locked bundle.Package, own *catalog.Package) *spdx.Package {
	if own == nil {
		own = &catalog.Package{Type: catalog.RPM, Name: locked.Name, Version: locked.Version}
		if path.Ext(locked.Path) == ".deb" {
			own.Type = catalog.Deb
		}
	}
	p := packageElement(*own, hostSystem(locked.System))
	p.PackageSPDXIdentifier = elementID("HostPackage", locked.Name, locked.Path, locked.Digest.String())
	p.PackageFileName, p.PackageSummary, p.PrimaryPackagePurpose = locked.Path, "host package for "+locked.System, "INSTALL"
	setSum(p, locked.Digest)
	return p
}

// hostSystem reads a recipe's name of a system, such as ubuntu-22.04 or el9. The systems deb and rpm name no distribution.
func hostSystem(name string) catalog.System {
	if at := strings.LastIndex(name, "-"); at > 0 {
		return catalog.System{ID: name[:at], Version: name[at+1:]}
	}
	if version, ok := strings.CutPrefix(name, "el"); ok {
		return catalog.System{ID: "rhel", Version: version}
	}
	return catalog.System{}
}

func systemElement(system catalog.System) *spdx.Package {
	p := newElement(elementID("OperatingSystem", system.ID, system.Version, system.Name), system.ID, system.Version, "OPERATING-SYSTEM")
	p.PackageDescription = system.Name
	return p
}

func packageElement(found catalog.Package, system catalog.System) *spdx.Package {
	// The URL of a system package must have a namespace, even if the package is for no known distribution.
	namespace, version := cmp.Or(strings.ToLower(system.ID), "unknown"), found.Version
	qualifiers := map[string]string{
		"arch": found.Arch, "upstream": found.Source, "rpmmod": found.Stream, "distro": strings.Trim(system.ID+"-"+system.Version, "-"),
	}
	if found.Type == catalog.RPM {
		if epoch, rest, ok := strings.Cut(version, ":"); ok {
			qualifiers["epoch"], version = epoch, rest
		}
		vendors := map[string]string{"rhel": "redhat", "opensuse-leap": "opensuse", "opensuse-tumbleweed": "opensuse"}
		namespace = cmp.Or(vendors[namespace], namespace)
	}
	url := purl(found.Type, namespace, found.Name, version, qualifiers)
	p := newElement(elementID("Package", found.Name, url, found.License), found.Name, found.Version, "LIBRARY")
	setPURL(p, url)
	if found.License != "" {
		// Distributions have their own names for licenses, and licenseDeclared takes only SPDX's.
		p.PackageLicenseComments = "The package declares: " + found.License
	}
	if name, sourceVersion := sourcePackage(found); sourceVersion != "" {
		p.PackageSourceInfo = "built package from: " + name + " " + sourceVersion // Trivy reads these words.
	}
	return p
}

func sourcePackage(p catalog.Package) (name, version string) {
	if p.Type != catalog.RPM {
		name, version, _ = strings.Cut(p.Source, "@")
		return cmp.Or(name, p.Name), cmp.Or(version, p.Version)
	}
	// The source's file is NAME-VERSION-RELEASE.src.rpm, and has the package's epoch.
	parts := strings.Split(strings.TrimSuffix(p.Source, ".src.rpm"), "-")
	if len(parts) < 3 {
		return "", ""
	}
	epoch := p.Version[:strings.Index(p.Version, ":")+1]
	return strings.Join(parts[:len(parts)-2], "-"), epoch + strings.Join(parts[len(parts)-2:], "-")
}

func moduleElement(m catalog.Package) *spdx.Package {
	p := newElement(elementID("Module", m.Name, m.Version, m.Sum), m.Name, m.Version, "LIBRARY")
	namespace, name := path.Split(m.Name)
	version := strings.TrimPrefix(m.Version, "(devel)")
	if m.Name == catalog.Stdlib {
		version = strings.TrimPrefix(version, "go")
	}
	setPURL(p, purl(packageurl.TypeGolang, strings.TrimSuffix(namespace, "/"), name, version, nil))
	if m.Name == catalog.Stdlib {
		// Grype matches the standard library by this name.
		p.PackageExternalReferences = append(p.PackageExternalReferences, &spdx.PackageExternalReference{
			Category: common.CategorySecurity, RefType: common.TypeSecurityCPE23Type, Locator: "cpe:2.3:a:golang:go:" + version + ":-:*:*:*:*:*:*",
		})
	}
	// An h1 sum is a SHA-256 of the list of the module's files.
	if sum, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(m.Sum, "h1:")); err == nil {
		setSum(p, digest.NewDigestFromEncoded(digest.SHA256, hex.EncodeToString(sum)))
	}
	return p
}
