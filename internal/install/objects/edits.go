package objects

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// restartedAt is the annotation by which 'kubectl rollout restart' and its like restart pods.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// Addition is what one program has set in an object, beside the bundle's own fields.
// What an admission webhook sets belongs to no program, and so is never one.
type Addition struct {
	// By is the program's name as a field manager.
	By    string
	paths []fieldpath.Path
}

// Fields names what was set.
func (a Addition) Fields() []string {
	fields := make([]string, len(a.paths))
	for i, path := range a.paths {
		fields[i] = fieldName(path)
	}
	return fields
}

// byHand tells a person's edit from that of a program which may be a controller, and would make it again.
func (a Addition) byHand() bool { return strings.HasPrefix(a.By, "kubectl") }

// AddedByHand lists what was added to an object of ours with kubectl.
func AddedByHand(obj metav1.Object) []Addition { return byHand(additions(obj)) }

func byHand(all []Addition) []Addition {
	return slices.DeleteFunc(slices.Clone(all), func(a Addition) bool { return !a.byHand() })
}

func additions(obj metav1.Object) []Addition {
	ours := ourFields(obj).Union(fieldpath.NewSet(
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", restartedAt),
		fieldpath.MakePathOrDie("metadata", "annotations", corev1.LastAppliedConfigAnnotation),
		fieldpath.MakePathOrDie("metadata", "annotations", "deprecated.daemonset.template.generation"),
	))
	var all []Addition
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource != "" && entry.Subresource != "scale" || strings.HasPrefix(entry.Manager, record.ManagedBy) {
			continue
		}
		added := Addition{By: text.Printable(entry.Manager)}
		for path := range fieldsOf(entry).Leaves().Difference(ours).All() {
			// A manager that made a map keeps it when its entries go.
			if name := path[len(path)-1].FieldName; name == nil || *name != "annotations" && *name != "labels" {
				added.paths = append(added.paths, path.Copy())
			}
		}
		if len(added.paths) > 0 {
			all = append(all, added)
		}
	}
	return all
}

// within keeps the fields of the additions for which keep holds.
func within(all []Addition, keep func(fieldpath.Path) bool) []Addition {
	var part []Addition
	for _, a := range all {
		a.paths = slices.DeleteFunc(slices.Clone(a.paths), func(path fieldpath.Path) bool { return !keep(path) })
		if len(a.paths) > 0 {
			part = append(part, a)
		}
	}
	return part
}

// under keeps the part of the additions that is at or below a field.
func under(all []Addition, field ...string) []Addition {
	return within(all, func(path fieldpath.Path) bool {
		return len(path) >= len(field) && slices.EqualFunc(path[:len(field)], field, func(element fieldpath.PathElement, name string) bool {
			return element.FieldName != nil && *element.FieldName == name
		})
	})
}

func ourFields(obj metav1.Object) *fieldpath.Set {
	ours := fieldpath.NewSet()
	for _, entry := range obj.GetManagedFields() {
		if strings.HasPrefix(entry.Manager, record.ManagedBy) {
			ours = ours.Union(fieldsOf(entry))
		}
	}
	return ours
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(strings.NewReader(string(entry.FieldsV1.GetRawBytes()))) // the API server stores none that it cannot read
	}
	return fields
}
