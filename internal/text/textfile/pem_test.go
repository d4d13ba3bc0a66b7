package textfile

import (
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
)

func encodePEM(blocks ...*pem.Block) (text string) {
	for _, block := range blocks {
		text += string(pem.EncodeToMemory(block))
	}
	return text
}

func TestPEMAsPeoplePasteIt(t *testing.T) {
	one := encodePEM(&pem.Block{Type: "PUBLIC KEY", Bytes: []byte(strings.Repeat("key", 40))})
	clean := one + one
	for name, saved := range map[string]string{
		"indented":         "key: |\n  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"tabs":             strings.ReplaceAll(clean, "\n", "\t\n\t"),
		"no-break spaces":  strings.NewReplacer(" ", "\u00a0", "\n", "\u3000\n").Replace(clean),
		"folded by YAML":   strings.ReplaceAll(clean, "\n", " "),
		"joined by cat":    strings.TrimSpace(one) + strings.TrimSpace(one),
		"no line breaks":   strings.ReplaceAll(clean, "\n", ""),
		"empty lines":      strings.ReplaceAll(clean, "\n", "\n\n"),
		"from a chat":      "The key:\n```\n" + clean + "```\n",
		"one is commented": "# " + strings.ReplaceAll(one, "\n", "\n# ") + "\n" + clean,
	} {
		if blocks, err := PEM([]byte(saved)); encodePEM(blocks...) != clean {
			t.Errorf("%s: got %q and %v", name, encodePEM(blocks...), err)
		}
	}
	headers := encodePEM(&pem.Block{Type: "A", Headers: map[string]string{"DEK-Info": "a,b"}, Bytes: []byte("key")})
	if blocks, err := PEM([]byte(headers)); encodePEM(blocks...) != headers {
		t.Errorf("with headers: got %q and %v", encodePEM(blocks...), err)
	}
	for _, damaged := range []string{one[:60] + "\n" + one, one[:len(one)-4], strings.Replace(one, "a2V5", "a2…", 1)} {
		if _, err := PEM([]byte("# a\n" + one + damaged)); !strings.HasPrefix(fmt.Sprint(err), "line 7: the PEM block") {
			t.Errorf("%q: got %v", damaged, err)
		}
	}
}

func FuzzPEM(f *testing.F) {
	f.Add([]byte("a\n  -----BEGIN A B----- a2V5\n  a2V5 -----END A B----------BEGIN C-----\nd: e\n\nAA==\n-----END C-----"))
	f.Fuzz(func(t *testing.T, text []byte) {
		blocks, err := PEM(text)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") || len(blocks) > strings.Count(string(text), "-----END") {
			t.Errorf("got %d blocks and %v", len(blocks), err)
		}
	})
}
