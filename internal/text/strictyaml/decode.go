package strictyaml

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// Limits on a file with its aliases expanded. Its text may then be maxGrowth times its largest size.
const (
	maxDepth  = 64
	maxNodes  = 200_000
	maxGrowth = 8
)

// Decoder fills a format's types from YAML nodes. The library's own decoding
// would turn 1.10 into 1.1 and 0x19E5 into 6629, and forget the lines.
type Decoder struct {
	*Mistakes
	format             *Format
	depth, nodes, text int
	exhausted          bool
}

// enter resolves an alias, counts n against the limits, and refuses a mistyped text. Unless it returns nil, leave must follow.
func (d *Decoder) enter(n *yaml.Node, path Path) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.nodes += 1 + len(n.Content)
	// Count the path once for each child too, since every child stores its own, even if it is never entered.
	d.text += len(n.Value) + len(path)*(1+len(n.Content))
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		d.text += len(n.Content[i].Value)
	}
	switch mistyped := textfile.CheckScalar(n); {
	case d.exhausted:
	case d.depth >= maxDepth:
		d.add(n.Line, "", fmt.Errorf("nested more than %d levels deep, or an alias contains itself", maxDepth))
	case d.nodes > maxNodes || d.text > maxGrowth*d.format.MaxSize:
		d.add(n.Line, "", fmt.Errorf("with its aliases expanded, the %s exceeds the limit of %d nodes or %d bytes",
			d.format.Noun, maxNodes, maxGrowth*d.format.MaxSize))
	case mistyped != nil:
		d.add(n.Line, path, mistyped)
		return nil
	default:
		d.depth++
		return n
	}
	d.exhausted = true
	return nil
}

func (d *Decoder) leave() { d.depth-- }

func (d *Decoder) decode(n *yaml.Node, v reflect.Value, path Path) {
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
	case v.Type() == reflect.TypeFor[Raw]():
		v.Set(reflect.ValueOf(Raw{d.expand(n, path)}))
	case v.Type() == reflect.TypeFor[Setting]() && (n.Kind != yaml.ScalarNode || isNull(n)):
		err = d.decodeSetting(n, v, path)
	case v.Kind() == reflect.Struct && (n.Kind != yaml.ScalarNode || !readsText(v)):
		err = d.decodeStruct(n, v, path)
	case v.Kind() == reflect.Map:
		err = d.decodeMap(n, v, path)
	case v.Kind() == reflect.Slice:
		err = d.decodeList(n, v, path)
	case n.Kind != yaml.ScalarNode:
		err = wrongKind(n, "a single value")
	case !isNull(n):
		err = decodeScalar(n.Value, v)
	}
	if err != nil {
		d.add(n.Line, path, err)
	}
}

func (d *Decoder) decodeStruct(n *yaml.Node, v reflect.Value, path Path) error {
	fields := Fields(v.Type())
	find := func(key string) int { return slices.IndexFunc(fields, func(f Field) bool { return f.Key == key }) }
	if n.Kind != yaml.MappingNode {
		if key := d.format.Shorthand[v.Type()]; key != "" && !isNull(n) {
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
				keys = append(keys, f.Key)
			}
			d.At(path.Key(p.key), fmt.Errorf("unknown key; %s", suggest.Hint(p.key, keys)))
			mistyped = true
			continue
		}
		if isNull(p.value) {
			continue
		}
		target, before := v.FieldByIndex(fields[i].Index), len(d.list)
		if fields[i].TakesPairs() && p.value.Kind == yaml.MappingNode {
			d.decodePairs(p.value, target, path.Key(p.key))
		} else {
			d.decode(p.value, target, path.Key(p.key))
		}
		given[p.key] = len(d.list) > before || target.Kind() != reflect.String || target.Len() > 0
	}
	for _, f := range fields {
		// A key that is missing because it is mistyped has been reported.
		if f.Required && !given[f.Key] && !mistyped && !d.exhausted {
			d.At(path.Key(f.Key), errors.New("this key is required"))
		}
	}
	return nil
}

func (d *Decoder) decodeMap(n *yaml.Node, v reflect.Value, path Path) error {
	if n.Kind != yaml.MappingNode {
		return wrongKind(n, "keys and values")
	}
	for _, p := range d.pairs(n, path) {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		element := reflect.New(v.Type().Elem()).Elem()
		d.decode(p.value, element, path.Key(p.key))
		v.SetMapIndex(reflect.ValueOf(p.key).Convert(v.Type().Key()), element)
	}
	return nil
}

// decodePairs reads a mapping into a list of text, as its k=v elements.
func (d *Decoder) decodePairs(n *yaml.Node, v reflect.Value, path Path) {
	n = d.enter(n, path)
	if n == nil {
		return
	}
	defer d.leave()
	for _, p := range d.pairs(n, path) {
		var text string
		d.decode(p.value, reflect.ValueOf(&text).Elem(), path.Key(p.key))
		v.Set(reflect.Append(v, reflect.ValueOf(p.key+"="+text)))
	}
}

func (d *Decoder) decodeSetting(n *yaml.Node, v reflect.Value, path Path) error {
	var elements []string
	switch list := reflect.ValueOf(&elements).Elem(); n.Kind {
	case yaml.MappingNode:
		d.decodePairs(n, list, path)
	case yaml.SequenceNode:
		d.decode(n, list, path)
	default:
		return errors.New(`nothing is set; fill it in, write "" for an empty text, or remove the key`)
	}
	if i := slices.IndexFunc(elements, func(element string) bool { return strings.Contains(element, ",") }); i >= 0 {
		return fmt.Errorf("%q has a comma, which would split it in two; write each part as an entry of its own", elements[i])
	}
	v.SetString(strings.Join(elements, ","))
	return nil
}

func (d *Decoder) decodeList(n *yaml.Node, v reflect.Value, path Path) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		if !d.format.TakesOne(v.Type()) {
			return wrongKind(n, "a list, with - before each entry")
		}
		items = []*yaml.Node{n}
	}
	for _, item := range items {
		i := v.Len() // An included file adds to a list.
		d.mark(path.Index(i), item.Line)
		if isNull(item) {
			d.At(path.Index(i), errors.New("the entry is empty; fill it in or remove it"))
		}
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if !isNull(item) {
			d.decode(item, v.Index(i), path.Index(i))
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
func (d *Decoder) pairs(n *yaml.Node, path Path) []pair {
	var own, merged []pair
	seen := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := entry[0], entry[1]
		switch mistyped := textfile.CheckScalar(key); {
		case mistyped != nil:
			d.add(key.Line, path, mistyped)
		case key.Kind != yaml.ScalarNode:
			d.add(key.Line, path, errors.New("a key must be plain text; put quotes around text that starts with { or ["))
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.mergedPairs(value, path)...)
		case seen[key.Value] != 0:
			d.add(key.Line, path.Key(key.Value), fmt.Errorf("the key is also on line %d; keep one", seen[key.Value]))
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
		d.mark(path.Key(p.key), p.line)
	}
	return own
}

func (d *Decoder) mergedPairs(n *yaml.Node, path Path) []pair {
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
		d.add(n.Line, path.Key("<<"), wrongKind(n, "an alias of a mapping"))
		return nil
	}
}

func decodeScalar(text string, v reflect.Value) error {
	switch {
	case readsText(v):
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case v.Kind() == reflect.Bool:
		b, err := ParseBool(text)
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

func readsText(v reflect.Value) bool {
	return v.Addr().Type().Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// ParseBool reads the words that people write for yes and no.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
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
