package objects

import (
	"context"
	"fmt"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// DiffFrom shows how the object of a change differs from another one, which need not exist.
func (m Manager) DiffFrom(ctx context.Context, other record.ObjectRef, change Change) (string, error) {
	change.Before = nil
	if other.Kind != "" {
		live, err := m.Cluster.Get(ctx, other)
		if err != nil {
			return "", err
		}
		if live != nil {
			change.Before = essence(live)
		}
		if live != nil && m.ReadOnly != nil && isApplied(live) {
			if change.After, err = m.withDefaultsOf(live, change.After); err != nil {
				return "", fmt.Errorf("comparing %s: %w", change.Ref, err)
			}
		}
	}
	return change.Diff()
}

// Diff shows a change as a unified diff.
func (change *Change) Diff() (string, error) {
	before := change.Before
	diff := difflib.UnifiedDiff{FromFile: "/dev/null", ToFile: change.Ref.String(), Context: 3}
	var err error
	if before != nil {
		diff.FromFile = record.RefTo(before).String()
		if diff.A, err = lines(before, "(hidden)"); err != nil {
			return "", err
		}
	}
	mask := "(hidden, new)"
	if before != nil && secretsIn(before).Equal(secretsIn(change.After)) {
		mask = "(hidden)"
	}
	if diff.B, err = lines(change.After, mask); err != nil {
		return "", err
	}
	return difflib.GetUnifiedDiffString(diff)
}

// secretsIn returns the data of the Secrets in an object, in no order.
func secretsIn(obj *unstructured.Unstructured) sets.Set[string] {
	found := sets.New[string]()
	record.EachSecret(obj.Object, func(secret map[string]any) { found.Insert(fmt.Sprint(secret["data"], secret["stringData"])) })
	return found
}

// lines prints an object. Whatever could hold a Secret's data is replaced by mask.
func lines(obj *unstructured.Unstructured, mask string) ([]string, error) {
	obj = obj.DeepCopy()
	for _, copied := range []string{record.ReplacedAnnotation, "kubectl.kubernetes.io/last-applied-configuration"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", copied)
	}
	record.EachSecret(obj.Object, func(fields map[string]any) {
		secret := unstructured.Unstructured{Object: fields}
		// Many tools keep a copy of what they applied in an annotation.
		annotations := secret.GetAnnotations()
		for key := range annotations {
			if !strings.HasPrefix(key, record.Prefix) {
				annotations[key] = "(hidden)"
			}
		}
		secret.SetAnnotations(annotations)
		if fields["data"] != nil || fields["stringData"] != nil {
			delete(fields, "stringData")
			fields["data"] = mask
		}
	})
	text, err := yaml.Marshal(obj.Object)
	all := difflib.SplitLines(string(text))
	return all[:len(all)-1], err
}
