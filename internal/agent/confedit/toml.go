package confedit

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// addedMark follows each header that an edit adds. Such a header goes with its last key.
const addedMark = " # added by kubectl accel"

// TOML is the format of containerd's files.
type TOML struct{}

func (TOML) parse(text string) (Tree, error) {
	tree := map[string]any{}
	err := toml.Unmarshal([]byte(text), &tree)
	return tree, err
}

// Name writes a key as TOML does.
func Name(key []string) string {
	bare := regexp.MustCompile(`^[\w-]+$`)
	parts := slices.Clone(key)
	for i, part := range parts {
		if !bare.MatchString(part) {
			quoted, _ := json.Marshal(part) // a string always has a JSON form
			parts[i] = string(quoted)
		}
	}
	return strings.Join(parts, ".")
}

// expression is a header, or a key with its value.
type expression struct {
	header bool
	// key starts at the top of the file.
	key []string
	// start and end enclose its lines, and value and valueEnd its value.
	start, end, value, valueEnd int
}

func expressions(text string) []expression {
	var (
		parser unstable.Parser
		table  []string
		found  []expression
	)
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		node := parser.Expression()
		e := expression{header: node.Kind != unstable.KeyValue}
		if !e.header {
			e.key = slices.Clone(table)
		}
		for parts := node.Key(); parts.Next(); {
			part := parts.Node()
			e.key, e.end = append(e.key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
		}
		e.start = lineStart(text, e.end)
		if e.header {
			table = e.key
		} else {
			e.value = len(text) - len(strings.TrimLeft(text[e.end:], " \t="))
			e.valueEnd = int(node.Raw.Offset + node.Raw.Length)
			e.end = e.valueEnd
		}
		rest, _, _ := strings.Cut(text[e.end:], "\n")
		e.end = min(e.end+len(rest)+1, len(text))
		found = append(found, e)
	}
	return found
}

func under(key, table []string) bool {
	return len(key) >= len(table) && slices.Equal(key[:len(table)], table)
}

func (TOML) set(text string, key []string, value string) []string {
	eol, table := lineEnd(text), key[:len(key)-1]
	insert := func(at int, lines string) string {
		if at > 0 && text[at-1] != '\n' {
			lines = eol + lines
		}
		return text[:at] + lines + eol + text[at:]
	}
	edits := []string{
		insert(len(text), "["+Name(table)+"]"+addedMark+eol+"  "+Name(key[len(table):])+" = "+value),
		// A table that is made of dotted keys can take no header, only one more such key.
		insert(0, Name(key)+" = "+value),
	}
	for _, e := range expressions(text) {
		switch {
		case !e.header && slices.Equal(e.key, key):
			return []string{text[:e.value] + value + text[e.valueEnd:]}
		case e.header && under(table, e.key):
			edit := insert(e.end, indentAt(text, e.start)+"  "+Name(key[len(e.key):])+" = "+value)
			if len(e.key) == len(table) {
				edits = slices.Insert(edits, 0, edit)
			} else {
				edits = append(edits, edit)
			}
		}
	}
	return edits
}

func (TOML) remove(text string, key []string) []string {
	// keyFollows says that the expression after this one stays, and is a key.
	keyFollows := false
	for _, e := range slices.Backward(expressions(text)) {
		emptied := e.header && !keyFollows && under(key, e.key) && strings.Contains(text[e.start:e.end], addedMark)
		if emptied || under(e.key, key) {
			text = text[:e.start] + text[e.end:]
		} else {
			keyFollows = !e.header
		}
	}
	return []string{text}
}
