package pkgmgr

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	rpmversion "github.com/knqyf263/go-rpm-version"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// KeyPrefix starts the names under which rpm lists the signing keys that it trusts, among its packages.
const KeyPrefix = "gpg-pubkey-"

const (
	rpmFormat      = `package\t%{NAME}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\t%{ARCH}\n[provides\t%{PROVIDENAME}\t=\t%{PROVIDEVERSION}\n]`
	rpmNeedsFormat = `[needs\t%{REQUIRENAME}\t%{REQUIREFLAGS:depflags}\t%{REQUIREVERSION}\n]`
)

// RPM manages .rpm packages.
type RPM struct{ Host *host.Host }

// Installed implements [Manager].
func (r RPM) Installed(ctx context.Context, names ...string) (Inventory, error) {
	args := []string{"rpm", "--query", "--all", "--queryformat", rpmFormat, "--"}
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, KeyPrefix) }) {
		args = append(args, names...)
	}
	out, err := r.Host.Output(ctx, args...)
	if err != nil {
		return nil, err
	}
	inventory := Inventory{}
	for _, p := range parseRPMs(out) {
		// An interrupted upgrade leaves both versions in the database.
		if twin, ok := inventory[p.Name]; ok {
			if r.Compare(twin.Version, p.Version) > 0 {
				p = twin
			}
			p.Unfinished = true
		}
		inventory[p.Name] = p
	}
	return inventory, nil
}

// Inspect implements [Manager].
func (r RPM) Inspect(ctx context.Context, file string) (Package, error) {
	out, err := r.Host.Output(ctx, "rpm", "--query", "--package", "--nosignature", "--queryformat", rpmFormat+rpmNeedsFormat, "--", file)
	if err != nil {
		return Package{}, err
	}
	packages := parseRPMs(out)
	if len(packages) != 1 {
		return Package{}, fmt.Errorf("%s is not a package for %s", file, runtime.GOARCH)
	}
	packages[0].File = file
	return packages[0], nil
}

// Files implements [Manager].
func (r RPM) Files(ctx context.Context, p Package) ([]string, error) {
	args := []string{"rpm", "--query", "--list", "--", p.Name}
	if p.File != "" {
		args = []string{"rpm", "--query", "--list", "--package", "--nosignature", "--", p.File}
	}
	out, err := r.Host.Output(ctx, args...)
	return paths(out), err
}

// parseRPMs reads rpmFormat. It leaves out other architectures' packages.
func parseRPMs(text string) []Package {
	native := []string{"noarch", "(none)", protocol.Machine(runtime.GOARCH)}
	var packages []Package
	var p *Package
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		switch {
		case len(fields) != 4:
		case fields[0] == "package":
			p = nil
			if slices.Contains(native, fields[3]) {
				packages = append(packages, Package{Name: fields[1], Version: fields[2]})
				p = &packages[len(packages)-1]
			}
			if p != nil && p.Name+"-" == KeyPrefix {
				p.Name = KeyPrefix + p.Version
			}
		case p == nil:
		case fields[0] == "provides":
			p.provides = append(p.provides, capability{name: fields[1], version: fields[3]})
		case fields[0] == "needs":
			// A need may be a file, a feature of rpm or a boolean expression, which only rpm can judge. So it is lenient.
			wanted := capability{name: fields[1], relation: strings.TrimSpace(fields[2]), version: fields[3]}
			p.needs = append(p.needs, need{alternatives: []capability{wanted}, lenient: true})
		}
	}
	return packages
}

// Compare implements [Manager]. As in rpm's dependencies, a version with no release matches every release.
func (RPM) Compare(a, b string) int {
	if !strings.Contains(a, "-") || !strings.Contains(b, "-") {
		a, _, _ = strings.Cut(a, "-")
		b, _, _ = strings.Cut(b, "-")
	}
	return rpmversion.NewVersion(a).Compare(rpmversion.NewVersion(b))
}

// Lock implements [Manager]. rpm has no lock for a front end to hold, and
// without a terminal it does not wait for its own, so this only waits.
func (r RPM) Lock(ctx context.Context) (func(), error) {
	name, err := r.Host.Output(ctx, "rpm", "--eval", "%{_rpmlock_path}")
	if err != nil {
		return nil, err
	}
	free, err := lockFile(ctx, r.Host, strings.TrimSpace(name))
	if err != nil {
		return nil, err
	}
	free()
	return func() {}, nil
}

// Repair implements [Manager]. It does nothing, since only a new install mends what rpm left unfinished.
func (RPM) Repair(context.Context, []string) error { return nil }

func (r RPM) run(ctx context.Context, args ...string) (string, error) {
	return r.Host.Run(ctx, host.Command{Args: args, Timeout: workTimeout, Logged: true})
}

// Install implements [Manager].
func (r RPM) Install(ctx context.Context, packages []Package) error {
	args := []string{"rpm", "--upgrade", "--replacepkgs", "--verbose", "--"}
	for _, p := range packages {
		args = append(args, p.File)
	}
	_, err := r.run(ctx, args...)
	return err
}

// CanRemove implements [Manager].
func (r RPM) CanRemove(ctx context.Context, names ...string) (bool, error) {
	return passes(r.run(ctx, append([]string{"rpm", "--erase", "--allmatches", "--test", "--"}, names...)...))
}

// Remove implements [Manager].
func (r RPM) Remove(ctx context.Context, names ...string) error {
	_, err := r.run(ctx, append([]string{"rpm", "--erase", "--allmatches", "--"}, names...)...)
	return err
}

// Source implements [Manager].
func (RPM) Source(name string, r protocol.Repository, key []byte) Source {
	keyring := "/etc/pki/rpm-gpg/RPM-GPG-KEY-" + name
	check := "gpgcheck=1"
	if r.SignedIndex {
		check = "gpgcheck=0\nrepo_gpgcheck=1"
	}
	repo := fmt.Appendf(nil, "[%s]\nname=%[1]s\nbaseurl=%s\nenabled=1\n%s\ngpgkey=file://%s\n", name, r.URL, check, keyring)
	return Source{id: name, Files: []File{{keyring, key}, {"/etc/yum.repos.d/" + name + ".repo", repo}}}
}

// Download implements [Manager]. dnf checks the packages' signatures, and for that has rpm trust the key.
func (r RPM) Download(ctx context.Context, source Source, names []string, upstream, dir string) ([]string, error) {
	// What an interrupted upgrade left counts as installed, so only a reinstall gets its file.
	for _, verb := range []string{"install", "reinstall"} {
		var specs []string
		for _, name := range names {
			if len(r.Host.Glob(dir+"/"+name+"-[0-9]*.rpm")) == 0 {
				specs = append(specs, strings.TrimSuffix(name+"-"+upstream, "-"))
			}
		}
		if len(specs) == 0 {
			break
		}
		args := []string{
			"dnf", verb, "--assumeyes", "--downloadonly", "--destdir=" + dir, "--setopt=cachedir=" + dir + "/cache",
			"--setopt=install_weak_deps=0", "--setopt=*.skip_if_unavailable=1", "--setopt=" + source.id + ".skip_if_unavailable=0", "--best",
		}
		if _, err := r.run(ctx, append(args, specs...)...); err != nil {
			return nil, fmt.Errorf("downloading from the repository %s; check its address and key: %w", source.id, err)
		}
	}
	return r.Host.Glob(dir + "/*.rpm"), nil
}
