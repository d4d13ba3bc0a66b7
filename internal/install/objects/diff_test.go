package objects

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestAReadersDiffOfAMoveLeavesOutTheDefaults(t *testing.T) {
	var old, wanted unstructured.Unstructured
	if err := errors.Join(yaml.Unmarshal([]byte(`
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: old
  managedFields:
    - manager: kubectl-accel/example
      operation: Apply
      fieldsV1:
        f:spec:
          f:updateStrategy: {}
          f:template: {f:spec: {f:hostPID: {}, f:containers: {'k:{"name":"a"}': {.: {}, f:name: {}, f:args: {}}}}}
spec:
  updateStrategy: {type: RollingUpdate}
  template: {spec: {hostPID: true, dnsPolicy: ClusterFirst, containers: [{name: a, args: [one], imagePullPolicy: Always}]}}
`), &old), yaml.Unmarshal([]byte(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: new},
spec: {updateStrategy: {}, template: {spec: {containers: [{name: a, args: [two]}]}}}}`), &wanted)); err != nil {
		t.Fatal(err)
	}
	after, err := Manager{Bundle: "example"}.withDefaultsOf(&old, &wanted)
	if err != nil {
		t.Fatal(err)
	}
	diff, err := (&Change{Before: essence(&old), After: after}).Diff()
	changed := strings.Fields(strings.Join(regexp.MustCompile(`(?m)^[-+] .*`).FindAllString(diff, -1), " "))
	if got := strings.Join(changed, " "); err != nil || got != "- name: old + name: new - - one + - two - hostPID: true" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestADiffShowsThatASecretChangesAndNotHow(t *testing.T) {
	for name, manifest := range map[string]string{
		"data":       `{kind: Secret, metadata: {name: a}, data: {hush-key: TEXT}}`,
		"stringData": `{kind: Secret, metadata: {name: a, annotations: {tool/original: TEXT}}, stringData: {key: TEXT}}`,
		"a copy": `{kind: Secret, immutable: true, data: {key: TEXT}, metadata: {name: a, annotations: {` + record.CopyAnnotation + `: b, ` +
			record.ReplacedAnnotation + `: TEXT, kubectl.kubernetes.io/last-applied-configuration: TEXT}}}`,
		"inside another": `{kind: Template, metadata: {name: a}, spec: {objects: [{kind: Secret, stringData: {key: TEXT}}]}}`,
	} {
		with := func(text string) *unstructured.Unstructured {
			obj := new(unstructured.Unstructured)
			if err := yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "TEXT", text)), &obj.Object); err != nil {
				t.Fatal(err)
			}
			return obj
		}
		relabelled := with("hush-old")
		relabelled.SetLabels(map[string]string{"a": "b"})
		for after, isNew := range map[*unstructured.Unstructured]bool{with("hush-new"): true, relabelled: false} {
			diff, err := (&Change{Before: with("hush-old"), After: after}).Diff()
			if err != nil || diff == "" || strings.Contains(diff, "hush") || strings.Contains(diff, "(hidden, new)") != isNew {
				t.Errorf("%s: %v\n%s", name, err, diff)
			}
		}
	}
}
