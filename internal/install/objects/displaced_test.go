package objects

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAnAdoptionNamesTheSettingsThatGo(t *testing.T) {
	const deployment = "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: "
	for _, c := range []struct{ before, after, want string }{
		{
			deployment + `{tolerations: [{key: site}], containers: [{name: a, command: [sh, -c, --], args: ["umask 027; a --v=2 -qps=9"],
				resources: {requests: {cpu: 2}, limits: {memory: 1Gi}}}]}}}}`,
			deployment + `{containers: [{name: a, args: [-v=2, -qps=1], resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}}]}}}}`,
			"flag qps=9|request cpu=2|toleration site",
		},
		{
			`{apiVersion: v1, kind: ConfigMap, data: {conf: "actions: a, b\n\n- name: gang\n"}}`,
			`{apiVersion: v1, kind: ConfigMap, data: {conf: "actions: a\n  - name: gang"}}`,
			"conf: actions: a, b",
		},
	} {
		change := Change{Action: Adopt, Before: new(unstructured.Unstructured), After: new(unstructured.Unstructured)}
		for text, obj := range map[string]*unstructured.Unstructured{c.before: change.Before, c.after: change.After} {
			if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), obj); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(change.Displaced(), "|"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
