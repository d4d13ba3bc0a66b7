package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Restart is a change to a node's container runtime. It is made before all else, and the node is then planned afresh.
type Restart struct {
	// Undo names the runtime steps to take back, and Apply those to make afterwards.
	Undo, Apply []string
	// Task makes those of Apply, after the other steps that they may build on.
	Task protocol.Task
	// Kind is equal for nodes with the same system and runtime, so that one can be the canary for the others.
	Kind string
	// Actions words the change.
	Actions []string
}

// consentNote begins the note on a node whose change the run does not allow.
const consentNote = "you must give --allow-runtime-restart to "

// AsksForConsent reports whether a node's note says that its runtime waits for the user's consent.
func AsksForConsent(note string) bool { return strings.HasPrefix(note, consentNote) }

// IsControlPlane reports whether a node is labelled as part of the control plane.
func IsControlPlane(node *corev1.Node) bool {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	return controlPlane || master
}

// needsConsent reports whether a runtime step needs more than new files. With no survey of the step, it may.
func (d *draft) needsConsent(step string) bool {
	result, surveyed := d.rec.StepResult(step)
	return !surveyed || result.Runtime != nil && result.Runtime.Work.NeedsConsent()
}

// applies reports whether a host step is for the node.
func (d *draft) applies(step recipe.HostStep) bool {
	return step.When.Holds(d.vars) && !slices.ContainsFunc(step.Skip, func(skip recipe.Skip) bool { return skip.When.Holds(d.vars) })
}

// cure reports whether a step that cures a check is for the node, and whether this run will make it.
func (p *planner) cure(d *draft, check *recipe.Check) (exists, coming bool) {
	for _, step := range p.recipe.Host {
		if slices.Contains(check.CuredBy, step.Name) && d.applies(step) {
			exists, coming = true, coming || p.AllowRestart && d.needsConsent(step.Name)
		}
	}
	return exists, coming
}

// planRestart finds what the node's runtime needs, and plans that if the run allows it. Otherwise the record tells of it.
func (p *planner) planRestart(d *draft) error {
	// A node's facts do not rule a step out, since the step itself may have changed them.
	r := Undoing(d.Node, slices.DeleteFunc(slices.Clone(d.rec.RuntimeSteps), func(name string) bool {
		return slices.ContainsFunc(p.recipe.Host, func(step recipe.HostStep) bool {
			return step.Name == name && step.Runtime != nil && mightHold(step.When, d.vars, p.recipe)
		})
	}))
	var steps []recipe.HostStep
	for _, step := range p.recipe.Host {
		switch {
		case !d.wantsSteps || !d.applies(step):
		case step.Runtime == nil && !p.LeaveHosts:
			steps = append(steps, step)
		case step.Runtime != nil && d.needsConsent(step.Name):
			steps = append(steps, step)
			r.Apply, r.Actions = append(r.Apply, step.Name), append(r.Actions, d.applyAction(step.Name))
		case step.Runtime != nil && !d.settles:
			// The node is skipped, and the edit to make by hand is the way on.
			if result, _ := d.rec.StepResult(step.Name); result.Runtime != nil && result.Runtime.Manual != "" {
				d.note(step.Name + ": " + result.Runtime.Manual)
			}
		}
	}
	d.rec.Restarts = slices.Concat(r.Undo, r.Apply)
	switch {
	case len(r.Actions) == 0:
		return nil
	case !p.AllowRestart:
		d.note(consentNote + strings.Join(r.Actions, ", and to "))
		return nil
	}
	d.restart = r
	if len(r.Apply) == 0 {
		return nil
	}
	r.Task = NewTask(p.recipe, protocol.Apply)
	last := slices.IndexFunc(steps, func(step recipe.HostStep) bool { return step.Name == r.Apply[len(r.Apply)-1] })
	for _, step := range steps[:last+1] {
		resolved, err := p.resolve(d, step)
		if err != nil {
			return err
		}
		r.Task.Steps = append(r.Task.Steps, resolved)
	}
	return nil
}

// Undoing returns the change that takes runtime steps off a node.
func Undoing(node *corev1.Node, steps []string) *Restart {
	info := &node.Status.NodeInfo
	r := &Restart{Undo: steps, Kind: fmt.Sprintln(info.Architecture, info.OSImage, info.ContainerRuntimeVersion)}
	for _, step := range steps {
		r.Actions = append(r.Actions, "remove host step "+step+" from the container runtime")
	}
	return r
}

// applyAction words what a runtime step will do to the node.
func (d *draft) applyAction(step string) string {
	var work protocol.RuntimeWork
	if result, _ := d.rec.StepResult(step); result.Runtime != nil {
		work = result.Runtime.Work
	}
	switch work {
	case protocol.WorkPrograms:
		return "replace the runtime programs of host step " + step
	case protocol.WorkEdit:
		return "edit the container runtime's settings for host step " + step
	case protocol.WorkReload:
		return "edit and reload Docker for host step " + step
	case protocol.WorkRestart:
		return "edit and restart containerd for host step " + step
	default:
		return "edit and restart the container runtime, if the survey finds that host step " + step + " needs it"
	}
}
