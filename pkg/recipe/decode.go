package recipe

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// Limits on a recipe with its aliases expanded.
const (
	maxDepth = 64
	maxNodes = 200_000
	maxText  = 8 * MaxSize
)

// field is a key of one of the recipe's types.
type field struct {
	reflect.StructField
	key      string
	required bool
}

// fieldsOf reads a struct's keys from its json tags. A key without omitempty is required.
// The keys of an embedded struct count too, unless the outer struct has a field of the same name.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key != "" && key != "-" {
			fields = append(fields, field{f, key, options == ""})
		}
	}
	return fields
}

// shorthandKey returns the key that a scalar or list stands for, when written in place of a t.
func shorthandKey(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[Match]():
		return "in"
	case reflect.TypeFor[Source]():
		return "image"
	}
	return ""
}

// takesOne reports whether a list of type t may be written as its only element.
func takesOne(t reflect.Type) bool {
	return t.Elem().Kind() == reflect.String || t == reflect.TypeFor[Condition]() || t == reflect.TypeFor[Sources]()
}

// decoder fills the recipe's types from YAML nodes. The library's own decoding
// would turn 1.10 into 1.1 and 0x19E5 into 6629, and forget the lines.
type decoder struct {
	*mistakes
	depth, nodes, text int
	exhausted          bool
}

// enter resolves an alias and counts n against the limits. Unless it returns nil, leave must follow.
func (d *decoder) enter(n *yaml.Node, path keyPath) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.nodes += 1 + len(n.Content)
	// Count the path once for each child too, since every child stores its own, even if it is never entered.
	d.text += len(n.Value) + len(path)*(1+len(n.Content))
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		d.text += len(n.Content[i].Value)
	}
	switch {
	case d.exhausted:
	case d.depth >= maxDepth:
		d.add(n.Line, "", fmt.Errorf("nested more than %d levels deep, or an alias contains itself", maxDepth))
	case d.nodes > maxNodes || d.text > maxText:
		d.add(n.Line, "", fmt.Errorf("with its aliases expanded, the recipe passes the limit of %d nodes or %d bytes", maxNodes, maxText))
	default:
		d.depth++
		return n
	}
	d.exhausted = true
	return nil
}

func (d *decoder) leave() { d.depth-- }

func (d *decoder) decode(n *yaml.Node, v reflect.Value, path keyPath) {
	n = d.enter(n, path)
	if n == nil {
		return
	}
	defer d.leave()
	if !strings.HasPrefix(n.ShortTag(), "!!") {
		d.add(n.Line, path, fmt.Errorf("the tag %s has no meaning here; put quotes around text that starts with '!'", n.Tag))
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	var err error
	switch {
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		err = d.decodeJSON(n, v, path)
	case v.Kind() == reflect.Struct:
		err = d.decodeStruct(n, v, path)
	case v.Kind() == reflect.Map:
		err = d.decodeMap(n, v, path)
	case v.Kind() == reflect.Slice:
		err = d.decodeList(n, v, path)
	case n.Kind != yaml.ScalarNode:
		err = wrongKind(n, "a single value")
	case n.Style == 0 && inCurlyQuotes(n.Value):
		err = fmt.Errorf("%s has curly quotes, which would be part of the text; use straight ones", n.Value)
	case !isNull(n):
		err = decodeScalar(n.Value, v)
	}
	if err != nil {
		d.add(n.Line, path, err)
	}
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, path keyPath) error {
	fields := fieldsOf(v.Type())
	find := func(key string) int { return slices.IndexFunc(fields, func(f field) bool { return f.key == key }) }
	if n.Kind != yaml.MappingNode {
		if key := shorthandKey(v.Type()); key != "" && !isNull(n) {
			d.decode(n, v.FieldByIndex(fields[find(key)].Index), path)
			return nil
		}
		return wrongKind(n, "keys and values")
	}
	given, mistyped := map[string]bool{}, false
	for _, p := range d.pairs(n, path) {
		i := find(p.key)
		if i < 0 {
			var keys []string
			for _, f := range fields {
				keys = append(keys, f.key)
			}
			d.at(path.key(p.key), fmt.Errorf("unknown key; %s", suggest.Hint(p.key, keys)))
			mistyped = true
			continue
		}
		if isNull(p.value) {
			continue
		}
		target, before := v.FieldByIndex(fields[i].Index), len(d.list)
		if fields[i].Tag.Get("recipe") == "setting" && p.value.Kind == yaml.MappingNode {
			d.decodeSettings(p.value, target, path.key(p.key))
		} else {
			d.decode(p.value, target, path.key(p.key))
		}
		given[p.key] = len(d.list) > before || target.Kind() != reflect.String || target.Len() > 0
	}
	for _, f := range fields {
		// A key that is missing because it is mistyped has been reported.
		if f.required && !given[f.key] && !mistyped && !d.exhausted {
			d.at(path.key(f.key), errors.New("this key is required"))
		}
	}
	return nil
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, path keyPath) error {
	if n.Kind != yaml.MappingNode {
		return wrongKind(n, "keys and values")
	}
	for _, p := range d.pairs(n, path) {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		element := reflect.New(v.Type().Elem()).Elem()
		d.decode(p.value, element, path.key(p.key))
		v.SetMapIndex(reflect.ValueOf(p.key).Convert(v.Type().Key()), element)
	}
	return nil
}

// decodeSettings reads the mapping that is a map value's default as its k=v elements.
func (d *decoder) decodeSettings(n *yaml.Node, v reflect.Value, path keyPath) {
	n = d.enter(n, path)
	if n == nil {
		return
	}
	defer d.leave()
	for _, p := range d.pairs(n, path) {
		var text string
		d.decode(p.value, reflect.ValueOf(&text).Elem(), path.key(p.key))
		v.Set(reflect.Append(v, reflect.ValueOf(p.key+"="+text)))
	}
}

func (d *decoder) decodeList(n *yaml.Node, v reflect.Value, path keyPath) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		if !takesOne(v.Type()) {
			return wrongKind(n, "a list, with - before each entry")
		}
		items = []*yaml.Node{n}
	}
	for _, item := range items {
		i := v.Len() // An included file adds to a list.
		d.mark(path.index(i), item.Line)
		if isNull(item) {
			d.at(path.index(i), errors.New("the entry is empty; fill it in or remove it"))
		}
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if !isNull(item) {
			d.decode(item, v.Index(i), path.index(i))
		}
	}
	return nil
}

