package render

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Uses reports whether a condition, or one of the texts, names a variable.
func Uses(name string, when recipe.Condition, texts ...string) bool {
	for _, clause := range when {
		for tested, match := range clause {
			if tested == name {
				return true
			}
			texts = slices.Concat(texts, match.In, match.NotIn, []string{match.AtLeast, match.Below})
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "${"+name+"}") })
}

// OverlayArgs returns base with the flags of over in place of its own of those names, in the order of their names.
func OverlayArgs(base, over []string) []string {
	kept := slices.DeleteFunc(slices.Clone(base), func(arg string) bool {
		return slices.ContainsFunc(over, func(given string) bool { return FlagName(given) == FlagName(arg) })
	})
	merged := slices.Concat(kept, over)
	slices.SortStableFunc(merged, func(a, b string) int { return strings.Compare(FlagName(a), FlagName(b)) })
	return merged
}

// RunsOnNodes reports whether a workload has a DaemonSet that is rendered for each node.
func (r *Renderer) RunsOnNodes(workload string) bool {
	return !r.rev.Content.ServesCluster(workload) && slices.ContainsFunc(r.manifests[workload], isDaemonSet)
}

// SharedUse names the first workload or object that a value changes and that all nodes share. It returns "" if there is none, so that
// the value may differ between nodes. It goes by the recipe's text, so the answer does not change with the cluster or with other values.
func (r *Renderer) SharedUse(value string, vars recipe.Vars) string {
	workloads := r.rev.Content.Recipe.Workloads
	switches := func(w recipe.Workload) bool {
		return Uses(value, w.When) || slices.ContainsFunc(w.Skip, func(skip recipe.Skip) bool { return Uses(value, skip.When) })
	}
	// A value that switches a DaemonSet may also switch what goes with it, which is applied if any node takes it.
	switchesPods := slices.ContainsFunc(workloads, func(w recipe.Workload) bool { return r.RunsOnNodes(w.Name) && switches(w) })
	for i := range workloads {
		workload := &workloads[i]
		if switches(*workload) && (workload.ServesCluster() || !switchesPods) {
			return "workload " + workload.Name
		}
		for _, patch := range workload.Patches {
			text, _ := json.Marshal(patch) // It was read from JSON.
			if !Uses(value, patch.When, string(text)) {
				continue
			}
			for _, obj := range r.manifests[workload.Name] {
				if targets(&patch, obj) && !isPlaced(workload, obj) && !r.onlyNodesRead(workload, obj, vars) {
					return obj.GetKind() + " " + obj.GetName()
				}
			}
		}
	}
	return ""
}

// targets reports whether a recipe's patch is meant for an object, whatever its condition.
func targets(patch *recipe.Patch, obj *unstructured.Unstructured) bool {
	return cmp.Or(patch.Kind, "DaemonSet") == obj.GetKind() && cmp.Or(patch.Name, obj.GetName()) == obj.GetName()
}

// onlyNodesRead reports whether an object holds settings of which each pool can have a copy: placed pods read it, and no other pod does.
func (r *Renderer) onlyNodesRead(owner *recipe.Workload, settings *unstructured.Unstructured, vars recipe.Vars) bool {
	ref := record.RefTo(settings)
	if !ref.HoldsSettings() || owner.ServesCluster() {
		return false
	}
	// A patch may make it editable, and pods read an editable one under its own name.
	if rendered, _ := r.shared(owner, settings, vars); record.IsEditable(cmp.Or(rendered, settings)) {
		return false
	}
	read := false
	for i := range r.rev.Content.Recipe.Workloads {
		workload := &r.rev.Content.Recipe.Workloads[i]
		for _, obj := range r.manifests[workload.Name] {
			if !slices.ContainsFunc(r.mayRead(workload, obj, vars), ref.Same) {
				continue
			}
			if !isPlaced(workload, obj) {
				return false
			}
			read = true
		}
	}
	return read
}

// mayRead names the settings that an object's pods read, as it is or with any one of the recipe's patches.
func (r *Renderer) mayRead(workload *recipe.Workload, obj *unstructured.Unstructured, vars recipe.Vars) []record.ObjectRef {
	read := ReadBy(obj)
	for i := range workload.Patches {
		patch := &workload.Patches[i]
		if !targets(patch, obj) || !MakesPods(record.RefTo(obj)) {
			continue
		}
		// A patch that is faulty is reported where it applies.
		if patched, _ := r.applyRecipePatches(obj, []*recipe.Patch{patch}, vars); patched != nil {
			read = append(read, ReadBy(patched)...)
		}
	}
	return read
}

// settings are the ConfigMaps and Secrets that a pod may read, as they are rendered for it.
type settings struct {
	originals []*unstructured.Unstructured
	// own are those that a pool's values make differ from the ones in the cluster, which have the content for all other nodes.
	own  []*unstructured.Unstructured
	pool string
}

func (s settings) find(ref record.ObjectRef) (obj *unstructured.Unstructured, own bool) {
	all := slices.Concat(s.own, s.originals)
	i := slices.IndexFunc(all, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).Same(ref) })
	if i < 0 {
		return nil, false
	}
	return all[i], i < len(s.own)
}

// settingsOf renders a node's settings. The key is equal for nodes of one pool that get the same.
func (r *Renderer) settingsOf(node Target) (found settings, key string, err error) {
	if found.originals, key, err = r.nodeSettings(node.Vars, node.Vars); err != nil || node.Pool == "" {
		return found, key, err
	}
	own, known := r.ownSettings[node.Pool+" "+key]
	if !known {
		others, _, err := r.nodeSettings(node.Vars, node.SharedVars)
		if err != nil {
			return found, "", err
		}
		own = found.unlike(others)
		r.ownSettings[node.Pool+" "+key] = own
	}
	found.own, found.pool = own, node.Pool
	return found, key, nil
}

// unlike returns the settings that differ from the others of their names. One that only the others have comes out empty.
func (s settings) unlike(others []*unstructured.Unstructured) []*unstructured.Unstructured {
	var differing []*unstructured.Unstructured
	for _, other := range others {
		obj, _ := s.find(record.RefTo(other))
		if obj == nil {
			obj = other.DeepCopy()
			delete(obj.Object, "data")
			delete(obj.Object, "binaryData")
		}
		if Digest(obj) != Digest(other) {
			differing = append(differing, obj)
		}
	}
	return differing
}
