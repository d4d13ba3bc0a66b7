package format_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// readWhole fails unless every key of a fixture is read, and is written again as it was.
func readWhole[T any](t *testing.T, file string) *T {
	t.Helper()
	data, err := os.ReadFile("testdata/format-2/" + file)
	check(t, err)
	stored := new(T)
	check(t, json.Unmarshal(data, stored))
	again, err := json.Marshal(stored)
	check(t, err)
	var want, got any
	check(t, json.Unmarshal(data, &want))
	check(t, json.Unmarshal(again, &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s opens with changes:\n%s", file, diff)
	}
	return stored
}

// noteUsed notes the fields that are set in a value, as Type.Field.
func noteUsed(used map[string]bool, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		noteUsed(used, v.Elem())
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			noteUsed(used, element)
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() && !value.IsZero() {
				used[v.Type().String()+"."+f.Name] = true
				noteUsed(used, value)
			}
		}
	default:
	}
}

func TestEveryLaterKeyIsInAFixture(t *testing.T) {
	used := map[string]bool{}
	// These two are the records' own JSON. The others are wrapped in their Secret or Node.
	noteUsed(used, reflect.ValueOf(readWhole[record.Revision](t, "revision-keys.json")))
	noteUsed(used, reflect.ValueOf(readWhole[record.Node](t, "node-keys.json")))
	files, err := filepath.Glob("testdata/format-2/*.json")
	check(t, err)
	for _, file := range files {
		switch name := filepath.Base(file); {
		case strings.HasSuffix(name, "-keys.json"):
		case strings.HasPrefix(name, "revision"):
			rev, err := record.FromSecret(fixture[corev1.Secret](t, name))
			check(t, err)
			noteUsed(used, reflect.ValueOf(rev))
		case strings.HasPrefix(name, "node"):
			node := fixture[corev1.Node](t, name)
			for _, owner := range []string{"example", "nvidia"} {
				rec, err := record.ReadNode(node, owner)
				check(t, err)
				noteUsed(used, reflect.ValueOf(rec))
			}
		}
	}
	// Only a view has a Redaction, and its fixture is in internal/record. Only a summary has an Origin, and no summary is stored.
	elsewhere := []reflect.Type{reflect.TypeFor[record.Redaction](), reflect.TypeFor[bundle.Origin]()}
	for _, stored := range storedTypes() {
		if stored.Kind() != reflect.Struct || slices.Contains(elsewhere, stored) {
			continue
		}
		for f := range stored.Fields() {
			name := stored.String() + "." + f.Name
			if f.Tag.Get("since") != "" && !used[name] && !slices.Contains(elsewhere, f.Type) {
				t.Errorf("no fixture in testdata/format-2 has %s; add one", name)
			}
		}
	}
}
