package recipe

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// HostPackages installs system packages on a node, with dpkg or rpm. It
// installs only what is missing or older, and never downgrades.
type HostPackages struct {
	// Names lists the packages that must be installed on the node.
	Names Strings `json:"names" scope:"build"`
	// Version is the upstream version of those packages: 1.3.0 selects
	// 1.3.0~24.04 and 1.3.0-1.el9. The default is the newest.
	Version string `json:"version,omitempty" scope:"build"`
	// Systems lists the systems whose packages are stored in the bundle, such as ubuntu-24.04 and el9, or deb and rpm for every system of
	// that kind. A list value, such as ${systems}, may stand for them.
	Systems Strings `json:"systems,omitempty" scope:"build"`
	// Platforms lists the os/arch pairs that have the packages; the default is the bundle's.
	Platforms Strings `json:"platforms,omitempty" scope:"fixed"`
	// Assume lists dependencies that every node has, and that the bundle
	// therefore leaves out. A trailing * matches any suffix.
	Assume Strings `json:"assume,omitempty" scope:"build"`
	// Repositories are where the build finds the packages and their dependencies,
	// for each system that has no folder packages/<system> among the inputs.
	Repositories []PackageRepository `json:"repositories,omitempty" scope:"platform"`
	// Source is where a node gets the packages: bundle, the default, or repository.
	Source string `json:"source,omitempty" scope:"install"`
	// Online holds, for each system, the repository that a node adds to its own when Source is repository.
	Online []PackageRepository `json:"online,omitempty" scope:"install"`
	// Preserve lists files and folders that the packages' scripts must not change.
	// The container runtimes' settings are preserved without being listed.
	Preserve Strings `json:"preserve,omitempty" scope:"install"`
}

// The settings of [HostPackages.Source].
const (
	// PackagesFromBundle installs the bundle's files and uses no network.
	PackagesFromBundle = "bundle"
	// PackagesFromRepository installs with the node's apt or dnf.
	PackagesFromRepository = "repository"
)

func packageSources() []string { return []string{PackagesFromBundle, PackagesFromRepository} }

// PackageRepository is a signed apt or yum repository. One with Suites is an apt repository.
type PackageRepository struct {
	// System is the operating system that the repository is for.
	System string `json:"system"`
	// URL is the folder that holds dists (apt) or repodata (yum).
	URL string `json:"url"`
	// Suites lists an apt repository's suites, such as noble and noble-updates. One that ends in / is a folder of a flat repository.
	Suites Strings `json:"suites,omitempty"`
	// Components lists an apt repository's components; the default is main.
	Components Strings `json:"components,omitempty"`
	// Key is the URL of the OpenPGP key that signs the repository. Instead of a URL, it may be an input file (under Repositories) or an
	// absolute path on the node (under Online).
	Key string `json:"key"`
	// KeySHA256 pins the key file. A plain-HTTP Key needs it.
	KeySHA256 string `json:"keySHA256,omitempty"`
	// SignedIndex makes a node check the signature of a yum repository's index, and not those of its packages. A build always checks the
	// index.
	SignedIndex bool `json:"signedIndex,omitempty" since:"2"`
}

func (p *HostPackages) validate() error {
	errs := []error{normalizePlatforms(p.Platforms), each("systems", p.Systems, checkSystem)}
	if len(p.Names) == 0 {
		errs = append(errs, atKey("names", errors.New("name at least one package")))
	}
	if p.Source != "" && !strings.Contains(p.Source, "${") {
		errs = append(errs, atKey("source", oneOf(p.Source, packageSources()...)))
	}
	if len(p.Systems) == 0 && len(p.Online) == 0 {
		errs = append(errs, errors.New("give systems, whose packages travel in the bundle, or online repositories"))
	}
	return errors.Join(append(errs, each("preserve", p.Preserve, func(name *string) error { return checkAbsolute(*name) }))...)
}

func (r *PackageRepository) validate() error {
	errs := []error{atKey("system", checkSystem(&r.System))}
	if !regexp.MustCompile(`^(https?://|\$\{)`).MatchString(r.URL) {
		errs = append(errs, atKey("url", errors.New("a URL must start with https:// or http://")))
	}
	if len(r.Components) > 0 && len(r.Suites) == 0 {
		errs = append(errs, atKey("components", errors.New("components belong to an apt repository; give suites too")))
	}
	if len(r.Components) > 0 && slices.ContainsFunc(r.Suites, protocol.IsFlat) {
		errs = append(errs, atKey("components", errors.New("a suite that ends in / is a flat repository, which has no components")))
	}
	return errors.Join(errs...)
}

func checkSystem(system *string) error {
	if !strings.Contains(*system, "${") && !regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*$`).MatchString(*system) {
		return fmt.Errorf("%q is not a system, such as ubuntu-24.04 or el9", *system)
	}
	return nil
}
