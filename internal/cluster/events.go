package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Warnings returns the warning events about an object, oldest first. There are none if they cannot be read.
func (c *Cluster) Warnings(ctx context.Context, namespace, name string) []health.Warning {
	selector := fields.Set{"involvedObject.name": name, "type": corev1.EventTypeWarning}.String()
	events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil
	}
	return warningsOf(events.Items)
}

// warningsOf returns the events as warnings, oldest first.
func warningsOf(events []corev1.Event) (warnings []health.Warning) {
	for i := range events {
		event := &events[i]
		// The scheduler writes events of the newer API, which keep their times elsewhere.
		last := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
		if event.Series != nil {
			last = event.Series.LastObservedTime.Time
		}
		warnings = append(warnings, health.Warning{Reason: text.Printable(event.Reason), Message: text.Printable(event.Message), Time: last})
	}
	slices.SortStableFunc(warnings, func(a, b health.Warning) int { return a.Time.Compare(b.Time) })
	return warnings
}

// LastWarning returns the newest warning about an object that names a cause, or "" if there is none to be had.
func (c *Cluster) LastWarning(ctx context.Context, namespace, name string) string {
	return health.Telling(c.Warnings(ctx, namespace, name))
}

// refusalList is the latest answer to which pods of a namespace the controllers could not create.
type refusalList struct {
	asked time.Time
	// events holds them by the name of the pods' owner.
	events map[string][]corev1.Event
}

// Refusals is [Cluster.Warnings] for the pods that a controller could not create. It may be up to two seconds behind.
//
// When the controllers of a large cluster are slow, thousands of nodes ask this. The API server reads all events
// of the namespace for each request, so the callers share one.
func (c *Cluster) Refusals(ctx context.Context, namespace, name string) []health.Warning {
	oldest := time.Now().Add(-2 * time.Second)
	if c.refusalsTurn.Acquire(ctx, 1) != nil {
		return nil
	}
	defer c.refusalsTurn.Release(1)
	if c.refusals[namespace].asked.Before(oldest) {
		asked, selector := time.Now(), fields.Set{"reason": "FailedCreate", "type": corev1.EventTypeWarning}.String()
		events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return nil
		}
		list := refusalList{asked, map[string][]corev1.Event{}}
		for _, event := range events.Items {
			list.events[event.InvolvedObject.Name] = append(list.events[event.InvolvedObject.Name], event)
		}
		c.refusals[namespace] = list
	}
	return warningsOf(c.refusals[namespace].events[name])
}

// Controllers is how an [Absence] reaches the controller that should make a pod. A [Cluster] is one.
type Controllers interface {
	Warnings(ctx context.Context, namespace, name string) []health.Warning
	Refusals(ctx context.Context, namespace, name string) []health.Warning
	Patch(ctx context.Context, ref record.ObjectRef, patch []byte, dryRun bool) error
}

const (
	// firstLook is how long a pod may be absent before the events of its owner are read. The time doubles.
	firstLook = 10 * time.Second
	// wakeAnnotation is put on an owner, and taken off again, to end the back-off of its controller.
	wakeAnnotation = record.Prefix + "wake"
)

// Absence follows the wait for a pod that its DaemonSet or Job has not made. Admission may refuse the controller's pod although it
// accepted the owner, and the same pod in the user's dry run. Only the owner's events show that.
type Absence struct {
	Owner record.ObjectRef
	// Account is the pod's service account.
	Account string

	since time.Time
	looks int
	woken bool
}

// Check returns an error once the cluster has refused the pod during this wait. Call it whenever the pod is seen to be absent.
//
// An earlier refusal may have been cured, while the controller backs off for up to 16 minutes. So it is made to try again.
func (a *Absence) Check(ctx context.Context, c Controllers) error {
	a.since = cmp.Or(a.since, time.Now())
	if time.Since(a.since) < firstLook<<a.looks {
		return nil
	}
	a.looks++
	refusal, found := health.LastRefusal(c.Refusals(ctx, a.Owner.Namespace, a.Owner.Name))
	const rounding = 2 * time.Second // An event's time has only whole seconds.
	if found && refusal.Time.After(a.since.Add(-rounding)) {
		return a.refused(refusal)
	}
	if found && !a.woken {
		a.woken = true
		for _, value := range []string{`"true"`, "null"} {
			// If this fails, the wait runs out, and Explain names the old refusal.
			_ = c.Patch(ctx, a.Owner, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, wakeAnnotation, value), false)
		}
	}
	return nil
}

// Explain says why the pod has not come by the end of the wait. It takes any refusal for
// the cause, since the clocks may differ, and a controller reports one fault only so often.
func (a *Absence) Explain(ctx context.Context, c Controllers, waited time.Duration) error {
	if refusal, found := health.LastRefusal(c.Warnings(ctx, a.Owner.Namespace, a.Owner.Name)); found {
		return a.refused(refusal)
	}
	return health.Failf(health.ReasonTimeout, "after %s, %s %s/%s has not created a pod for the node; "+
		"check that kube-controller-manager runs",
		waited, a.Owner.Kind, a.Owner.Namespace, a.Owner.Name)
}

func (a *Absence) refused(refusal health.Warning) error {
	return health.RefusedAccount(a.Owner.Namespace, cmp.Or(a.Account, "default"), refusal.Message)
}
