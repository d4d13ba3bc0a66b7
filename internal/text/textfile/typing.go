package textfile

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Characters that word processors and Chinese keyboards put in the place of YAML's own.
const (
	curlyQuotes     = "“”‘’„"
	widePunctuation = "，：【】［］｛｝"
	longDashes      = "–—−－"
)

// CheckScalar refuses a text without quotes that has a look-alike of YAML's spaces or punctuation.
// YAML takes such a character as part of the text, so the file would silently mean something else.
func CheckScalar(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode || node.Style != 0 {
		return nil
	}
	text := node.Value
	first, size := utf8.DecodeRuneInString(text)
	second, _ := utf8.DecodeRuneInString(text[size:])
	last, _ := utf8.DecodeLastRuneInString(text)
	const keep = ", or put straight quotes around the text to keep it"
	switch {
	case isInvisible(first) || isInvisible(last):
		return fmt.Errorf("%.60q starts or ends with a no-break, wide or invisible space; replace or remove that space%s", text, keep)
	case strings.ContainsRune(curlyQuotes, first) && strings.ContainsRune(curlyQuotes+`"'`, last):
		return fmt.Errorf("%.60s has curly quotes, which would be part of the text; use straight ones", text)
	case strings.ContainsFunc(text, isForeignLetter): // Chinese prose has wide punctuation.
	case strings.ContainsAny(text, widePunctuation):
		return fmt.Errorf("%.60q has a wide comma, colon or bracket, which would be part of the text; use the ASCII character%s", text, keep)
	case strings.ContainsRune(longDashes, first) && (second == '-' || unicode.IsLetter(second)):
		return fmt.Errorf("%.60q starts with a long dash; write a flag with - or --%s", text, keep)
	}
	return nil
}

func isInvisible(r rune) bool {
	return unicode.In(r, unicode.Zs) || strings.ContainsRune("\u200b\u2060\ufeff", r)
}

func isForeignLetter(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) }

// CheckScalars is [CheckScalar] for all keys and values of a file. It passes over descriptions, since CRDs have prose there.
func CheckScalars(name string, roots ...*yaml.Node) error {
	for _, node := range roots {
		if err := CheckScalar(node); err != nil {
			return fmt.Errorf("%s:%d: %w", name, node.Line, err)
		}
		for i, child := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "description" {
				continue
			}
			if err := CheckScalars(name, child); err != nil {
				return err
			}
		}
	}
	return nil
}
