package recipe

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// maxIncludes bounds the files that one recipe includes.
const maxIncludes = 50

// include adds to r's lists the entries of the files that it includes, which lie in beside.
func (d *decoder) include(r *writtenRecipe, beside fs.FS) {
	main := d.file
	defer func() { d.file = main }()
	for i, name := range r.Include {
		var text []byte
		err := checkInputName(name)
		switch {
		case err != nil:
		case beside == nil:
			err = errors.New("the recipe was read without its folder")
		case i >= maxIncludes:
			err = fmt.Errorf("there are more than the limit of %d; join some files", maxIncludes)
		case slices.Contains(r.Include[:i], name):
			err = fmt.Errorf("%s is listed twice; keep one", name)
		default:
			text, err = textfile.ReadFS(beside, path.Clean(name), MaxSize)
		}
		var root *yaml.Node
		if err == nil {
			d.file = filepath.Join(filepath.Dir(main), name)
			if root, err = readDocument(text); err != nil {
				err = textfile.YAMLError(d.file, text, err)
			}
		}
		if err != nil {
			d.at(keyPath("include").index(i), err)
			return
		}
		d.decodeLists(root, reflect.ValueOf(r).Elem())
	}
}

// decodeLists reads an included file, which has only those keys of a recipe that hold a list of entries.
func (d *decoder) decodeLists(root *yaml.Node, recipe reflect.Value) {
	if root.Kind != yaml.MappingNode {
		d.add(root.Line, "", wrongKind(root, "keys and values"))
		return
	}
	lists := slices.DeleteFunc(fieldsOf(recipe.Type()), func(f field) bool {
		return f.Type.Kind() != reflect.Slice || f.Type.Elem().Kind() != reflect.Struct
	})
	keys := namesOf(lists, func(f field) string { return f.key })
	for _, p := range d.pairs(root, "") {
		i := slices.Index(keys, p.key)
		switch {
		case i < 0:
			d.at(keyPath(p.key), fmt.Errorf("an included file cannot have this key; %s", suggest.Hint(p.key, keys)))
		case !isNull(p.value):
			d.decode(p.value, recipe.FieldByIndex(lists[i].Index), keyPath(p.key))
		}
	}
}
