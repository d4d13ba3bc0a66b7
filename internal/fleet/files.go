package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/inventory"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// path returns a path of the file as the working directory sees it. No command takes the result for a reference or a name.
func (f *File) path(written string) string {
	// A file that was written on Windows is often run on Linux.
	path := filepath.FromSlash(strings.ReplaceAll(written, `\`, "/"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir, path)
	}
	if filepath.IsAbs(path) || strings.HasPrefix(path, ".") {
		return path
	}
	return "." + string(filepath.Separator) + path
}

// locate returns a source as the working directory sees it. What is no path stays as it is, even if it is wrong.
func (f *File) locate(source string) string {
	loc, err := bundle.ParseLocation(source)
	_, missing := os.Stat(f.path(source))
	if slices.Contains(build.Builtins(), source) || err == nil && loc.IsRegistry() || err != nil && missing != nil {
		return source
	}
	return f.path(source)
}

// readFiles reads and checks the files that a bundle names, and the parts that are written in their place.
func (e *Entry) readFiles() {
	b := e.written
	e.Source = e.file.locate(b.Source)
	if b.Inputs != "" {
		e.Inputs = e.file.path(b.Inputs)
		e.at("inputs", checkInputs(e.Inputs, e.Source))
	}
	if b.Key != "" {
		e.at("key", e.readKey())
	}
	if b.Inventory != nil && b.Inventory.path != "" {
		file, err := e.file.read(b.Inventory.path, inventory.MaxSize)
		if err == nil {
			_, err = inventory.Parse(file.Name, file.Data)
		}
		e.at("inventory", err)
		e.opts.Inventory = &file
	}
	e.opts.Patches = readParts(e, "patches", b.Patches, MaxPatchSize, render.ParsePatches)
	e.opts.Objects = readParts(e, "objects", b.Objects, maxObjectsSize, render.ParseObjects)
}

// checkSharedObjects refuses an object that two bundles have in different forms. The cluster would tell only in the second one's turn.
func (f *File) checkSharedObjects() {
	type claim struct {
		entry  *Entry
		object *unstructured.Unstructured
	}
	claims := map[string]claim{}
	for _, e := range f.Entries {
		for i, file := range e.opts.Objects {
			objects, _ := render.ParseObjects(file.Name, file.Data) // readParts has reported a mistake, and what is kept has no data.
			for _, obj := range objects {
				ref := record.RefTo(obj)
				key := obj.GroupVersionKind().Group + "/" + ref.String()
				switch first, claimed := claims[key]; {
				case !claimed:
					claims[key] = claim{e, obj}
				case first.entry != e && !ref.IsNamespace() && !equality.Semantic.DeepEqual(first.object, obj):
					f.At(e.Path.Key("objects").Index(i), fmt.Errorf("%s has %s too, in another form; keep one", first.entry.Path, ref))
				}
			}
		}
	}
}

func checkInputs(dir, source string) error {
	if !slices.Contains(build.Builtins(), source) {
		return fmt.Errorf("inputs are for building a built-in recipe (%s), and a bundle is built already", strings.Join(build.Builtins(), ", "))
	}
	_, err := os.ReadDir(dir)
	return err
}

func (e *Entry) readKey() (err error) {
	key := install.File{Data: []byte(e.written.Key)}
	if !strings.Contains(e.written.Key, "-----BEGIN") {
		if key, err = e.file.read(e.written.Key, MaxKeySize); err != nil {
			return err
		}
	}
	if e.opts.PublicKey, err = signature.PublicKey(key.Data); err != nil && key.Name != "" {
		return fmt.Errorf("%s: %w", key.Name, err)
	}
	return err
}

// read names the file as it is written, since the name may be recorded in the cluster.
func (f *File) read(written string, limit int64) (install.File, error) {
	data, err := textfile.Read(f.path(written), limit)
	if errors.Is(err, os.ErrNotExist) && !filepath.IsAbs(written) {
		err = fmt.Errorf("%w; paths start at the Fleet file's folder", err)
	}
	return install.File{Name: written, Data: data}, err
}

// readParts returns a file for each entry of a list. That of an entry which the cluster keeps has no data yet.
func readParts[T any](e *Entry, key string, parts []strictyaml.Raw, limit int64, parse func(string, []byte) (T, error)) []install.File {
	if len(parts) > maxEntries {
		e.at(key, fmt.Errorf("there are more than the limit of %d; combine several of them in one file", maxEntries))
		return nil
	}
	files := make([]install.File, len(parts))
	for i, part := range parts {
		path := e.Path.Key(key).Index(i)
		file := install.File{Name: string(path)}
		var err error
		switch {
		case part.Node.Kind == yaml.ScalarNode && strings.Contains(part.Node.Value, "\n"):
			file.Data = []byte(part.Node.Value)
		case part.Node.Kind == yaml.ScalarNode:
			file, err = e.file.read(part.Node.Value, limit)
		case keptPart(part.Node) == nil:
			file.Data, err = yaml.Marshal(part.Node)
		}
		if err == nil && keptPart(part.Node) == nil {
			_, err = parse(file.Name, file.Data)
		}
		if err != nil {
			// A part that is written in place starts on the entry's line.
			e.file.At(path, errors.New(strings.TrimPrefix(err.Error(), string(path)+":1: ")))
		}
		files[i] = file
	}
	return files
}
