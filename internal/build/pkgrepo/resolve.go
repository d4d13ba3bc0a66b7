package pkgrepo

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// format is a package format, named by its file extension.
type format string

const (
	formatDeb format = ".deb"
	formatRPM format = ".rpm"
)

// compare orders two versions by the format's rules.
func (f format) compare(a, b string) int {
	if f == formatDeb {
		return compareDeb(a, b)
	}
	return compareRPM(a, b)
}

// candidate is a package that could go into the bundle.
type candidate struct {
	format              format
	name, version, arch string
	// needs lists dependencies, each with its alternatives.
	needs    [][]relation
	provides []relation

	remoteFile
	// Exactly one of repo and open is set.
	repo *repository
	open func() (io.ReadCloser, error)
}

// runsOn reports whether the package is for the target's architecture or for any.
func (c *candidate) runsOn(t target) bool {
	if c.format == formatDeb {
		return c.arch == t.arch() || c.arch == "all"
	}
	return c.arch == t.machine() || c.arch == "noarch"
}

// fileName is the conventional name. It does not depend on what a mirror or a user called the file.
func (c *candidate) fileName() string {
	_, version := splitEpoch(c.version)
	name := c.name + "-" + version + "." + c.arch
	if c.format == formatDeb {
		name = c.name + "_" + version + "_" + c.arch
	}
	return strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("._+~^-", r) {
			return r
		}
		return '_'
	}, name) + string(c.format)
}

// satisfies reports whether the package is, or provides, what need names.
func (c *candidate) satisfies(need relation) bool {
	if c.name == need.name && need.allows(c.format, c.version) {
		return true
	}
	return slices.ContainsFunc(c.provides, func(p relation) bool {
		if p.name != need.name {
			return false
		}
		if p.version == "" {
			// For rpm a provide with no version matches every version, and for dpkg none.
			return need.op == "" || c.format == formatRPM
		}
		return need.allows(c.format, p.version)
	})
}

// relation is a dependency or a provide. op is made of <, = and >, or is empty for any version.
type relation struct{ name, op, version string }

func (r relation) allows(f format, version string) bool {
	if r.op == "" {
		return true
	}
	sign := "<=>"[cmp.Compare(f.compare(version, r.version), 0)+1]
	return strings.IndexByte(r.op, sign) >= 0
}

func (r relation) String() string {
	return strings.TrimSpace(r.name + " " + r.op + " " + r.version)
}

func splitEpoch(version string) (epoch, rest string) {
	if epoch, rest, ok := strings.Cut(version, ":"); ok {
		return epoch, rest
	}
	return "0", version
}

// catalog holds the candidates for one target.
type catalog struct {
	// byName lists candidates under their own names and under those they provide.
	byName map[string][]*candidate
	// packages and relations count what has been added.
	packages, relations int
	// place and advice complete the error for a package that is missing.
	place, advice string
}

func (k *catalog) add(c *candidate) {
	if k.byName == nil {
		k.byName = map[string][]*candidate{}
	}
	k.packages++
	k.relations += len(c.provides)
	for _, alternatives := range c.needs {
		k.relations += len(alternatives)
	}
	k.byName[c.name] = append(k.byName[c.name], c)
	for _, p := range c.provides {
		if p.name != c.name {
			k.byName[p.name] = append(k.byName[p.name], c)
		}
	}
}

// best picks among the accepted candidates: a package of that very name before
// one that provides it, then a file among the inputs, then the newest, then the one that was listed first.
func (k *catalog) best(name string, accept func(*candidate) bool) *candidate {
	var best *candidate
	for _, c := range k.byName[name] {
		if !accept(c) {
			continue
		}
		if best == nil || c.name == name && best.name != name ||
			c.name == best.name && (c.repo == nil) == (best.repo == nil) && c.format.compare(c.version, best.version) > 0 {
			best = c
		}
	}
	return best
}

