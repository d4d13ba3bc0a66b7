package watch

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The reasons of the Events.
const (
	reasonServed       = "AccelServed"
	reasonNoDevice     = "AccelNoDevice"
	reasonSkipped      = "AccelSkipped"
	reasonFailed       = "AccelFailed"
	reasonHeld         = "AccelHeld"
	reasonTaintRemoved = "AccelTaintRemoved"
)

const (
	// writeWindow is how many of the watcher's own writes are under way at once.
	writeWindow = 32
	// writePatience bounds all those of one look, so that it ends while the API server hangs.
	writePatience = 30 * time.Second
)

// notice is what a node's Event, and the log, tell.
type notice struct {
	node *corev1.Node
	// bundle is empty for a notice about all of them.
	bundle          string
	reason, message string
}

// attend does the work that needs no run, and so no lease. It removes start-up taints and idle lookout pods, and writes Events about the
// nodes that it may not set up.
func (w *Watcher) attend(ctx context.Context, now time.Time) {
	var writes []write
	for _, m := range w.roster.members {
		if m.tainted && !now.Before(m.leftUntil) && m.isVerified() {
			writes = append(writes, func(ctx context.Context) { w.liftTaint(ctx, m) })
		}
		for _, d := range m.duties {
			if d.hasIdleLookout(now) {
				d.dismissed = now
				writes = append(writes, func(ctx context.Context) { w.dismiss(ctx, d) })
			}
		}
		writes = append(writes, w.telling(m.newHolds(w.opts.StartupTaint))...)
	}
	send(ctx, writes)
}

// write is a request of the watcher's own. It logs its failure.
type write func(context.Context)

func send(ctx context.Context, writes []write) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	workqueue.ParallelizeUntil(ctx, writeWindow, len(writes), func(i int) { writes[i](ctx) })
}

// newHolds words what keeps the node from being served, each cause once.
func (m *member) newHolds(taint string) (notices []notice) {
	for _, d := range m.duties {
		// Whoever has set the skip label knows that the node is left alone.
		known := !m.tainted && m.node.Labels[record.SkipLabel] == "true"
		if d.choice.Held != "" && d.choice.Held != d.told && !known && d.isWanting() {
			d.told = d.choice.Held
			notices = append(notices, notice{m.node, d.bundle, reasonHeld, d.choice.Held})
		}
	}
	if m.tainted && !m.told && health.IsReady(m.node) && !slices.ContainsFunc(m.duties, func(d *duty) bool { return !d.choice.Outside }) {
		m.told = true
		notices = append(notices, notice{m.node, "", reasonHeld, fmt.Sprintf(
			"taint %s stays, because no installed bundle is meant for the node; install one that covers it, or remove the taint", taint)})
	}
	return notices
}

// liftTaint takes the start-up taint off the very node that was judged. If that has changed since, the next look judges it again.
func (w *Watcher) liftTaint(ctx context.Context, m *member) {
	err := w.cluster.DropTaint(ctx, m.node, w.opts.StartupTaint)
	switch {
	case err == nil:
		m.tainted = false
		w.gauges.taints.Inc()
		w.tell(ctx, notice{m.node, "", reasonTaintRemoved, "removed taint " + w.opts.StartupTaint})
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		m.leftUntil = time.Now().Add(firstPause)
		w.opts.Log.Warn(err.Error(), "node", m.node.Name)
	}
}

func (w *Watcher) dismiss(ctx context.Context, d *duty) {
	for _, pod := range d.lookouts {
		if err := w.cluster.DeletePod(ctx, pod); err != nil {
			w.opts.Log.Warn(err.Error(), "node", pod.Spec.NodeName)
		}
	}
}

func (w *Watcher) telling(notices []notice) (writes []write) {
	for _, n := range notices {
		writes = append(writes, func(ctx context.Context) { w.tell(ctx, n) })
	}
	return writes
}

// tell logs a notice, and writes it as an Event. client-go's recorder would not do, since it drops Events when a node has had many.
func (w *Watcher) tell(ctx context.Context, n notice) {
	kind, log := corev1.EventTypeNormal, w.opts.Log.Info
	if n.reason == reasonFailed || n.reason == reasonHeld || n.reason == reasonSkipped {
		kind, log = corev1.EventTypeWarning, w.opts.Log.Warn
	}
	if n.bundle != "" {
		n.message = n.bundle + ": " + n.message
	}
	log(n.message, "node", n.node.Name, "reason", n.reason)
	const longestName = 200
	now := metav1.Now()
	_, err := w.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: record.Shorten(n.node.Name, longestName) + "." + rand.String(16)},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.node.Name, UID: n.node.UID},
		Source:         corev1.EventSource{Component: record.ManagedBy},
		Type:           kind, Reason: n.reason, Message: n.message, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		w.opts.Log.Warn("the Event was not written", "node", n.node.Name, "cause", err)
	}
}
