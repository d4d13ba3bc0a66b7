package recipe

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// validator is a part of a recipe with rules of its own. Its method runs after the part's fields are checked.
// It may normalize the part, and may join several errors.
type validator interface{ validate() error }

// keyError is a mistake in one key of the part that is being validated.
type keyError struct {
	key string
	err error
}

func (e keyError) Error() string { return e.key + ": " + e.err.Error() }

// atKey ties err to a key, so that it is reported with that key's line. It returns nil for a nil err.
func atKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return keyError{key, err}
}

// field is a key of one of the recipe's types.
type field struct {
	reflect.StructField
	key string
}

// maxParts bounds a recipe's values, its images and its workloads.
const maxParts = 500

// checker walks a decoded recipe. It calls each validator, and checks each variable against its scope.
type checker struct{ *strictyaml.Mistakes }

func check(r *writtenRecipe, found *strictyaml.Mistakes) {
	for key, count := range map[strictyaml.Path]int{"values": len(r.Values), "images": len(r.Images), "workloads": len(r.Workloads)} {
		if count > maxParts {
			found.At(key, fmt.Errorf("there are more than the limit of %d; split the recipe", maxParts))
		}
	}
	if !found.None() {
		return
	}
	checker{found}.walk(reflect.ValueOf(r).Elem(), "", scope{recipe: &r.Recipe, values: r.Values})
}

func (c checker) walk(v reflect.Value, path strictyaml.Path, s scope) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			c.walk(v.Elem(), path, s)
		}
	case reflect.String:
		c.text(v.String(), path, s)
	case reflect.Slice:
		if patch, ok := v.Interface().(json.RawMessage); ok {
			c.patch(patch, path, s)
			return
		}
		for i := range v.Len() {
			c.walk(v.Index(i), path.Index(i), s)
		}
	case reflect.Map:
		if clause, ok := v.Interface().(Clause); ok {
			c.clause(clause, path, s)
			return
		}
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			c.text(key.String(), path.Key(key.String()), scope{fixed: true})
			c.walk(v.MapIndex(key), path.Key(key.String()), s)
		}
	case reflect.Struct:
		part := v.Addr().Interface()
		for _, f := range strictyaml.Fields(v.Type()) {
			if f.Tag.Get("scope") != "literal" {
				c.walk(v.FieldByIndex(f.Index), path.Key(f.Key), s.enter(part, field{f.StructField, f.Key}))
			}
		}
		if part, ok := part.(validator); ok {
			c.report(path, part.validate())
		}
	default:
	}
}

func (c checker) report(path strictyaml.Path, err error) {
	switch err := err.(type) { //nolint:errorlint // these are the validators' own errors, which nothing has wrapped
	case nil:
	case interface{ Unwrap() []error }:
		for _, one := range err.Unwrap() {
			c.report(path, one)
		}
	case keyError:
		c.report(path.Key(err.key), err.err)
	default:
		c.At(path, err)
	}
}

func (c checker) text(text string, path strictyaml.Path, s scope) {
	if c.Full() {
		return
	}
	_, err := substitute(text, func(name string) (string, error) { return "", s.admit(name) })
	c.report(path, err)
}

func (c checker) patch(data json.RawMessage, path strictyaml.Path, s scope) {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &text) == nil:
		c.text(text, path, s)
	case json.Unmarshal(data, &list) == nil:
		for i, item := range list {
			c.patch(item, path.Index(i), s)
		}
	case json.Unmarshal(data, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			c.text(key, path.Key(key), scope{fixed: true})
			c.patch(object[key], path.Key(key), s)
		}
	}
}

func (c checker) clause(clause Clause, path strictyaml.Path, s scope) {
	if len(clause) == 0 {
		c.At(path, errors.New("the clause tests nothing; name a variable, or remove it"))
	}
	for _, name := range slices.Sorted(maps.Keys(clause)) {
		if c.Full() {
			return
		}
		match := clause[name]
		c.report(path.Key(name), s.admit(name))
		c.walk(reflect.ValueOf(&match), path.Key(name), s)
		if value, ok := s.recipe.value(name); ok {
			c.report(path.Key(name), errors.Join(value.normalizeTests(match.In), value.normalizeTests(match.NotIn)))
		} else {
			c.report(path.Key(name), errors.Join(s.recipe.normalizeFactTests(name, match.In), s.recipe.normalizeFactTests(name, match.NotIn)))
		}
	}
}

// normalizeTests writes a condition's texts the way that Resolve writes v, so that they compare equal.
// It refuses a text that v can never be.
func (v Value) normalizeTests(tests Strings) error {
	for i, test := range tests {
		if !isLiteral(test) {
			continue
		}
		elements, err := v.parse(test)
		if err != nil {
			return err
		}
		if len(elements) != 1 {
			return fmt.Errorf("%q is not one element; write a list as [a, b]", test)
		}
		tests[i] = elements[0]
	}
	return nil
}
