package build

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	accel "github.com/kubectl-accel/kubectl-accel"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const recipeFile = "bundle.yaml"

// Source is a recipe and the folder that it lies in.
type Source struct {
	// Recipe may be read before a build, to learn its devices and values.
	Recipe *recipe.Recipe

	// name is the argument that loads it again.
	name    string
	dir     string
	builtin fs.FS
	plugin  self.Plugin
}

// Builtins returns the names of the recipes that the plugin carries, in order.
func Builtins() []string {
	files, _ := fs.Glob(accel.Recipes, "bundles/*/"+recipeFile) // fails only for a malformed pattern
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = path.Base(path.Dir(file))
	}
	return names
}

// Load reads the recipe that name stands for: a built-in name, a folder that
// holds a bundle.yaml, or such a file. A name that could be either is refused.
func Load(name string) (*Source, error) {
	info, err := os.Stat(name)
	builtin := slices.Contains(Builtins(), name)
	switch {
	case builtin && err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is both a built-in recipe and a folder here; "+
			"write ./%[1]s for the folder, or run this elsewhere for the built-in one", name)
	case builtin:
		return LoadBuiltin(name)
	case errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`):
		return nil, fmt.Errorf("%q is neither a folder nor a built-in recipe; %s", name, suggest.Hint(name, Builtins()))
	case err != nil:
		return nil, fmt.Errorf("reading the recipe: %w", err)
	}
	file := name
	if info.IsDir() {
		file = filepath.Join(name, recipeFile)
	}
	text, err := textfile.Read(file, recipe.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s; name the recipe's file, or start one with 'kubectl accel init'", name, recipeFile)
	} else if err != nil {
		return nil, err
	}
	beside, err := inputs.Confine(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	r, err := recipe.ParseIn(beside[0].FS, file, text)
	if err != nil {
		return nil, err
	}
	return withPlugin(&Source{Recipe: r, name: name, dir: filepath.Dir(file)}, self.Running()), nil
}

// LoadBuiltin reads one of the [Builtins].
func LoadBuiltin(name string) (*Source, error) {
	files, err := openBuiltin(name)
	if err != nil {
		return nil, err
	}
	text, err := fs.ReadFile(files, recipeFile)
	if err != nil {
		return nil, err
	}
	r, err := recipe.ParseIn(files, path.Join(name, recipeFile), text)
	if err != nil {
		return nil, err
	}
	return withPlugin(&Source{Recipe: r, name: name, dir: name, builtin: files}, self.Running()), nil
}

// folders opens the recipe's folder, and the folder of inputs unless its name is empty.
func (s *Source) folders(inputsDir string) (beside, under inputs.Folder, err error) {
	var dirs []string
	if s.builtin == nil {
		dirs = append(dirs, s.dir)
	}
	if inputsDir != "" {
		dirs = append(dirs, inputsDir)
	}
	folders, err := inputs.Confine(dirs...)
	if err != nil {
		return beside, under, fmt.Errorf("opening the inputs: %w", err)
	}
	if s.builtin != nil {
		folders = slices.Insert(folders, 0, inputs.Folder{Name: s.dir, FS: s.builtin})
	}
	if inputsDir != "" {
		under = folders[1]
	}
	return folders[0], under, nil
}

// builtinFS shows manifests/<name> as manifests beside bundles/<name>/bundle.yaml.
type builtinFS struct{ name string }

func openBuiltin(name string) (fs.FS, error) {
	if !slices.Contains(Builtins(), name) {
		return nil, fmt.Errorf("there is no built-in recipe %q; %s", name, suggest.Hint(name, Builtins()))
	}
	return builtinFS{name}, nil
}

func (b builtinFS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	if first, rest, _ := strings.Cut(name, "/"); first == "manifests" {
		return accel.Recipes.Open(path.Join("manifests", b.name, rest))
	}
	return accel.Recipes.Open(path.Join("bundles", b.name, name))
}