// lacks explains that nothing satisfies a need, and lists the versions that there are.
func (k *catalog) lacks(what, name string) string {
	var versions []string
	for _, c := range k.byName[name] {
		if c.name == name && !slices.Contains(versions, c.version) {
			versions = append(versions, c.version)
		}
	}
	if len(versions) > 0 {
		return fmt.Sprintf("%s is not in %s (found: %s)", what, k.place, strings.Join(versions, ", "))
	}
	return what + " is not in " + k.place
}

// request is what a step asks for.
type request struct {
	names, assume []string
	version       string
}

// pins reports whether version has the upstream version that was asked for.
func (r request) pins(version string) bool {
	if r.version == "" || r.version == version {
		return true
	}
	_, version = splitEpoch(version)
	rest, ok := strings.CutPrefix(version, r.version)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], "~-+"))
}

func (r request) assumes(name string) bool { return protocol.MatchesAny(r.assume, name) }

// maxPackages stops a recipe whose assume list is incomplete from bundling half a distribution.
const maxPackages = 200

// resolver gathers a closure. It takes the newest package that fits and never
// backtracks, which suffices for packages that were released together.
type resolver struct {
	*catalog
	request
	// chosen is in the order of choice, and ordered has dependencies first.
	chosen, ordered []*candidate
	visited         map[*candidate]bool
	// assumed met a dependency under another name than their own, and are on every node.
	assumed []*candidate
	// lacking describes each package that is not there, so that one run names them all.
	lacking []string
}

// resolve returns the requested packages and all that they need, dependencies first, and then the resolver's assumed.
func (k *catalog) resolve(want request) (chosen, assumed []*candidate, err error) {
	r := resolver{catalog: k, request: want, visited: map[*candidate]bool{}}
	for _, name := range want.names {
		c := k.best(name, func(c *candidate) bool { return c.name == name && want.pins(c.version) })
		if c == nil {
			r.lacking = append(r.lacking, k.lacks(strings.TrimSpace(name+" "+want.version), name))
			continue
		}
		r.chosen = append(r.chosen, c)
	}
	for _, c := range slices.Clone(r.chosen) {
		if err := r.visit(c); err != nil {
			return nil, nil, err
		}
	}
	if len(r.lacking) > 0 {
		return nil, nil, fmt.Errorf("%s; %s", strings.Join(r.lacking, "; "), k.advice)
	}
	return r.ordered, r.assumed, nil
}

func (r *resolver) visit(c *candidate) error {
	if r.visited[c] {
		return nil
	}
	r.visited[c] = true
	if len(r.visited) > maxPackages {
		return fmt.Errorf("more than %d packages are needed; list those that every node has under assume in the recipe", maxPackages)
	}
	for _, alternatives := range c.needs {
		next, err := r.choose(c, alternatives)
		if err == nil && next != nil {
			err = r.visit(next)
		}
		if err != nil {
			return err
		}
	}
	r.ordered = append(r.ordered, c)
	return nil
}

// choose returns the package that meets one of the alternatives, or nil if the node has one or none is to be had.
func (r *resolver) choose(by *candidate, alternatives []relation) (*candidate, error) {
	for _, need := range alternatives {
		if r.assumes(need.name) {
			return nil, nil
		}
		if i := slices.IndexFunc(r.chosen, func(c *candidate) bool { return c.satisfies(need) }); i >= 0 {
			return r.chosen[i], nil
		}
	}
	var names []string
	for _, need := range alternatives {
		names = append(names, need.String())
		c := r.best(need.name, func(c *candidate) bool { return c.satisfies(need) })
		if c == nil {
			continue
		}
		if r.assumes(c.name) {
			r.assumed = append(r.assumed, c)
			return nil, nil
		}
		if i := slices.IndexFunc(r.chosen, func(o *candidate) bool { return o.name == c.name }); i >= 0 {
			return nil, fmt.Errorf("%s needs %s, but the set already has %s %s; supply versions that were released together",
				by.name, need, c.name, r.chosen[i].version)
		}
		r.chosen = append(r.chosen, c)
		return c, nil
	}
	r.lacking = append(r.lacking, r.lacks(fmt.Sprintf("%s, which %s needs,", strings.Join(names, " or "), by.name), alternatives[0].name))
	return nil, nil
}
