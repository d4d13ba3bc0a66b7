package render

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistypedPatchesAndObjectsAreRefused(t *testing.T) {
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: “b”\n"
	_, inObject := ParseObjects("f", []byte(object))
	_, inPatch := ParsePatches("f", []byte(object))
	_, inText := ParsePatches("f", []byte("target: {kind: ConfigMap}\npatch: |\n  data:\n    a: “b”\n"))
	for i, c := range []struct {
		err   error
		place string
	}{{inObject, "f:5"}, {inPatch, "f:5"}, {inText, "f:1: patch:2"}} {
		if !strings.HasPrefix(fmt.Sprint(c.err), c.place+": “b” has curly quotes") {
			t.Errorf("case %d: got %v", i, c.err)
		}
	}
}
