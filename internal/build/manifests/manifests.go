// Package manifests turns a workload's folder of YAML, or its kustomization,
// into the objects that a bundle stores.
package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	"github.com/kubectl-accel/kubectl-accel/internal/textfile"
)

// Limits on a workload. A cluster's record of an install has to hold its objects.
const (
	maxFile  = 4 << 20
	maxFiles = 1000
)

// Object is a Kubernetes object.
type Object struct {
	*unstructured.Unstructured
	// File is where it came from, for messages.
	File string

	parts []part
}

func (o Object) String() string { return o.GetKind() + " " + path.Join(o.GetNamespace(), o.GetName()) }

// Load reads the objects at name in folder: a kustomization, a folder of YAML and JSON files, or one such file.
func Load(folder inputs.Folder, name string) ([]Object, error) {
	name = path.Clean(name)
	if _, err := fs.Stat(folder.FS, name); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; manifests is a path from the recipe's folder", folder.Display(name))
	} else if err != nil {
		return nil, err
	}
	if isKustomization(name) {
		name = path.Dir(name)
	}
	load := loadPlain
	for _, file := range konfig.RecognizedKustomizationFileNames() {
		if _, err := fs.Lstat(folder.FS, path.Join(name, file)); err == nil {
			load = kustomize
		}
	}
	objects, err := load(folder, name)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s has no Kubernetes objects; put .yaml files there", folder.Display(name))
	}
	seen := map[string]Object{}
	for _, o := range objects {
		id := o.GroupVersionKind().Group + " " + o.String()
		if first, ok := seen[id]; ok {
			return nil, fmt.Errorf("%s is in both %s and %s; keep one", o, first.File, o.File)
		}
		seen[id] = o
	}
	return objects, nil
}

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func loadPlain(folder inputs.Folder, root string) ([]Object, error) {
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
		if files++; files > maxFiles {
			return fmt.Errorf("%s has more than the limit of %d manifests", folder.Display(root), maxFiles)
		}
		text, err := textfile.ReadFS(folder.FS, name, maxFile)
		if err != nil {
			return err
		}
		found, err := parse(folder.Display(name), text)
		objects = append(objects, found...)
		return err
	})
	return objects, err
}

// parse reads YAML as kubectl does, which takes yes for true, but reports lines of the file and not of the document.
func parse(file string, text []byte) ([]Object, error) {
	var objects []Object
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := dec.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, textfile.YAMLError(file, text, err)
		}
		if document.Content[0].ShortTag() == "!!null" {
			continue
		}
		place := fmt.Sprintf("%s:%d", file, document.Content[0].Line)
		whole, err := toObject(&document)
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
}

func toObject(document *yaml.Node) (*unstructured.Unstructured, error) {
	if document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("this is not a Kubernetes object")
	}
	// This finds keys that occur twice, by their true lines, and aliases that expand without bound.
	if err := document.Decode(new(any)); err != nil {
		return nil, err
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
