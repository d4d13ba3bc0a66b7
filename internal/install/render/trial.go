package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// TryOverrides finds the user's overrides and objects that would fail on every node, before any node has been surveyed.
func TryOverrides(rev *record.Revision, values recipe.Vars) error {
	changed, err := New(rev)
	if err != nil {
		return err
	}
	plain, err := New(&record.Revision{Content: rev.Content, Settings: record.Settings{Source: rev.Settings.Source}})
	if err != nil {
		return err
	}
	for i := range rev.Content.Recipe.Workloads {
		workload := &rev.Content.Recipe.Workloads[i]
		if !workload.When.Holds(values) {
			continue
		}
		for _, base := range changed.manifests[workload.Name] {
			if err := changed.try(plain, workload, base, withSomeFacts(workload, values)); err != nil {
				return fmt.Errorf("%s %s of workload %s: %w", base.GetKind(), base.GetName(), workload.Name, err)
			}
		}
	}
	return nil
}

// try renders an object with the fewest and with the most of the recipe's patches that a node could select.
// An error counts only if both fail, and plain, which lacks the overrides, does not.
func (r *Renderer) try(plain *Renderer, workload *recipe.Workload, base *unstructured.Unstructured, vars recipe.Vars) error {
	if !isPlaced(workload, base) {
		if _, err := plain.shared(workload, base, vars); err != nil && !record.IsSite(workload.Name) {
			return nil //nolint:nilerr // the plan reports it, if a node takes the workload
		}
		_, err := r.shared(workload, base, vars)
		return err
	}
	unconditional := *workload
	unconditional.Patches = nil
	for _, patch := range workload.Patches {
		patch.When = nil
		unconditional.Patches = append(unconditional.Patches, patch)
	}
	node := Target{Vars: vars, Platform: recipe.Platforms()[0]}
	var first error
	for _, patches := range [][]*recipe.Patch{selectPatches(workload, base, vars), selectPatches(&unconditional, base, vars)} {
		_, without := plain.daemonSet(workload, base, patches, node, settings{})
		_, with := r.daemonSet(workload, base, patches, node, settings{})
		if with == nil || without != nil || errors.Is(with, jsonpatch.ErrTestFailed) {
			return nil
		}
		first = cmp.Or(first, with)
	}
	return first
}

// withSomeFacts returns the values with a stand-in for each node fact that the workload's patches fill in.
func withSomeFacts(workload *recipe.Workload, values recipe.Vars) recipe.Vars {
	vars := maps.Clone(values)
	for _, patch := range workload.Patches {
		for _, use := range strings.Split(string(patch.Merge)+strings.Join(patch.Args, " "), "${")[1:] {
			name, _, _ := strings.Cut(use, "}")
			if _, known := vars[name]; !known {
				vars[name] = []string{"1"}
			}
		}
	}
	return vars
}

// PatchesSecret reports whether a user's patch may change one of the revision's Secrets.
func (r *Renderer) PatchesSecret(patch *record.Patch) bool {
	for _, objects := range r.manifests {
		for _, obj := range objects {
			if selected, _ := selects(patch.Target, obj); selected && record.RefTo(obj).IsSecret() { // New has refused a faulty target.
				return true
			}
		}
	}
	return false
}
