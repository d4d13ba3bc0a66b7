package watch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// largestRun is how many nodes one run takes. They are all surveyed at once.
const largestRun = 250

// roster is how each node stands with each bundle. It sends no request.
type roster struct {
	taint     string
	histories map[string]record.History
	// version is that of the histories.
	version int
	// members are by name.
	members []*member
}

// member is one node.
type member struct {
	node *corev1.Node
	// tainted says that it has the start-up taint. Until leftUntil that is not touched, and told says that it is known to stay.
	tainted, told bool
	leftUntil     time.Time
	// duties has one for each bundle, by name.
	duties []*duty
}

// nodeSource is the part of a [cluster.View] that a roster reads.
type nodeSource interface {
	Nodes() []*corev1.Node
	State(node string) cluster.NodeState
}

func newRoster(taint string) roster { return roster{taint: taint, version: -1} }

// update takes in the nodes and the revisions as they are now.
func (r *roster) update(histories map[string]record.History, version int, view nodeSource, now time.Time) {
	maps.DeleteFunc(histories, func(_ string, h record.History) bool { return h.Latest() == nil || h.Latest().Content.ClusterOnly() })
	revised, before := version != r.version, r.histories
	if revised {
		r.histories, r.version = histories, version
	}
	known, bundles := r.members, slices.Sorted(maps.Keys(r.histories))
	nodes := view.Nodes()
	r.members = make([]*member, len(nodes))
	for i, node := range nodes {
		for len(known) > 0 && known[0].node.Name < node.Name {
			known = known[1:]
		}
		m := new(member)
		if len(known) > 0 && known[0].node.Name == node.Name {
			m = known[0]
		}
		if m.node != node || revised {
			m.see(node, bundles, r.taint)
		}
		pods := view.State(node.Name).Pods
		for _, d := range m.duties {
			d.seeLookouts(pods)
			// Another revision may do better.
			if revised && progressOf(before[d.bundle]) != progressOf(r.histories[d.bundle]) {
				d.forgive()
			}
		}
		r.members[i] = m
	}
	r.choose()
	for d := range r.duties {
		d.noteWait(now)
	}
}

// stage is how far a bundle's latest revision has got.
type stage struct {
	number int
	state  record.RevisionState
}

func progressOf(history record.History) stage {
	if latest := history.Latest(); latest != nil {
		return stage{latest.Number, latest.State}
	}
	return stage{}
}

// choose settles what may be done for each duty that is new or has changed.
func (r *roster) choose() {
	running := map[string]map[int]bool{}
	for bundle := range r.histories {
		running[bundle] = map[int]bool{}
	}
	for d := range r.duties {
		running[d.bundle][d.runs] = true
	}
	for d := range r.duties {
		switch {
		case d.choice != (plan.Choice{}):
		case d.unreadable != nil:
			d.choice.Held = d.unreadable.Error()
		default:
			d.choice = plan.Choose(r.histories[d.bundle], running[d.bundle], d.member.node, &d.rec)
		}
	}
}

func (r *roster) duties(yield func(*duty) bool) {
	for _, m := range r.members {
		for _, d := range m.duties {
			if !yield(d) {
				return
			}
		}
	}
}

// nextRun picks due duties of one revision. A node that has failed or was slow never shares a run with one that has not.
func (r *roster) nextRun(now time.Time) []*duty {
	var sound, suspect []*duty
	for d := range r.duties {
		switch {
		case !d.isDue(now):
		case d.suspect:
			suspect = append(suspect, d)
		default:
			sound = append(sound, d)
		}
	}
	due := sound
	if len(due) == 0 {
		due = suspect
	}
	if len(due) == 0 {
		return nil
	}
	// The longest wait goes first, so that no bundle starves another.
	slices.SortStableFunc(due, func(a, b *duty) int { return a.dueSince.Compare(b.dueSince) })
	first := due[0]
	due = slices.DeleteFunc(due, func(d *duty) bool {
		return d.bundle != first.bundle || d.choice.Revision.Number != first.choice.Revision.Number
	})
	return due[:min(len(due), cmp.Or(first.company, largestRun))]
}

// waiting names the nodes that are due, and are not known to be slow.
func (r *roster) waiting(now time.Time) (names []string) {
	for d := range r.duties {
		if d.isDue(now) && !d.suspect {
			names = append(names, d.member.node.Name)
		}
	}
	return names
}

// withLookouts returns the bundles that have a lookout on some node.
func (r *roster) withLookouts() map[string]bool {
	bundles := map[string]bool{}
	for d := range r.duties {
		if len(d.lookouts) > 0 || d.tries > 0 && plan.AwaitsDriver(&d.rec) {
			bundles[d.bundle] = true
		}
	}
	return bundles
}

// see takes in a change of the node, or of the bundles.
func (m *member) see(node *corev1.Node, bundles []string, taint string) {
	was, known := cmp.Or(m.node, node), m.duties
	m.node, m.duties = node, make([]*duty, len(bundles))
	m.tainted = slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint })
	// A run changes labels only together with its record.
	relabelled := !maps.Equal(was.Labels, node.Labels) && maps.Equal(was.Annotations, node.Annotations)
	for i, bundle := range bundles {
		d := &duty{member: m, bundle: bundle}
		if at := slices.IndexFunc(known, func(d *duty) bool { return d.bundle == bundle }); at >= 0 {
			d = known[at]
		}
		m.duties[i] = d
		d.read()
		switch undecided := d.rec.State == record.Skipped || d.rec.State == record.Unknown; {
		case bootOf(was) != bootOf(node), relabelled && undecided:
			d.returns++
			d.forgive()
		case presenceOf(was) != presenceOf(node):
			d.returns++
		}
	}
}

// boot changes when a node is registered again, rebooted or re-imaged.
type boot struct {
	node        types.UID
	id, machine string
}

func bootOf(node *corev1.Node) boot {
	return boot{node.UID, node.Status.NodeInfo.BootID, node.Status.NodeInfo.MachineID}
}

// presence changes when a node was away, or its software was replaced.
type presence struct {
	ready            bool
	since            int64
	runtime, kubelet string
}

func presenceOf(node *corev1.Node) presence {
	info := &node.Status.NodeInfo
	p := presence{ready: health.IsReady(node), runtime: info.ContainerRuntimeVersion, kubelet: info.KubeletVersion}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			p.since = condition.LastTransitionTime.Unix()
		}
	}
	return p
}

// isVerified reports whether each bundle that is meant for the node has its devices allocatable, or has found none. One at least must be.
func (m *member) isVerified() bool {
	concerned := slices.DeleteFunc(slices.Clone(m.duties), func(d *duty) bool { return d.choice.Outside && d.runs == 0 })
	reachable := health.IsReady(m.node) && m.node.Labels[record.SkipLabel] != "true"
	return reachable && len(concerned) > 0 && !slices.ContainsFunc(concerned, func(d *duty) bool { return !d.isSettled() })
}
