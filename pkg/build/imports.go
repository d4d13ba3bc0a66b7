package build

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// objectsOf returns the objects of a workload's imports and of its manifests, which are at dir unless that is empty.
func (b *builder) objectsOf(ctx context.Context, w *recipe.Workload, dir string) ([]manifests.Object, error) {
	var all []manifests.Object
	vars := b.importVars()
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

// importVars returns the values for imports. The manifests are the same on all platforms, so they come from the first one's archive.
func (b *builder) importVars() recipe.Vars { return withPlatform(b.vars, b.recipe.Platforms[0]) }

func importedFile(from recipe.Import, vars recipe.Vars) (recipe.File, error) {
	e := &expander{vars: vars}
	e.text(&from.Archive, &from.Path)
	return recipe.File{Archive: from.Archive, Path: from.Path}, e.err
}

func (b *builder) imported(ctx context.Context, from recipe.Import, vars recipe.Vars) ([]manifests.Object, error) {
	file, err := importedFile(from, vars)
	if err != nil {
		return nil, err
	}
	omit, err := vars.ExpandList(from.Omit)
	if err != nil {
		return nil, err
	}
	files, err := b.findFiles(ctx, []recipe.File{file}, vars)
	if err != nil {
		return nil, err
	}
	input := files[0].inputs[0]
	a, err := b.inputs.Archive(ctx, input.Match)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", input, err)
	}
	defer a.Close()
	entry, found := a.Lookup(file.Path)
	if !found || entry.Type != 0 {
		return nil, fmt.Errorf("%s has no file %s; check that it is the vendor's archive, unchanged", input, file.Path)
	}
	objects, err := b.manifests.LoadEntry(file.Path+" in "+input.String(), entry)
	return slices.DeleteFunc(objects, func(o manifests.Object) bool { return slices.Contains(omit, o.GetKind()) }), err
}
