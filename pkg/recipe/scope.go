package recipe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// clusterVersion is the one cluster fact that a recipe need not declare.
const clusterVersion = "cluster.version"

// nodeFacts lists what the planner knows of every node, besides node.label.<key>.
func nodeFacts() []string {
	return []string{
		"node.name", "node.arch", "node.machine", "node.role", "node.kubeletRoot",
		"node.os.id", "node.os.version", "node.os.system", "node.os.packages",
		"node.runtime.name", "node.runtime.version", "node.runtime.distribution",
		"node.runtime.socket", "node.runtime.socketDir",
		"node.runtime.containerdSocket", "node.runtime.containerdSocketDir",
		"node.runtime.cdi", "node.runtime.cdiAdvice", "node.runtime.cdiDirs", "node.runtime.defaultProgram",
		"device.name", "device.count", "device.id", "device.subsystem", "device.driver",
	}
}

// probeFacts lists the agent's vendor probes, and the facts that each reports under its own name.
func probeFacts() map[string][]string {
	return map[string][]string{
		"amd": {
			"state", "type", "gfx", "rocmVersion", "driverVersion", "partitionModes", "partitionsDiffer",
			"ready", "withoutCompute", "passedThrough", "unbound", "units",
		},
		"ascend": {
			"root", "driverVersion", "driverLoaded", "firmwareVersion", "firmwareFits", "runtimeVersion", "runtimeActive",
			"localtime", "soc", "chips", "smi", "smiError", "boardID",
		},
		"nvidia": {
			"state", "ready", "unbound", "passedThrough", "units", "product", "memory", "smiError", "migGPUs", "migProfiles", "migUniform",
			"root", "library", "libraryVersion", "driverVersion", "driverMajor", "driverMinor", "driverRevision", "uvm",
			"ctk", "hooks", "toolkitVersion", "fullToolkit", "modelsDiffer", "migLayout",
		},
	}
}

func probes() []string { return slices.Sorted(maps.Keys(probeFacts())) }

// scope says which variables a part of a recipe can see.
type scope struct {
	recipe *Recipe
	// values are the recipe's values that are resolved by then, if their stage has come.
	values []Value
	// install admits install values and cluster facts, and node admits node facts.
	install, node bool
	// nodeless is set inside a workload that serves the cluster.
	nodeless bool
	// extra names variables of that part alone, such as arch.
	extra []string
	// fixed is set where nothing is substituted.
	fixed bool
}

// scopes lists the settings of the struct tag scope, but for "literal", which marks text that is never searched for variables.
// A field without the tag has the scope of the field that holds its struct.
func scopes() map[string]scope {
	return map[string]scope{
		"fixed":    {fixed: true},
		"build":    {},
		"platform": {extra: []string{"arch", "machine"}},
		"install":  {install: true},
		"node":     {install: true, node: true},
	}
}

// enter returns the scope of the field f of part, which itself has the scope s.
func (s scope) enter(part any, f field) scope {
	inner, tagged := scopes()[f.Tag.Get("scope")]
	if !tagged {
		return s
	}
	inner.recipe, inner.values, inner.nodeless = s.recipe, s.values, s.nodeless
	if part, ok := part.(interface{ limit(scope, field) scope }); ok {
		return part.limit(inner, f)
	}
	return inner
}

// limit hides node facts from a patch on anything but a DaemonSet, since other objects are the same for all nodes.
func (p *Patch) limit(s scope, _ field) scope {
	s.node = s.node && (p.Kind == "" || p.Kind == "DaemonSet")
	return s
}

// limit hides the values that are resolved after v.
func (v *Value) limit(s scope, f field) scope {
	s.values = s.values[:slices.IndexFunc(s.values, func(other Value) bool { return other.Name == v.Name })]
	s.install = s.install && v.Stage == StageInstall
	if f.key == "detect" {
		s.extra = append(s.extra, v.Name)
	}
	return s
}

// admit explains why name cannot be used in the scope.
func (s scope) admit(name string) error {
	if s.fixed {
		return errors.New("variables are not substituted here; write the text out, and choose between entries with when")
	}
	if name == versionVar || slices.Contains(s.extra, name) {
		return nil
	}
	if isFact(name) {
		return s.admitFact(name)
	}
	value, declared := s.recipe.value(name)
	switch {
	case declared && value.Stage == StageInstall && !s.install:
		return fmt.Errorf("%s is an install value, but this key is fixed by the build; give it stage: build", name)
	case declared && !slices.ContainsFunc(s.values, func(v Value) bool { return v.Name == name }):
		return fmt.Errorf("a default can use only earlier values; move %s up", name)
	case declared:
		return nil
	case (name == "arch" || name == "machine") && s.node:
		return fmt.Errorf("%s is known only while an image is assembled; use node.%s", name, name)
	case name == "arch" || name == "machine":
		return fmt.Errorf("%s is known only while an image is assembled, and this is the same for all platforms", name)
	}
	known := slices.Concat(s.extra, []string{versionVar}, namesOf(s.values, func(v Value) string { return v.Name }))
	return fmt.Errorf("unknown variable %q; %s", name, suggest.Hint(name, known))
}

func (s scope) admitFact(name string) error {
	group, _, _ := strings.Cut(name, ".")
	known := append(nodeFacts(), clusterVersion)
	for _, fact := range s.recipe.Cluster {
		known = append(known, "cluster."+fact.Name)
	}
	for _, fact := range probeFacts()[group] {
		known = append(known, group+"."+fact)
	}
	label, isLabel := strings.CutPrefix(name, "node.label.")
	switch {
	case group != "cluster" && s.nodeless:
		return fmt.Errorf("%s is a fact of one node, and a workload with scope: cluster is the same for all; use a value", name)
	case group == "cluster" && !s.install, group != "cluster" && !s.node:
		return fmt.Errorf("the fact %s is not known yet where it is used; use a value", name)
	case isLabel:
		return checkLabelKey(label)
	case slices.Contains(probes(), group) && !slices.Contains(s.recipe.Probes, group):
		return fmt.Errorf("%s comes from a probe; add %s to probes", name, group)
	case slices.Contains(known, name):
		return nil
	}
	return fmt.Errorf("unknown fact %q; %s", name, suggest.Hint(name, known))
}
