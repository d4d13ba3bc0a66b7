package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// predecessor is another installer's DaemonSet, as it was before we narrowed it.
type predecessor struct {
	saved appsv1.DaemonSet
	rule  *recipe.Predecessor
	name  string
	// label evicts it from a node, and is the [record.PodKey] of its pods.
	label string
	fits  nodeaffinity.RequiredNodeAffinity
	// loose says that it is in the cluster and not yet narrowed.
	loose bool
	// unlisted says that the recipe does not describe it: it was seen to serve the bundle's resources.
	unlisted bool
}

func (p *planner) findPredecessors() {
	p.predecessors = map[string][]predecessor{}
	seen := map[string]bool{}
	add := func(ds *appsv1.DaemonSet, loose bool) {
		workload, rule, unlisted := p.successorOf(ds)
		if rule == nil || seen[adopt.Name(ds)] {
			return
		}
		seen[adopt.Name(ds)] = true
		p.predecessors[workload] = append(p.predecessors[workload], predecessor{
			saved: adopt.Saved(ds), rule: rule, name: adopt.Name(ds), loose: loose, unlisted: unlisted,
			label: record.EvictLabel(p.name, ds.Namespace, ds.Name),
			fits:  nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: ds.Spec.Template.Spec}),
		})
	}
	for i := range p.Predecessors {
		ds := &p.Predecessors[i]
		// One with a switch bears no mark of ours. It is held from when it is saved until a rollback to revision 0 removes our own.
		switched := adopt.HasSwitch(ds) && len(p.DaemonSets) > 0 && HasDaemonSet(p.Saved, ds)
		if !adopt.IsNarrowed(p.name, ds) && !switched {
			add(ds, true)
		}
	}
	for i := range p.Saved {
		add(&p.Saved[i], false)
	}
}

// HasDaemonSet reports whether one of sets has the namespace and the name of ds.
func HasDaemonSet(sets []appsv1.DaemonSet, ds *appsv1.DaemonSet) bool {
	return slices.ContainsFunc(sets, func(other appsv1.DaemonSet) bool { return adopt.Name(&other) == adopt.Name(ds) })
}

// successorOf returns the workload that does a DaemonSet's job, and the rule for taking over. The rule is nil if none does.
func (p *planner) successorOf(ds *appsv1.DaemonSet) (workload string, rule *recipe.Predecessor, unlisted bool) {
	for i := range p.recipe.Workloads {
		if rule := adopt.Rule(&p.recipe.Workloads[i], ds); rule != nil {
			return p.recipe.Workloads[i].Name, rule, false
		}
	}
	i := slices.IndexFunc(p.recipe.Workloads, func(w recipe.Workload) bool { return p.renderer.ServesDevices(w.Name) })
	if i < 0 || !podspec.IsDevicePlugin(&ds.Spec.Template.Spec) {
		return "", nil, false
	}
	return p.recipe.Workloads[i].Name, adopt.Unlisted(&p.recipe.Workloads[i]), true
}

// predecessorsToHold returns the loose predecessors of the workloads that some node takes.
func (p *planner) predecessorsToHold() ([]appsv1.DaemonSet, error) {
	var hold []appsv1.DaemonSet
	var names []string
	for _, workload := range p.recipe.Workloads {
		for _, old := range p.predecessors[workload.Name] {
			if old.loose && p.taken[workload.Name] {
				hold = append(hold, old.saved)
				names = append(names, old.name)
			}
		}
	}
	if len(hold) > 0 && !p.Adopt {
		return nil, fmt.Errorf("another installer already runs what %s would install, so nothing was changed:\n  DaemonSet %s\n"+
			"Run again with --adopt to move the nodes over; 'kubectl accel rollback %[1]s 0' moves them back",
			p.name, strings.Join(names, "\n  DaemonSet "))
	}
	return hold, nil
}

func (d *draft) runs(bundle, podKey string) bool {
	return slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool { return record.PodKey(bundle, pod) == podKey })
}

func (p *planner) served(d *draft, old *predecessor) bool {
	return d.runs(p.name, old.label) || slices.Contains(d.rec.AdoptedFrom, old.name)
}

