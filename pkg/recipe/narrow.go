package recipe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

// Narrow returns the recipe as a bundle stores it, given what [Recipe.Resolve]
// returned for the build. Its build values are fixed, with no login in a URL,
// and whatever they rule out is gone. It shares memory with r.
func (r *Recipe) Narrow(vars Vars) (*Recipe, error) {
	n := *r
	n.Version = strings.Join(vars[versionVar], ",")
	n.Downloads = nil
	n.Values = slices.Clone(r.Values)
	for i := range n.Values {
		v := &n.Values[i]
		v.narrowPart(vars)
		if v.Stage == StageBuild {
			v.Default, v.Defaults, v.Detect = nil, nil, nil
			for _, element := range vars[v.Name] {
				v.Default = append(v.Default, escape(redact.URL(element)))
			}
		}
	}

	n.Images = possible(r.Images, vars, func(x Image) Condition { return x.When })
	n.Labels = possible(r.Labels, vars, func(x LabelRule) Condition { return x.When })
	n.Checks = possible(r.Checks, vars, func(x Check) Condition { return x.When })
	n.Cluster = possible(r.Cluster, vars, func(x ClusterFact) Condition { return x.When })
	n.Smoke = possible(r.Smoke, vars, func(x SmokeRule) Condition { return x.When })
	n.SkipSmoke = possible(r.SkipSmoke, vars, func(x Skip) Condition { return x.When })
	n.Host = possible(r.Host, vars, func(x HostStep) Condition { return x.When })
	for i := range n.Host {
		n.Host[i].Skip = possible(n.Host[i].Skip, vars, func(x Skip) Condition { return x.When })
	}
	for i := range n.Checks {
		// A cure that is gone must not give the bundle a later format.
		gone := func(step string) bool { return !slices.Contains(n.RuntimeSteps(), step) }
		n.Checks[i].CuredBy = slices.DeleteFunc(slices.Clone(n.Checks[i].CuredBy), gone)
	}
	n.Workloads = possible(r.Workloads, vars, func(x Workload) Condition { return x.When })
	for i := range n.Workloads {
		w := &n.Workloads[i]
		w.After = r.stillAfter(w.After, n.Workloads)
		w.Skip = possible(w.Skip, vars, func(x Skip) Condition { return x.When })
		w.Patches = possible(w.Patches, vars, func(x Patch) Condition { return x.When })
	}

	for _, kind := range []struct {
		what  string
		names []string
	}{
		{"images", namesOf(n.Images, func(x Image) string { return x.Name })},
		{"host steps", namesOf(n.Host, func(x HostStep) string { return x.Name })},
		{"workloads", namesOf(n.Workloads, func(x Workload) string { return x.Name })},
	} {
		if i := firstRepeat(kind.names); i >= 0 {
			return nil, fmt.Errorf("with these build values, two %s are called %s; "+
				"give them conditions on build values that exclude each other",
				kind.what, kind.names[i])
		}
	}
	return &n, nil
}

// possible returns a copy of items without those that the settled variables rule out.
func possible[T any](items []T, settled Vars, when func(T) Condition) []T {
	var kept []T
	for _, item := range items {
		if when(item).mayHold(settled) {
			kept = append(kept, item)
		}
	}
	return kept
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

// firstRepeat returns the index of the first name that occurred before, or -1. Empty names do not count.
func firstRepeat(names []string) int {
	seen := map[string]bool{}
	for i, name := range names {
		if name != "" && seen[name] {
			return i
		}
		seen[name] = true
	}
	return -1
}
