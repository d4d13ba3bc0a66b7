package adopt

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// switchMark names a DaemonSet's switch. It is only on our own copies, since a rollback to revision 0 has no recipe to ask.
const switchMark = record.Prefix + "switch"

// MarkSwitch notes on our copy of a DaemonSet the switch that the recipe knows for it, if its node selector has that label.
func MarkSwitch(r *recipe.Recipe, ds *appsv1.DaemonSet) {
	delete(ds.Annotations, switchMark)
	for i := range r.Workloads {
		if rule := Rule(&r.Workloads[i], ds); rule != nil && ds.Spec.Template.Spec.NodeSelector[rule.Switch] != "" {
			metav1.SetMetaDataAnnotation(&ds.ObjectMeta, switchMark, rule.Switch)
		}
	}
}

// HasSwitch reports whether nodes leave a marked DaemonSet by a label of its owner's. Nothing edits such a DaemonSet,
// so its owner has nothing to undo, and need not let go of it.
func HasSwitch(ds *appsv1.DaemonSet) bool { return ds.Annotations[switchMark] != "" }

// SwitchOf returns the switch of a DaemonSet that has one.
func SwitchOf(ds *appsv1.DaemonSet) record.Switch {
	label := ds.Annotations[switchMark]
	return record.Switch{Label: label, On: ds.Spec.Template.Spec.NodeSelector[label]}
}
