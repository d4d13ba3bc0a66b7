package build

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// checkPatch makes sure that a patch, whose merge is content, fits what it selects among the objects from dir.
// added names the containers that the patches up to this one give an image.
func checkPatch(patch recipe.Patch, content map[string]any, objects []manifests.Object, added []string, dir string) error {
	kind, selects := cmp.Or(patch.Kind, "DaemonSet"), false
	for _, o := range objects {
		if o.GetKind() != kind || cmp.Or(patch.Name, o.GetName()) != o.GetName() {
			continue
		}
		selects = true
		if len(patch.Args) > 0 && !o.MakesPods() {
			return fmt.Errorf("a patch gives args to %s, which has no container; correct its kind", o)
		}
		if err := checkReplacements(patch, o); err != nil {
			return err
		}
		if err := o.CheckPatch(content); err != nil {
			return fmt.Errorf("a patch in the recipe, on %s: %w", o, err)
		}
		known := slices.Concat(containersOf(o.Object, false), added)
		for _, name := range containersOf(content, false) {
			if o.MakesPods() && !slices.Contains(known, name) {
				return fmt.Errorf("a patch names the container %s, which %s lacks; %s", name, o, suggest.Hint(name, known))
			}
		}
	}
	if !selects {
		return fmt.Errorf("a patch selects %s, but %s has none; correct its kind or name", strings.TrimSpace(kind+" "+patch.Name), dir)
	}
	return nil
}

// containersOf names the containers in the pod template of an object or a patch: all, or only those that are given an image.
// It leaves out a name that has a variable, and an entry that is a directive of the patch.
func containersOf(content map[string]any, withImage bool) []string {
	field, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "template", "spec", "containers")
	items, _ := field.([]any)
	var names []string
	for _, item := range items {
		container, _ := item.(map[string]any)
		name, _ := container["name"].(string)
		if name != "" && !strings.Contains(name, "${") && container["$patch"] == nil && (!withImage || container["image"] != nil) {
			names = append(names, name)
		}
	}
	return names
}

// checkReplacements refuses a replacement that would do nothing, as when a vendor's release words its settings otherwise.
func checkReplacements(patch recipe.Patch, o manifests.Object) error {
	data, _, _ := unstructured.NestedStringMap(o.Object, "data") // Data that is not text has nothing to replace.
	for _, r := range patch.Replace {
		found := false
		for _, text := range data {
			found = found || strings.Contains(text, r.Old)
		}
		if !found {
			return fmt.Errorf("a patch replaces the text %s, which %s in %s lacks; correct the patch", r.Old, o, o.File)
		}
	}
	return nil
}
