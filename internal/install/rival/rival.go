// Package rival finds the device plugins on a node that serve a bundle's resources and are not the bundle's.
//
// Kubernetes does not say which program serves which resource. So the answer is put together from
// the pods that can reach the kubelet's plugin folder, the sockets that a survey found open, and the
// resources that the node advertises.
package rival

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Reason is that of a node's outcome where there is a rival.
const Reason = "OtherPlugin"

// Evidence is what is known of one node.
type Evidence struct {
	Content *record.Content
	Node    *corev1.Node
	// Pods holds at least the node's pods for which [MayServe] holds, and those that have one of the Sockets.
	Pods []*corev1.Pod
	// Sockets is this run's survey of them. Without one, Remembered stands in.
	Sockets    *protocol.Sockets
	Remembered []record.Neighbour
	// Placed says that the bundle's own plugin is placed on the node, which explains a count.
	Placed bool
}

// Finding is the judgement of one node.
type Finding struct {
	Rivals []Plugin
	// Seen is what to remember until the next survey.
	Seen []record.Neighbour
	// Passing says that the rivals may be gone once the kubelet has reported again.
	Passing bool
}

// serves is what a plugin is taken to serve.
type serves int

const (
	unknown serves = iota
	// nothing is a plugin that runs and has no socket, as one does on a node that lacks its hardware.
	nothing
	another
	// probablyOurs is named after the bundle's vendor.
	probablyOurs
	ours
)

// inquiry is the judging of one node.
type inquiry struct {
	*Evidence
	resources resources
	// spare holds the node's other resources that no plugin is yet known to serve.
	others, spare resources
}

// Judge finds the rivals on a node.
func Judge(e Evidence) Finding {
	q := &inquiry{Evidence: &e, resources: parseResources(e.Content.Resources())}
	if len(q.resources) == 0 {
		return Finding{}
	}
	for name := range e.Node.Status.Capacity {
		if r, ok := parseResource(string(name)); ok && !protocol.MatchesAny(e.Content.Resources(), string(name)) {
			q.others = append(q.others, r)
		}
	}
	q.spare = slices.Clone(q.others)
	plugins := q.gather()
	for i := range plugins {
		plugins[i].serves = q.classify(&plugins[i])
	}
	onlyCount := q.unexplained(plugins)
	q.eliminate(plugins)

	var found Finding
	for _, p := range plugins {
		p.Certain = p.serves == ours
		rival := p.Certain || p.serves == probablyOurs || p.serves == unknown
		if rival {
			found.Rivals = append(found.Rivals, p)
			found.Passing = found.Passing || onlyCount || p.Pod != nil && p.Pod.DeletionTimestamp != nil
		}
		// A pod that is not up has yet to show what it serves.
		if !p.gone && (p.Certain || p.Listens() || !rival && p.Pod != nil && health.IsUp(p.Pod)) {
			hidden := p.Pod == nil || !MayServe(p.Pod)
			found.Seen = append(found.Seen, record.Neighbour{Name: p.Name, Rival: rival, Unsure: rival && !p.Certain, Hidden: hidden})
		}
	}
	if e.Sockets == nil {
		found.Seen = e.Remembered
		if len(found.Rivals) == 0 && onlyCount {
			found.Rivals, found.Passing = []Plugin{{Name: "a program that has no pod"}}, true
		}
	}
	return found
}

// gather lists the plugins that are not the bundle's, by name.
func (q *inquiry) gather() []Plugin {
	var plugins []Plugin
	add := func(p Plugin) {
		if i := slices.IndexFunc(plugins, func(known Plugin) bool { return known.Name == p.Name }); i >= 0 {
			plugins[i].sockets = append(plugins[i].sockets, p.sockets...)
		} else if p.Pod == nil || p.Pod.Labels[record.BundleLabel] != q.Content.Name() {
			plugins = append(plugins, p)
		}
	}
	for _, pod := range q.Pods {
		if MayServe(pod) {
			add(ofPod(pod))
		}
	}
	if q.Sockets == nil {
		for _, known := range q.Remembered {
			if known.Hidden {
				add(Plugin{Name: known.Name})
			}
		}
	} else {
		for _, socket := range q.Sockets.Open {
			p := Plugin{Name: "process " + socket.Program + " on the host"}
			if i := slices.IndexFunc(q.Pods, func(pod *corev1.Pod) bool { return KubeletUID(pod) == socket.Pod }); i >= 0 && socket.Pod != "" {
				p = ofPod(q.Pods[i])
			} else if socket.Pod != "" {
				p = Plugin{Name: "process " + socket.Program + " in pod " + socket.Pod, gone: true}
			}
			p.sockets = []string{socket.Name}
			add(p)
		}
	}
	slices.SortFunc(plugins, func(a, b Plugin) int { return cmp.Compare(a.Name, b.Name) })
	return plugins
}

