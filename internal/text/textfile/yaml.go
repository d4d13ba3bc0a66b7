package textfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// NewDecoder returns a decoder of YAML that also takes all JSON. The library lacks JSON's \/ and its pairs of surrogates.
func NewDecoder(text []byte) *yaml.Decoder {
	if json.Valid(text) {
		text = regexp.MustCompile(`\\[\\/]|(?i:\\ud[89ab]\w\w\\ud[c-f]\w\w)`).ReplaceAllFunc(text, func(escape []byte) []byte {
			var char string
			_ = json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &char) // it is part of valid JSON
			return bytes.Trim(strconv.AppendQuote(nil, char), `"`)
		})
	}
	return yaml.NewDecoder(bytes.NewReader(EndLine(text)))
}

// EndLine returns YAML whose last line has its line break, as kubectl reads it.
// Otherwise a | text at the end of a file would change with the editor that saved it.
func EndLine(text []byte) []byte {
	if bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return slices.Concat(text, []byte("\n"))
}

// CheckYAML is [Check] for the keys and values of the documents that were parsed from text. Its error starts with the line.
func CheckYAML(text []byte, roots ...*yaml.Node) error {
	node := firstLoss(roots)
	if node == nil {
		return nil
	}
	// A value may span lines. If none has the character itself, it was written as an escape.
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if number >= node.Line && Check(string(line)) != nil {
			return fmt.Errorf("line %d: %w", number, ErrEncoding)
		}
	}
	return nil
}

func firstLoss(nodes []*yaml.Node) *yaml.Node {
	for _, node := range nodes {
		if Check(node.Value) != nil {
			return node
		}
		if inner := firstLoss(node.Content); inner != nil {
			return inner
		}
	}
	return nil
}

// YAMLError rewrites a YAML library's syntax error as "name:line: cause", and adds the cure for the common slips.
func YAMLError(name string, text []byte, err error) error {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if m := regexp.MustCompile(`(?s)^line (\d{1,9}): (.*)`).FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1]) // the pattern admits only digits
		message = m[2]
	}
	// The library names a line next to the mistake as often as the mistake's own.
	lines := strings.Split(string(text), "\n")
	line = min(line, len(lines)) // EndLine may have added one
	near := strings.Join(lines[min(max(line-2, 0), len(lines)):min(line+2, len(lines))], "\n")
	switch {
	case strings.Contains(message, ErrEncoding.Error()):
	case regexp.MustCompile("(?m)^```").MatchString(near):
		message += "; remove the ``` lines that came with the text"
	case strings.Contains(message, "incompatible YAML document"):
		message += "; remove the %YAML line"
	case strings.Contains(message, "tab character"), regexp.MustCompile(`(?m)^ *\t`).MatchString(near):
		message += "; indent with spaces, not tabs"
	case strings.ContainsAny(near, "\u00a0\u3000"):
		message += "; replace the no-break or wide spaces near this line with normal spaces"
	case strings.Contains(near, "："):
		message += "; replace the wide colon (：) near this line with a colon and a space"
	case strings.Contains(near, "＃"):
		message += "; replace the wide number sign (＃) near this line with #"
	case strings.Contains(message, "did not find expected ','") && strings.Contains(near, "${"):
		message += "; inside [...] and {...}, put quotes around text that has ${name}"
	case Check(near) != nil:
		message += "; near this line, " + ErrEncoding.Error()
	}
	return fmt.Errorf("%s:%d: %s", name, line, message)
}

// JSONAsYAML returns JSON that a YAML parser reads to the same value. JSON leaves some characters raw that YAML takes only as escapes.
func JSONAsYAML(data []byte) []byte {
	return regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffd}-\x{ffff}]`).ReplaceAllFunc(data, func(char []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0])
	})
}
