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

func TestAFieldOfTheWrongTypeIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		"hostPID: yes":              "hostPID must be true or false, without quotes",
		`priority: "45"`:            "priority must be a whole number that fits int32, without quotes",
		"containers: [{name: 1}]":   "containers.name must be text; put quotes around the number",
		"containers: [{args: run}]": "containers.args cannot be of type string",
	} {
		objects, err := ParseObjects("f", []byte("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {"+spec+"}}"))
		if err == nil {
			_, err = PodSpec(objects[0])
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
}
