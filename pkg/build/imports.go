package build

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// objectsOf returns the objects of a workload's imports and of its manifests, which are at dir unless that is empty.
func (b *builder) objectsOf(ctx context.Context, w *recipe.Workload, dir string) ([]manifests.Object, error) {
	var all []manifests.Object
	vars := withPlatform(b.vars, b.recipe.Platforms[0])
	for _, from := range w.Imports {
		if !from.When.Holds(vars) {
			continue
		}
		objects, err := b.imported(ctx, from, vars)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	if dir != "" {
		objects, err := b.manifests.Load(ctx, dir)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, manifests.CheckUnique(all)
}

func (b *builder) imported(ctx context.Context, from recipe.Import, vars recipe.Vars) ([]manifests.Object, error) {
	e := &expander{vars: vars}
	e.text(&from.Archive, &from.Path)
	omit := e.list(from.Omit)
	if e.err != nil {
		return nil, e.err
	}
	files, err := b.findFiles(ctx, []recipe.File{{Archive: from.Archive, Path: from.Path}}, vars)
	if err != nil {
		return nil, err
	}
	input := files[0].inputs[0]
	a, err := b.inputs.Archive(ctx, input.Match)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", input, err)
	}
	defer a.Close()
	entry, found := a.Lookup(from.Path)
	if !found || entry.Type != 0 {
		return nil, fmt.Errorf("%s has no file %s; check that it is the vendor's archive, unchanged", input, from.Path)
	}
	objects, err := b.manifests.LoadEntry(from.Path+" in "+input.String(), entry)
	return slices.DeleteFunc(objects, func(o manifests.Object) bool { return slices.Contains(omit, o.GetKind()) }), err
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