// classify judges a plugin by itself, from the strongest evidence to the weakest.
func (q *inquiry) classify(p *Plugin) serves {
	listensForOthers := q.claim(func(r resource) bool {
		return slices.ContainsFunc(p.sockets, func(socket string) bool { return !q.resources.nameSocket(socket) && q.resources.hint(socket, r) })
	})
	switch p.Mixed = listensForOthers; {
	case p.gone:
		return unknown
	case slices.ContainsFunc(p.sockets, q.resources.nameSocket), q.replaces(p.Pod):
		return ours
	case p.bundle() != "":
		rec, _ := record.ReadNode(q.Node, p.bundle()) // a damaged record is that bundle's to report
		theirs := parseResources(rec.Resources)
		if slices.ContainsFunc(theirs, q.resources.overlap) {
			return ours
		}
		q.claim(theirs.overlap)
		return another
	case listensForOthers:
		return another
	case p.Listens():
		return unknown
	}
	remembered := slices.IndexFunc(q.Remembered, func(n record.Neighbour) bool { return n.Name == p.Name && q.Sockets == nil })
	if remembered >= 0 && q.Remembered[remembered].Rival {
		if q.Remembered[remembered].Unsure {
			return probablyOurs
		}
		return ours
	}
	words := wordsOf(p.Pod)
	switch {
	case q.claim(func(r resource) bool { return !q.resources.haveVendor(r.vendor) && r.namedIn(words) }),
		q.resources.foreignTo(words), remembered >= 0:
		return another
	case slices.ContainsFunc(q.resources, func(r resource) bool { return r.namedIn(words) }):
		return probablyOurs
	}
	return unknown
}

// replaces reports whether a pod is one that the recipe describes, or that the node has been taken from.
func (q *inquiry) replaces(pod *corev1.Pod) bool {
	if pod == nil || pod.Labels[record.BundleLabel] != "" || !MayServe(pod) {
		return false
	}
	if record.PlacementOf(q.Content.Name(), q.Node.Labels).Expels(record.PodKey(q.Content.Name(), pod)) {
		return true
	}
	for _, workload := range q.Content.Recipe.Workloads {
		for _, rule := range workload.Replaces {
			if describes(&rule, pod) {
				return true
			}
		}
	}
	return false
}

// describes reports whether a pod has all that a rule asks for. A slimmed pod names its containers only in their statuses.
func describes(rule *recipe.Predecessor, pod *corev1.Pod) bool {
	named := func(container corev1.ContainerStatus) bool { return container.Name == rule.Container }
	return (rule.Namespace == "" || rule.Namespace == pod.Namespace) &&
		(rule.Container == "" || slices.ContainsFunc(pod.Status.ContainerStatuses, named)) &&
		labels.SelectorFromSet(rule.PodLabels).Matches(labels.Set(pod.Labels))
}

// claim reports whether one of the node's other resources fits, and takes those that do off the spare ones.
func (q *inquiry) claim(fits func(resource) bool) bool {
	q.spare = slices.DeleteFunc(q.spare, fits)
	return slices.ContainsFunc(q.others, fits)
}

// Cause words what is wrong with a node that has these rivals.
func Cause(rivals []Plugin) string {
	const cause = "another device plugin offers the same devices: "
	names := make([]string, len(rivals))
	for i, p := range rivals {
		names[i] = p.Name
	}
	if slices.ContainsFunc(rivals, func(p Plugin) bool { return !p.Certain }) {
		return cause + "probably " + strings.Join(names, " or ")
	}
	return cause + strings.Join(names, " and ")
}
