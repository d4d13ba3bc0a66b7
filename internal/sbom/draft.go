package sbom

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"

	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const (
	// maxFoundSize is the part of [maxSize] that the content of images may take.
	maxFoundSize = maxSize / 2
	// relationshipSize is at least what a relationship takes in the document.
	relationshipSize = 256
	// maxNamed is how many files a note names.
	maxNamed = 20
)

// draft is a document that is being put together. A package that several images have appears once.
type draft struct {
	lock     *bundle.Lock
	packages map[common.ElementID]*spdx.Package
	links    map[spdx.Relationship]bool
	size     int
	// unread holds the paths that were not read in the current image.
	unread map[catalog.Reason][]string
}

func newDraft(lock *bundle.Lock) *draft {
	d := &draft{lock: lock, packages: map[common.ElementID]*spdx.Package{}, links: map[spdx.Relationship]bool{}}
	d.add(documentID, common.TypeRelationshipDescribe, bundleElement(lock))
	for _, input := range lock.Inputs {
		d.add(bundleID, common.TypeRelationshipGeneratedFrom, inputElement(input))
	}
	return d
}

func (d *draft) add(parent common.ElementID, relationship string, p *spdx.Package) common.ElementID {
	id := p.PackageSPDXIdentifier
	if d.packages[id] == nil {
		d.packages[id] = p
		data, _ := json.Marshal(p) // A failure shows when the document is encoded.
		d.size += len(data)
	}
	d.links[spdx.Relationship{
		RefA: common.DocElementID{ElementRefID: parent}, RefB: common.DocElementID{ElementRefID: id}, Relationship: relationship,
	}] = true
	return id
}

func (d *draft) contains(parent common.ElementID, p *spdx.Package) common.ElementID {
	return d.add(parent, common.TypeRelationshipContains, p)
}

// addFound adds something that was found in the file at path, if the document has room.
func (d *draft) addFound(parent common.ElementID, p *spdx.Package, path string) bool {
	const full catalog.Reason = "files for which the SBOM has no room"
	if d.size+len(d.links)*relationshipSize > maxFoundSize {
		d.unread[full] = append(d.unread[full], path)
		return false
	}
	d.contains(parent, p)
	return true
}

func (d *draft) addImage(i image, found catalog.Image) {
	d.unread = map[catalog.Reason][]string{}
	element := imageElement(i)
	id := d.contains(bundleID, element)
	if !i.runs() {
		element.PackageComment = notRead + "its layers, since no node runs this platform"
		return
	}
	if found.System.ID != "" {
		d.contains(id, systemElement(found.System))
	}
	var hostContent map[string]common.ElementID
	if i.name == bundle.PackagesImage {
		hostContent = d.addHostContent(i, found)
	}
	for _, file := range found.Files {
		parent, ok := hostContent[file.Path]
		if !ok {
			parent = id
		}
		d.addFile(parent, file, found.System)
	}
	if found.System.ID == "" && slices.ContainsFunc(found.Files, func(f catalog.File) bool { return f.Installed != nil }) {
		d.unread["the name of the distribution, which scanners need to match the packages"] = []string{"/etc/os-release"}
	}
	element.PackageComment = describeUnread(d.unread)
}

// addHostContent adds the host packages and files that an image carries, and returns them by their paths in it.
func (d *draft) addHostContent(i image, found catalog.Image) map[string]common.ElementID {
	own := map[string]*catalog.Package{}
	for _, file := range found.Files {
		own[file.Path] = file.Package
	}
	ids := map[string]common.ElementID{}
	for _, p := range d.lock.Packages {
		if p.Platform == i.platform {
			ids[p.Path] = d.contains(i.id(), hostPackageElement(p, own[p.Path]))
		}
	}
	for _, f := range d.lock.HostFiles {
		if f.Platform == i.platform {
			ids[f.Source()] = d.contains(i.id(), hostFileElement(f))
		}
	}
	return ids
}

func (d *draft) addFile(parent common.ElementID, file catalog.File, system catalog.System) {
	if file.Unread != "" {
		d.unread[file.Unread] = append(d.unread[file.Unread], file.Path)
	}
	for _, p := range file.Installed {
		if !d.addFound(parent, packageElement(p, system), file.Path) {
			return
		}
	}
	for _, program := range file.Programs {
		d.addFile(parent, program, system)
	}
	if file.Modules == nil {
		return
	}
	program := fileElement("Program", file.Path, file.Digest, "APPLICATION")
	if !d.addFound(parent, program, file.Path) {
		return
	}
	for _, module := range file.Modules {
		if !d.addFound(program.PackageSPDXIdentifier, moduleElement(module), file.Path) {
			return
		}
	}
}

func describeUnread(unread map[catalog.Reason][]string) string {
	var lines []string
	for _, reason := range slices.Sorted(maps.Keys(unread)) {
		paths := unread[reason]
		var named []string
		for _, p := range paths[:min(len(paths), maxNamed)] {
			named = append(named, fmt.Sprintf("%.200q", p))
		}
		if len(paths) > maxNamed {
			named = append(named, fmt.Sprintf("and %d more", len(paths)-maxNamed))
		}
		lines = append(lines, fmt.Sprintf("%s%s: %s", notRead, reason, strings.Join(named, ", ")))
	}
	return strings.Join(lines, "\n")
}

func (d *draft) finish() *spdx.Document {
	doc := &spdx.Document{
		SPDXVersion: spdx.Version, DataLicense: spdx.DataLicense, SPDXIdentifier: documentID,
		DocumentName: d.lock.Name + "-" + d.lock.Version,
		DocumentComment: "This document lists Debian, RPM and Alpine packages and Go modules. " +
			"The comment of each image says what could not be read in it.",
		CreationInfo: &spdx.CreationInfo{
			Creators: []common.Creator{{CreatorType: "Tool", Creator: "kubectl-accel-" + self.Version()}},
			Created:  "1970-01-01T00:00:00Z", CreatorComment: "The time is fixed, so that the same inputs give the same document.",
		},
		Packages: slices.Collect(maps.Values(d.packages)),
	}
	for link := range d.links {
		doc.Relationships = append(doc.Relationships, &link)
	}
	return doc
}