type pair struct {
	key   string
	line  int
	value *yaml.Node
}

// pairs returns a mapping's entries, with those of its << keys, and notes their lines.
func (d *decoder) pairs(n *yaml.Node, path keyPath) []pair {
	var own, merged []pair
	seen := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := entry[0], entry[1]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.add(key.Line, path, errors.New("a key must be plain text; put quotes around text that starts with { or ["))
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.mergedPairs(value, path)...)
		case seen[key.Value] != 0:
			d.add(key.Line, path.key(key.Value), fmt.Errorf("the key is also on line %d; keep one", seen[key.Value]))
		default:
			seen[key.Value] = key.Line
			if value.Kind == yaml.AliasNode {
				value = value.Alias
			}
			own = append(own, pair{key.Value, key.Line, value})
		}
	}
	for _, p := range merged {
		if seen[p.key] == 0 {
			seen[p.key] = p.line
			own = append(own, p)
		}
	}
	for _, p := range own {
		d.mark(path.key(p.key), p.line)
	}
	return own
}

func (d *decoder) mergedPairs(n *yaml.Node, path keyPath) []pair {
	n = d.enter(n, path)
	if n == nil {
		return nil
	}
	defer d.leave()
	switch n.Kind {
	case yaml.MappingNode:
		return d.pairs(n, path)
	case yaml.SequenceNode:
		var all []pair
		for _, item := range n.Content {
			all = append(all, d.mergedPairs(item, path)...)
		}
		return all
	default:
		d.add(n.Line, path.key("<<"), wrongKind(n, "an alias of a mapping"))
		return nil
	}
}

func decodeScalar(text string, v reflect.Value) error {
	switch {
	case v.Type() == reflect.TypeFor[Mode]():
		return v.Addr().Interface().(*Mode).UnmarshalText([]byte(text))
	case v.Kind() == reflect.Bool:
		b, err := parseBool(text)
		v.SetBool(b)
		return err
	case v.CanInt():
		i, err := strconv.ParseInt(text, 10, 32)
		if err != nil || i < 0 {
			return fmt.Errorf("%q is not a whole number from 0 to 2147483647", text)
		}
		v.SetInt(i)
	default:
		v.SetString(text)
	}
	return nil
}

func inCurlyQuotes(text string) bool {
	return strings.HasPrefix(text, "“") && strings.HasSuffix(text, "”") || strings.HasPrefix(text, "‘") && strings.HasSuffix(text, "’")
}

func isNull(n *yaml.Node) bool {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

func wrongKind(n *yaml.Node, want string) error {
	switch {
	case n.Kind == yaml.MappingNode:
		return fmt.Errorf("expected %s, but found keys and values; check the indentation, or put quotes around text that has a colon", want)
	case n.Kind == yaml.SequenceNode:
		return fmt.Errorf("expected %s, but found a list", want)
	case isNull(n):
		return fmt.Errorf("expected %s, but found nothing", want)
	}
	return fmt.Errorf("expected %s, but found %q", want, n.Value)
}
