package pkgmgr

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const aptSources = "/etc/apt/sources.list"

// Source implements [Manager]. If the node lists the repository already, its
// own entry is used: a second one with another keyring would stop apt altogether.
func (d Dpkg) Source(name string, r protocol.Repository, key []byte) Source {
	list := aptSources + ".d/" + name + ".list"
	lists := slices.Concat([]string{aptSources}, d.Host.Glob(aptSources+".d/*.list"), d.Host.Glob(aptSources+".d/*.sources"))
	for _, other := range lists {
		if other != list && listsRepository(d.Host.Text(other), r) {
			return Source{id: other}
		}
	}
	keyring := "/etc/apt/keyrings/" + name + ".gpg"
	if bytes.Contains(key, []byte("-----BEGIN PGP")) {
		keyring = "/etc/apt/keyrings/" + name + ".asc"
	}
	var lines []byte
	for _, suite := range r.Suites {
		if !protocol.IsFlat(suite) {
			suite += " " + strings.Join(r.Components, " ")
		}
		lines = fmt.Appendf(lines, "deb [arch=%s signed-by=%s] %s %s\n", runtime.GOARCH, keyring, r.URL, suite)
	}
	return Source{id: list, Files: []File{{keyring, key}, {list, lines}}}
}

// listsRepository reads both forms of source list: an entry is a line, or a paragraph of fields.
func listsRepository(text string, r protocol.Repository) bool {
	var hasURL, hasSuite, disabled bool
	// apt fills in $(ARCH), and to it the flat suites / and ./ are one.
	plain := func(word string) string {
		return strings.TrimRight(strings.ReplaceAll(strings.TrimPrefix(word, "./"), "$(ARCH)", runtime.GOARCH), "/")
	}
	for line := range strings.Lines(text + "\n\n") {
		content, _, _ := strings.Cut(line, "#")
		words := strings.Fields(content)
		if strings.TrimSpace(line) == "" || len(words) > 0 && (words[0] == "deb" || words[0] == "deb-src") {
			if hasURL && hasSuite && !disabled {
				return true
			}
			hasURL, hasSuite, disabled = false, false, false
		}
		disabled = disabled || strings.EqualFold(strings.Join(words, " "), "Enabled: no")
		for _, word := range words {
			hasURL = hasURL || plain(word) == plain(r.URL)
			hasSuite = hasSuite || slices.ContainsFunc(r.Suites, func(suite string) bool { return plain(suite) == plain(word) })
		}
	}
	return false
}

// Download implements [Manager]. apt works with indexes and a cache of its own
// in dir, so it neither waits for the node's nor leaves anything in them.
func (d Dpkg) Download(ctx context.Context, source Source, names []string, upstream, dir string) ([]string, error) {
	for _, sub := range []string{"/lists", "/lists/partial", "/partial"} {
		if err := d.Host.Mkdir(dir+sub, host.Perm{Mode: 0o700}); err != nil {
			return nil, err
		}
	}
	allSources := apt{d.Host, []string{
		"Dir::State::lists=" + dir + "/lists", "Dir::Cache::archives=" + dir, "Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache=",
		"Debug::NoLocking=1", "APT::Sandbox::User=root", "Acquire::Languages=none", "Acquire::Retries=2",
	}}
	oneSource := apt{d.Host, slices.Concat(allSources.options, []string{
		"Dir::Etc::sourcelist=" + source.id, "Dir::Etc::sourceparts=-", "APT::Update::Error-Mode=any",
	})}
	if _, err := oneSource.run(ctx, "apt-get", "update"); err != nil {
		return nil, fmt.Errorf("the repository in %s cannot be used; check its address and key: %w", source.id, err)
	}
	install := []string{"install", "--download-only", "--yes", "--reinstall", "--no-remove", "--no-install-recommends", "--"}
	for _, name := range names {
		version, err := d.candidate(ctx, oneSource, name, upstream)
		if err != nil {
			return nil, err
		}
		install = append(install, name+"="+version)
	}
	if _, err := oneSource.run(ctx, "apt-get", install...); err != nil {
		// A dependency may be in the distribution's repositories, so try all of them. A failed update is no error,
		// since the repositories that are out of reach may not be needed.
		if _, err := passes(allSources.run(ctx, "apt-get", "update")); err != nil {
			return nil, err
		}
		if _, err := allSources.run(ctx, "apt-get", install...); err != nil {
			return nil, err
		}
	}
	return d.Host.Glob(dir + "/*.deb"), nil
}

// candidate returns the repository's newest version of a package that has the upstream version.
func (d Dpkg) candidate(ctx context.Context, a apt, name, upstream string) (string, error) {
	out, err := a.run(ctx, "apt-cache", "madison", "--", name)
	if err != nil {
		return "", err
	}
	var offered, matching []string
	for line := range strings.Lines(out) {
		if fields := strings.Split(line, "|"); len(fields) == 3 && strings.TrimSpace(fields[0]) == name {
			version := strings.TrimSpace(fields[1])
			offered = append(offered, version)
			if upstream == "" || Upstream(version) == upstream {
				matching = append(matching, version)
			}
		}
	}
	switch {
	case len(offered) == 0:
		return "", fmt.Errorf("the repository has no package %s for %s: check its address", name, runtime.GOARCH)
	case len(matching) == 0:
		return "", fmt.Errorf("the repository has no %s %s, only %s: choose one of those", name, upstream, strings.Join(offered, ", "))
	}
	return slices.MaxFunc(matching, d.Compare), nil
}

// apt is apt's programs with a set of options.
type apt struct {
	host    *host.Host
	options []string
}

func (a apt) run(ctx context.Context, program string, args ...string) (string, error) {
	line := []string{program, "--quiet"}
	for _, option := range a.options {
		line = append(line, "--option", option)
	}
	out, err := a.host.Run(ctx, host.Command{
		Args: append(line, args...), Env: []string{"DEBIAN_FRONTEND=noninteractive"}, Timeout: workTimeout, Logged: true,
	})
	// apt names unmet dependencies on its standard output, and gives only a summary on standard error.
	if _, unmet, ok := strings.Cut(out, "unmet dependencies:"); ok && err != nil {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(unmet))
	}
	return out, err
}
