package confedit_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
)

func setting(key string, value any) confedit.Setting {
	return confedit.Setting{Key: strings.Split(key, "/"), Value: value}
}

func TestEdits(t *testing.T) {
	const added = " # added by kubectl accel"
	tom, jso := confedit.TOML{}, confedit.JSON{}
	for _, c := range []struct {
		name       string
		format     confedit.Format
		text       string
		setting    confedit.Setting
		want, fail string
	}{
		{"a value beside a comment", tom, "[a]\n k = 'x' # why\n", setting("a/k", "y"), "[a]\n k = \"y\" # why\n", ""},
		{"a header in other quotes", tom, "[p.'a.b'] # c\r\n", setting("p/a.b/k", true), "[p.'a.b'] # c\r\n  k = true\r\n", ""},
		{"only tables beneath", tom, "[a.b]\nk = 1", setting("a/k", true), "[a.b]\nk = 1\n[a]" + added + "\n  k = true\n", ""},
		{"dotted keys", tom, "[a]\nb.k = 1\n", setting("a/b/n", true), "[a]\n  b.n = true\nb.k = 1\n", ""},
		{"a header inside a string", tom, "s = '''\n[a]\n'''\n", setting("a/k", true), "s = '''\n[a]\n'''\n[a]" + added + "\n  k = true\n", ""},
		{"a byte order mark", tom, "\ufeff[a]\n", setting("a/k", true), "\ufeff[a]\n  k = true\n", ""},
		{"a table with those beneath", tom, "[a]\nk = [\n1]\n# own\n[a.b]\nk = 1\n[c]\n", setting("a", nil), "# own\n[c]\n", ""},
		{"an added header that someone uses", tom, "[a]" + added + "\nk = 1\nn = 2\n", setting("a/k", nil), "[a]" + added + "\nn = 2\n", ""},
		{"an inline table", tom, "a = {k = 1}\n", setting("a/n", true), "", "a.n cannot be changed"},
		{"a value where a table belongs", tom, "a = 1\n", setting("a/n", true), "", "a.n cannot be changed"},
		{"UTF-16", tom, "\xff\xfea\x00", setting("a/n", true), "", "UTF-8"},
		{"an empty file", jso, "", setting("a/b", "x"), "{\"a\": {\"b\": \"x\"}}\n", ""},
		{"tabs and CRLF", jso, "{\r\n\t\"z\": 1.50\r\n}", setting("a", "x"), "{\r\n\t\"z\": 1.50,\r\n\t\"a\": \"x\"\r\n}", ""},
		{"a null", jso, `{"a": null}`, setting("a/b", "x"), `{"a": {"b": "x"}}`, ""},
		{"the first member", jso, `{"a": 1, "b": 2}`, setting("a", nil), `{"b": 2}`, ""},
		{"a key that is there twice", jso, `{"a": "x", "a": "y"}`, setting("a", "z"), "", "cannot be changed"},
		{"a comment", jso, "// why\n{}", setting("a", "z"), "", "invalid character"},
		{"no object", jso, "null", setting("a", "z"), "", "not a JSON object"},
	} {
		got, err := confedit.Apply(c.format, []byte(c.text), c.setting)
		if string(got) != c.want || (err == nil) != (c.fail == "") || err != nil && !strings.Contains(err.Error(), c.fail) {
			t.Errorf("%s: got %q and %v, want %q and %q", c.name, got, err, c.want, c.fail)
		}
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomTable(r *rand.Rand) (key []string) {
	for range 1 + r.IntN(3) {
		key = append(key, pick(r, "a", "b", "io.x.v1"))
	}
	return key
}

// randomTOML returns tables in any order, with the quotes, comments and values that mislead a search for text.
func randomTOML(r *rand.Rand) string {
	lines, seen := []string{"# head [a]"}, map[string]bool{}
	for range r.IntN(6) {
		header := confedit.Name(randomTable(r))
		if seen[header] {
			continue
		}
		seen[header] = true
		header = strings.ReplaceAll(header, `"`, pick(r, `"`, "'"))
		lines = append(lines, pick(r, "", "  ", "\t")+fmt.Sprintf(pick(r, "[%s]", "[ %s ]", "[%s] # new = 1"), header))
		for i := range r.IntN(3) {
			value := pick(r, "1", "true", "'[a]'", `"# no comment"`, "[\n 'x', # [b]\n]", "'''\n[a]\nnew = 1\n'''", "{ new = 1 }")
			lines = append(lines, fmt.Sprintf("k%d%s%s%s", i, pick(r, "=", " = "), value, pick(r, "", " # né", "\n", "\n#new = 2")))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func randomJSON(r *rand.Rand) string {
	tree := confedit.Tree{"z": "}"}
	for i := range r.IntN(6) {
		tree.Put(confedit.Setting{Key: append(randomTable(r), fmt.Sprint("k", i)), Value: pick[any](r, 1.5, `"new": {`, []any{"a", "é"})})
	}
	data, _ := json.MarshalIndent(tree, "", pick(r, "", "  ", "\t"))
	return strings.ReplaceAll(string(data), "\n", pick(r, "\n", "", " "))
}

func TestEditChangesOneSettingAndCanBeTakenBack(t *testing.T) {
	for _, f := range []struct {
		format   confedit.Format
		generate func(*rand.Rand) string
		parse    func([]byte, any) error
	}{{confedit.TOML{}, randomTOML, toml.Unmarshal}, {confedit.JSON{}, randomJSON, json.Unmarshal}} {
		for seed := range uint64(400) {
			r := rand.New(rand.NewPCG(seed, 1))
			mark, text := pick(r, "", "\ufeff"), strings.ReplaceAll(f.generate(r), "\n", pick(r, "\n", "\r\n"))
			var want, got map[string]any
			if err := f.parse([]byte(text), &want); err != nil {
				t.Fatalf("seed %d: %v in\n%s", seed, err, text)
			}
			s := confedit.Setting{Key: append(randomTable(r), "new"), Value: pick[any](r, true, `/a "b"\<c>`, []any{"x"})}
			// Taking the edit back removes the outermost key that it made.
			made := s.Key
			for len(made) > 1 && f.format == (confedit.JSON{}) && confedit.Tree(want).Get(made[:len(made)-1]...) == nil {
				made = made[:len(made)-1]
			}
			edited, err := confedit.Apply(f.format, []byte(mark+text), s)
			if err == nil {
				err = f.parse(edited[len(mark):], &got)
			}
			confedit.Tree(want).Put(s)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Fatalf("seed %d: setting %v in\n%s\ngave %v\n%s", seed, s, text, err, diff)
			}
			if back, err := confedit.Apply(f.format, edited, confedit.Setting{Key: made}); err != nil || string(back) != mark+text {
				t.Fatalf("seed %d: %q became %q, and then %q (%v)", seed, text, edited, back, err)
			}
		}
	}
}

func TestDamagedFilesNeverPanic(t *testing.T) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 2))
		for _, f := range []struct {
			format confedit.Format
			data   []byte
		}{{confedit.TOML{}, []byte(randomTOML(r))}, {confedit.JSON{}, []byte(randomJSON(r))}} {
			f.data[r.IntN(len(f.data))] = pick(r, []byte("[]{}\"'=,.#\n \x00")...)
			s := confedit.Setting{Key: append(randomTable(r), "k0"), Value: pick[any](r, nil, "x")}
			edited, err := confedit.Apply(f.format, f.data, s)
			if tree, _ := confedit.Parse(f.format, edited); err == nil && tree.Get(s.Key...) != s.Value {
				t.Fatalf("seed %d: %q lacks %v", seed, edited, s)
			}
		}
	}
}
