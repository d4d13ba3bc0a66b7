package recipe

import (
	"cmp"
	"slices"
	"strings"
)

// version is a release's name, split up for ordering:
// 6.0.0 < 6.0.0.SPC1 < 7.0.RC1 < 7.3.0 < 26.1.0.beta.2 < 26.1.0.
type version struct {
	numbers []string // the leading numbers, without leading zeros
	suffix  []string // the words and numbers that follow, in lower case
}

// parseVersion reports false for text that does not start with a number, or with v and a number.
func parseVersion(text string) (version, bool) {
	text, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(text), "v"), "+")
	if text == "" || !isDigit(text[0]) {
		return version{}, false
	}
	var v version
	for leading := true; text != ""; {
		word := text[:len(text)-len(strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz"))]
		number := text[:len(text)-len(strings.TrimLeft(text, "0123456789"))]
		switch {
		case word != "":
			leading = false
			v.suffix = append(v.suffix, word)
		case number == "":
			// What follows a dash is a packager's revision, as in 1.7-2, and no further part of the number.
			leading = leading && text[0] == '.'
		case leading:
			v.numbers = append(v.numbers, trimZeros(number))
		default:
			v.suffix = append(v.suffix, trimZeros(number))
		}
		text = text[max(len(word), len(number), 1):]
	}
	return v, true
}

func (v version) compare(w version) int {
	for i := range max(len(v.numbers), len(w.numbers)) {
		if c := compareParts(partOr(v.numbers, i, "0"), partOr(w.numbers, i, "0")); c != 0 {
			return c
		}
	}
	for i := range max(len(v.suffix), len(w.suffix)) {
		if c := compareParts(partOr(v.suffix, i, ""), partOr(w.suffix, i, "")); c != 0 {
			return c
		}
	}
	return 0
}

// reaches reports whether v is bound or later. A bound of one or two numbers
// names a series, and so includes its pre-releases: 7.2.RC1 reaches 7.2, but not 7.2.0.
func (v version) reaches(bound version) bool {
	if len(bound.numbers) <= 2 && len(bound.suffix) == 0 {
		v.suffix = nil
	}
	return v.compare(bound) >= 0
}

// compareParts puts pre-release words first, then the version's end, then other words, then numbers.
func compareParts(a, b string) int {
	rank := func(part string) int {
		early := []string{"dev", "alpha", "beta", "pre", "preview", "rc"}
		switch i := slices.Index(early, part); {
		case i >= 0:
			return i - len(early)
		case part == "":
			return 0
		case isDigit(part[0]):
			return 1 + len(part)
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

func partOr(parts []string, i int, absent string) string {
	if i < len(parts) {
		return parts[i]
	}
	return absent
}

func trimZeros(number string) string { return cmp.Or(strings.TrimLeft(number, "0"), "0") }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
