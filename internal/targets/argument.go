package targets

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// ArgumentError is a mistake in what the user asked for, as opposed to a failure of the work.
type ArgumentError struct{ error }

func (e ArgumentError) Unwrap() error { return e.error }

func argumentErrorf(format string, args ...any) error {
	return ArgumentError{fmt.Errorf(format, args...)}
}

// ParseDestination reads a BUNDLE argument that is to be written. HOST/PROJECT/, with a slash at its end, is a prefix:
// its Repository is empty or ends in that slash, until [NameDestination] adds the bundle's name.
func ParseDestination(arg string) (bundle.Location, error) {
	const name = "name"
	_, notAPath := os.Stat(arg)
	if loc, err := bundle.ParseLocation(arg + name); strings.HasSuffix(arg, "/") && notAPath != nil && err == nil && loc.IsRegistry() {
		loc.Repository = strings.TrimSuffix(loc.Repository, name)
		return loc, nil
	}
	return parseLocation(arg)
}

// NameDestination completes a prefix from [ParseDestination] with the bundle's name. It leaves any other location as it is.
func NameDestination(loc bundle.Location, name string) bundle.Location {
	if loc.IsRegistry() && (loc.Repository == "" || strings.HasSuffix(loc.Repository, "/")) {
		loc.Repository += name
	}
	return loc
}

func parseLocation(arg string) (bundle.Location, error) {
	loc, err := bundle.ParseLocation(arg)
	if err != nil {
		return loc, ArgumentError{err}
	}
	return loc, nil
}

// ParseBundle reads a BUNDLE argument that is to be read.
func ParseBundle(arg string) (bundle.Location, error) {
	loc, err := parseLocation(arg)
	if isBuiltin(arg, err) || isRecipe(arg) {
		return loc, notBuilt(arg)
	}
	return loc, err
}

func notBuilt(recipe string) error {
	return argumentErrorf("%s is a recipe, which has to be built first: kubectl accel build %[1]s --to bundle.tar", recipe)
}

// ParseBundleOrRecipe reads an argument that names a bundle or a recipe. It returns a nil Source for a bundle.
func ParseBundleOrRecipe(arg string) (bundle.Location, *build.Source, error) {
	loc, err := parseLocation(arg)
	switch {
	case isBuiltin(arg, err):
		source, err := build.Load(arg)
		if err != nil {
			return loc, nil, ArgumentError{err}
		}
		return loc, source, nil
	case isRecipe(arg):
		source, err := build.Load(arg)
		return loc, source, err
	case errors.Is(err, bundle.ErrBareName):
		return loc, nil, argumentErrorf("no built-in recipe is called %q (%s), and %w", arg, suggest.Hint(arg, build.Builtins()), err)
	}
	return loc, nil, err
}

// isBuiltin reports whether an argument, which was parsed as a location with this error, names a built-in recipe.
func isBuiltin(arg string, err error) bool {
	return errors.Is(err, bundle.ErrBareName) && slices.Contains(build.Builtins(), arg)
}

// isRecipe reports whether path is a YAML file, or a folder that has a recipe and is no OCI layout.
func isRecipe(path string) bool {
	if holdsNoBundle(path) {
		path = filepath.Join(path, "bundle.yaml")
	}
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path)))
}

// isFleet reports whether path is a YAML file that says it is a Fleet file.
func isFleet(path string) bool {
	if !isRecipe(path) {
		return false
	}
	var header struct{ Kind string }
	text, err := textfile.Read(path, fleet.MaxSize)
	return err == nil && yaml.Unmarshal(text, &header) == nil && header.Kind == fleet.Kind
}

// holdsNoBundle reports whether path is a folder with no trace of an OCI layout.
func holdsNoBundle(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Name() == ocispec.ImageLayoutFile || entry.Name() == ocispec.ImageIndexFile || entry.Name() == ocispec.ImageBlobsDir
	})
}
