// Package manifests turns a workload's folder of YAML, or its kustomization,
// into the objects that a bundle stores.
package manifests

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/konfig"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// Limits on a workload. A cluster's record of an install has to hold its objects.
const (
	maxFile    = 4 << 20
	maxFiles   = 1000
	maxObjects = 1000
)

// Loader reads the manifests of one recipe, which share the limits on YAML.
type Loader struct {
	// Folder is the recipe's folder.
	Folder inputs.Folder

	// read limits the YAML in the files, and rendered limits what kustomize makes of them.
	read, rendered textfile.Budget
}

// Object is a Kubernetes object.
type Object struct {
	*unstructured.Unstructured
	// File is where it came from, for messages.
	File string

	parts []part
}

func (o Object) String() string { return o.GetKind() + " " + path.Join(o.GetNamespace(), o.GetName()) }

// Load reads the objects at name: a kustomization, a folder of YAML and JSON files, or one such file.
func (l *Loader) Load(ctx context.Context, name string) ([]Object, error) {
	folder := l.Folder
	name = path.Clean(name)
	if _, err := fs.Stat(folder.FS, name); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; manifests is a path from the recipe's folder", folder.Display(name))
	} else if err != nil {
		return nil, err
	}
	if isKustomization(name) {
		name = path.Dir(name)
	}
	load := l.plain
	for _, file := range konfig.RecognizedKustomizationFileNames() {
		if _, err := fs.Lstat(folder.FS, path.Join(name, file)); err == nil {
			load = func(dir string) ([]Object, error) { return l.kustomize(ctx, dir) }
		}
	}
	objects, err := load(name)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s has no Kubernetes objects; put .yaml files there", folder.Display(name))
	}
	return objects, CheckUnique(objects)
}

// CheckUnique refuses an object that occurs twice.
func CheckUnique(objects []Object) error {
	seen := map[string]Object{}
	for _, o := range objects {
		id := o.GroupVersionKind().Group + " " + o.String()
		if first, ok := seen[id]; ok {
			return fmt.Errorf("%s is in both %s and %s; keep one", o, first.File, o.File)
		}
		seen[id] = o
	}
	return nil
}

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func (l *Loader) plain(root string) ([]Object, error) {
	folder := l.Folder
	var objects []Object
	files := 0
	err := fs.WalkDir(folder.FS, root, func(name string, entry fs.DirEntry, err error) error {
		hidden := name != root && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		case isKustomization(name):
			return fmt.Errorf("%s is a kustomization inside a plain folder; point manifests at its own folder", folder.Display(name))
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
			if info, err := fs.Stat(folder.FS, name); err != nil || !info.IsDir() {
				return err
			}
			return fmt.Errorf("%s is a link to a folder; list that folder in a kustomization", folder.Display(name))
		}
		files++
		if files > maxFiles {
			return fmt.Errorf("%s has more than the limit of %d manifests", folder.Display(root), maxFiles)
		}
		text, err := textfile.ReadFS(folder.FS, name, maxFile)
		if err != nil {
			return err
		}
		roots, err := ownDocuments(&l.read, folder.Display(name), text)
		if err != nil {
			return err
		}
		found, err := objectsOf(folder.Display(name), roots)
		objects = append(objects, found...)
		if len(objects) > maxObjects {
			return tooManyObjects(folder.Display(root))
		}
		return err
	})
	return objects, err
}

func tooManyObjects(where string) error {
	return fmt.Errorf("%s has more than the limit of %d objects; split the workload", where, maxObjects)
}

// documents returns the documents of a file, after checking the limits on aliases, the encoding, and that no key repeats.
func documents(budget *textfile.Budget, file string, text []byte) ([]*yaml.Node, error) {
	roots, err := budget.Documents(file, text)
	if err := cmp.Or(textfile.CheckYAML(text, roots...), checkKeys(&yaml.Node{Content: roots})); err != nil {
		return nil, textfile.YAMLError(file, text, err)
	}
	return roots, err
}

// ownDocuments is documents for a file that the user can edit. It also refuses mistyped text.
func ownDocuments(budget *textfile.Budget, file string, text []byte) ([]*yaml.Node, error) {
	roots, err := documents(budget, file, text)
	return roots, cmp.Or(err, textfile.CheckScalars(file, roots...))
}

// checkKeys refuses a key that occurs twice, since the libraries would silently keep the last.
func checkKeys(node *yaml.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			key := cmp.Or(child.Alias, child).Value
			if first, ok := lines[key]; ok {
				return fmt.Errorf("line %d: mapping key %q already defined at line %d; keep one", child.Line, key, first)
			}
			lines[key] = child.Line
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// parse reads YAML as kubectl does, which takes yes for true, but reports lines of the file and not of the document.
func parse(budget *textfile.Budget, file string, text []byte) ([]Object, error) {
	roots, err := documents(budget, file, text)
	if err != nil {
		return nil, err
	}
	return objectsOf(file, roots)
}

func objectsOf(file string, roots []*yaml.Node) ([]Object, error) {
	var objects []Object
	for _, root := range roots {
		place := fmt.Sprintf("%s:%d", file, root.Line)
		whole, err := toObject(root)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		add := func(item runtime.Object) error {
			o := Object{Unstructured: item.(*unstructured.Unstructured), File: place}
			if o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
				return errors.New("a Kubernetes object needs apiVersion, kind and metadata.name, each as text")
			}
			objects = append(objects, o)
			return nil
		}
		if whole.IsList() && strings.HasSuffix(whole.GetKind(), "List") {
			err = whole.EachListItem(add)
		} else {
			err = add(whole)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
	}
	return objects, nil
}

func toObject(document *yaml.Node) (*unstructured.Unstructured, error) {
	if document.Kind != yaml.MappingNode {
		return nil, errors.New("this is not a Kubernetes object")
	}
	text, err := yaml.Marshal(document)
	if err != nil {
		return nil, err
	}
	data, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("the object is larger than the limit of %d MiB", maxFile>>20)
	}
	object := &unstructured.Unstructured{}
	return object, utiljson.Unmarshal(data, &object.Object)
}

// Encode writes objects as YAML documents, in a form that does not depend on how their files were laid out.
func Encode(objects []Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = kubeyaml.Marshal(o.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", o.File, err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
