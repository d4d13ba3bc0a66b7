// Package confedit changes single settings of a TOML or JSON file, and leaves every other byte as it is.
//
// An edit is a splice of text. It is proved by parsing: the result must hold the old settings and the change, and nothing else.
package confedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// Format is [TOML] or [JSON].
type Format interface {
	parse(text string) (Tree, error)
	// set and remove return the edits to try, best first. The value is in JSON, which for what is set here is TOML too.
	set(text string, key []string, value string) []string
	remove(text string, key []string) []string
}

// Tree is a parsed file, or a table of one. It has no fixed type, since all that a file holds must be compared.
type Tree map[string]any

// Get returns the value of a key, or nil.
func (t Tree) Get(key ...string) any {
	if len(key) == 0 {
		return map[string]any(t)
	}
	return t.Table(key[:len(key)-1]...)[key[len(key)-1]]
}

// Table returns a table, or nil.
func (t Tree) Table(key ...string) Tree {
	for _, name := range key {
		t, _ = t[name].(map[string]any)
	}
	return t
}

// Text returns a string, or "".
func (t Tree) Text(key ...string) string {
	text, _ := t.Get(key...).(string)
	return text
}

// Setting is a key and its value. A nil value stands for no such key.
type Setting struct {
	Key   []string
	Value any
}

// Settings lists the values of a tree in the order of their keys, each key after the prefix.
func (t Tree) Settings(prefix ...string) []Setting {
	var settings []Setting
	for name, value := range t {
		key := append(slices.Clone(prefix), name)
		if table, ok := value.(map[string]any); ok {
			settings = append(settings, Tree(table).Settings(key...)...)
		} else {
			settings = append(settings, Setting{key, value})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return slices.Compare(a.Key, b.Key) })
	return settings
}

// Put changes a tree, and makes the tables that the key needs.
func (t Tree) Put(s Setting) {
	parents, name := s.Key[:len(s.Key)-1], s.Key[len(s.Key)-1]
	if s.Value == nil {
		delete(t.Table(parents...), name)
		return
	}
	for _, parent := range parents {
		if t.Table(parent) == nil {
			t[parent] = map[string]any{}
		}
		t = t.Table(parent)
	}
	t[name] = s.Value
}

// Parse reads a file. An empty one has no settings.
func Parse(f Format, data []byte) (Tree, error) {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not saved as UTF-8")
	}
	text := strings.TrimPrefix(string(data), byteOrderMark)
	if strings.TrimSpace(text) == "" {
		return Tree{}, nil
	}
	return f.parse(text)
}

// Apply returns the file with the settings made. Removing a table removes all that it holds.
func Apply(f Format, data []byte, settings ...Setting) ([]byte, error) {
	text, marked := strings.CutPrefix(string(data), byteOrderMark)
	for _, s := range settings {
		var err error
		if text, err = apply(f, text, s); err != nil {
			return nil, err
		}
	}
	if marked {
		text = byteOrderMark + text
	}
	return []byte(text), nil
}

func apply(f Format, text string, s Setting) (string, error) {
	want, err := Parse(f, []byte(text))
	if err != nil {
		return "", err
	}
	if reflect.DeepEqual(want.Get(s.Key...), s.Value) {
		return text, nil
	}
	edits := f.remove(text, s.Key)
	if s.Value != nil {
		value, err := json.Marshal(s.Value)
		if err != nil {
			return "", err
		}
		edits = f.set(text, s.Key, string(value))
	}
	want.Put(s)
	for _, edited := range edits {
		got, err := Parse(f, []byte(edited))
		if err == nil && reflect.DeepEqual(got.Settings(), want.Settings()) && reflect.DeepEqual(got.Get(s.Key...), s.Value) {
			return edited, nil
		}
	}
	return "", fmt.Errorf("%s cannot be changed without rewriting other settings", Name(s.Key))
}

// lineEnd returns the line ending that a file uses.
func lineEnd(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// indentAt returns the space that starts the line of an offset.
func indentAt(text string, at int) string {
	line := text[lineStart(text, at):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