// carry works out what the node keeps from the predecessors that served it. Their flags may change its values.
func (p *planner) carry(d *draft) {
	d.carried = map[string]render.Carried{}
	for _, workload := range p.recipe.Workloads {
		for _, old := range p.predecessors[workload.Name] {
			if !p.served(d, &old) || !workload.When.Holds(d.vars) {
				continue
			}
			carried, err := adopt.Carry(&old.saved, old.rule, d.vars, p.Revision.Settings.ValuesOf(d.pool))
			if err != nil {
				p.cannotAdopt(d, &old, err)
			}
			d.carried[workload.Name] = carried
		}
	}
}

// checkVolumes makes sure that a node that is about to leave a predecessor loses no mount.
func (p *planner) checkVolumes(d *draft, workload *recipe.Workload, successors []*render.DaemonSet) {
	for _, old := range p.predecessors[workload.Name] {
		if d.runs(p.name, old.label) {
			if err := adopt.CheckVolumes(&old.saved, old.rule, successors); err != nil {
				p.cannotAdopt(d, &old, err)
			}
		}
	}
}

func (p *planner) cannotAdopt(d *draft, old *predecessor, why error) {
	p.stop(d.Node.Name, fmt.Sprintf("the settings of DaemonSet %s cannot be carried over: %v.\n  %s",
		old.name, why, strings.ReplaceAll(p.withoutCarrying(old), "\n", "\n  ")))
}

// withoutCarrying words how to start afresh, without a predecessor.
func (p *planner) withoutCarrying(old *predecessor) string {
	live := &old.saved
	if i := slices.IndexFunc(p.Predecessors, func(ds appsv1.DaemonSet) bool { return adopt.Name(&ds) == old.name }); i >= 0 {
		live = &p.Predecessors[i]
	}
	return adopt.Removal(p.recipe, live)
}

// evict keeps the predecessors off a node: one that we serve, one that has no
// use for them, and one that our labels would newly draw them to.
func (p *planner) evict(d *draft) {
	if !d.assessed {
		return
	}
	for _, workload := range p.recipe.Workloads {
		for _, old := range p.predecessors[workload.Name] {
			if old.loose && !p.taken[workload.Name] {
				continue
			}
			running := d.runs(p.name, old.label)
			if adopt.HasSwitch(&old.saved) && !d.takeSwitch(&old, running, d.takes[workload.Name]) {
				continue
			}
			selected, _ := old.fits.Match(d.labelled()) // The API server has validated the selector.
			// On a node with no card of ours, a plugin that the recipe does not know may serve other cards.
			useless := d.rec.State == record.NoDevice && p.taken[workload.Name] && !old.unlisted
			switch {
			case running && (d.takes[workload.Name] || useless):
				if old.loose {
					// Someone put the predecessor back, and it may have registered after our plugin.
					// Its removal is planned as a move, so that the node is verified afterwards.
					delete(d.from, old.label)
				}
				d.to[old.label] = record.Evicted
				if !slices.Contains(d.rec.AdoptedFrom, old.name) {
					d.rec.AdoptedFrom = append(slices.Clone(d.rec.AdoptedFrom), old.name)
				}
			case d.takes[workload.Name] && p.served(d, &old):
				d.to[old.label] = record.Evicted
			case !p.served(d, &old) && (selected || d.takes[workload.Name]) && d.from[old.label] == "":
				// No pod has to stop, so the evict label is written with the labels that would draw the predecessor here.
				d.labels[old.label] = new(record.Evicted)
				d.from[old.label], d.to[old.label] = record.Evicted, record.Evicted
			}
		}
	}
}

// takeSwitch has a predecessor's switch follow its evict label, and reports whether the node is to have that label.
func (d *draft) takeSwitch(old *predecessor, running, taken bool) bool {
	sw := adopt.SwitchOf(&old.saved)
	isOff := d.Node.Labels[sw.Label] == record.SwitchOff
	// A switch that someone else turned off is not ours to turn on again.
	if !taken || isOff && !running && d.from[old.label] == "" {
		return false
	}
	switches := record.Switches{old.label: sw}
	maps.Copy(switches, d.rec.Switches)
	d.rec.Switches = switches
	if !isOff {
		delete(d.from, old.label) // If someone turned it on again, both labels are written anew.
	}
	d.note(fmt.Sprintf("label %s=%s keeps DaemonSet %s off the node", sw.Label, record.SwitchOff, old.name))
	return true
}
