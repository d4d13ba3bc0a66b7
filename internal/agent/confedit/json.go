package confedit

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// JSON is the format of Docker's file.
type JSON struct{}

func (JSON) parse(text string) (Tree, error) {
	var tree Tree
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	if tree == nil {
		return nil, errors.New("it is not a JSON object")
	}
	return tree, nil
}

// member is a key of an object with its value. Its offsets are those of the whole file.
type member struct {
	name              string
	start, value, end int
}

// members lists the object that opens at an offset of a valid file.
func members(text string, open int) (found []member) {
	decoder := json.NewDecoder(strings.NewReader(text[open:]))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		before := open + int(decoder.InputOffset())
		token, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil
		}
		name, _ := token.(string)
		end := open + int(decoder.InputOffset())
		found = append(found, member{name: name, start: before + strings.IndexByte(text[before:], '"'), value: end - len(value), end: end})
	}
	return found
}

// locate follows a key as far as the file has it. It returns the object that it reached, with the index of the
// key's next part in it or -1, and the rest of the key from that part on.
func locate(text string, key []string) (open int, object []member, index int, rest []string) {
	open = max(strings.IndexByte(text, '{'), 0)
	for ; ; key = key[1:] {
		object = members(text, open)
		index = slices.IndexFunc(object, func(m member) bool { return m.name == key[0] })
		if index < 0 || len(key) == 1 || text[object[index].value] != '{' {
			return open, object, index, key
		}
		open = object[index].value
	}
}

func (JSON) set(text string, key []string, value string) []string {
	eol := lineEnd(text)
	if strings.TrimSpace(text) == "" {
		text = "{}" + eol
	}
	open, object, index, rest := locate(text, key)
	pair := func(name, value string) string {
		quoted, _ := json.Marshal(name) // a string always has a JSON form
		return string(quoted) + ": " + value
	}
	for _, name := range slices.Backward(rest[1:]) {
		value = "{" + pair(name, value) + "}"
	}
	switch {
	case index >= 0 && len(rest) > 1 && text[object[index].value] != 'n':
		return nil // only a null may make way for an object
	case index >= 0:
		return []string{text[:object[index].value] + value + text[object[index].end:]}
	case len(object) == 0:
		return []string{text[:open+1] + pair(rest[0], value) + text[open+1:]}
	}
	last, space := object[len(object)-1], " "
	if lineStart(text, last.start) > open {
		space = eol + indentAt(text, last.start)
	}
	return []string{text[:last.end] + "," + space + pair(rest[0], value) + text[last.end:]}
}

func (JSON) remove(text string, key []string) []string {
	_, object, index, rest := locate(text, key)
	switch {
	case index < 0 || len(rest) > 1:
		return nil
	case index > 0:
		return []string{text[:object[index-1].end] + text[object[index].end:]}
	case len(object) > 1:
		return []string{text[:object[0].start] + text[object[1].start:]}
	}
	return []string{text[:object[0].start] + text[object[0].end:]}
}
