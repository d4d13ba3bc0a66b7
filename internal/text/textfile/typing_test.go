package textfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestLookAlikesOfYAMLAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"b:\n\u00a0\u00a0c: d":    `f:3: "\u00a0\u00a0c" starts or ends with a no-break`,
		"b: c\u3000":              `f:2: "c\u3000" starts or ends`,
		"b: 昇腾\u200b":             `f:2: "昇腾\u200b" starts or ends`,
		"b: “c”":                  "f:2: “c” has curly quotes",
		"b: ”昇腾”":                 "f:2: ”昇腾” has curly quotes",
		`b: “c"`:                  `f:2: “c" has curly quotes`,
		"b: [-c=1，-d=2]":          `f:2: "-c=1，-d=2" has a wide comma`,
		"b: {c：d}":                `f:2: "c：d" has a wide comma`,
		"b: 【c】":                  `f:2: "【c】" has a wide comma`,
		"b: [–c=1]":               `f:2: "–c=1" starts with a long dash`,
		"b: [\"“c”\", '–c，']":     "",
		"b: |\n  “c”\u00a0":       "",
		"b: 温度过高，请检查：npu":         "",
		"b: it’s “fine” — truly":  "",
		"description: “a” or “b”": "",
		"b:":                      "",
	} {
		roots, err := new(Budget).Documents("f", []byte("a: a\n"+line))
		if err == nil {
			err = CheckScalars("f", roots...)
		}
		if (err == nil) != (want == "") || !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}

func TestEscapesThatOnlyJSONHas(t *testing.T) {
	for saved, want := range map[string]string{`["a\/b \\/ \ud83d\ude00"]`: `a/b \/ 😀`, `- a\/b`: `a\/b`} {
		roots, err := new(Budget).Documents("f", []byte(saved))
		if err != nil || roots[0].Content[0].Value != want {
			t.Errorf("%s is not read as %s: %v", saved, want, err)
		}
	}
}

func TestSyntaxErrorsNameTheirCause(t *testing.T) {
	for saved, want := range map[string]string{
		"%YAML 1.2\n---\na: b":           "remove the %YAML line",
		"＃ a\nb: c":                      "wide number sign",
		"a: |\n  b\n  c\n  d\n  e\n\t\n": "not tabs",
	} {
		if err := readYAML(&Budget{}, saved); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", saved, err, want)
		}
	}
}
