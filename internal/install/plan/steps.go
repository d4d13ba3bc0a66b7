package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/hoststep"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// NewTask returns a task with the recipe's cards and probes, and no host steps.
func NewTask(r *recipe.Recipe, action protocol.Action) protocol.Task {
	return protocol.Task{Action: action, Bundle: r.Name, Probes: r.Probes, Cards: CardFilters(r.Devices)}
}

// SurveyTask is what the agent is asked on every node. It checks each host
// step that might apply, since which ones do depends on what it finds.
func SurveyTask(content *record.Content, values recipe.Vars) (protocol.Task, error) {
	r := &content.Recipe
	task := NewTask(r, protocol.Survey)
	for _, step := range r.Host {
		if !mightHold(step.When, values, r) {
			continue
		}
		resolved, err := hoststep.Resolve(step, values, &content.Lock)
		if err != nil {
			return task, err
		}
		task.Steps = append(task.Steps, resolved)
	}
	return task, nil
}

// CardFilters tells the agent which PCI functions might be one of the devices.
func CardFilters(devices []recipe.Device) []protocol.CardFilter {
	filters := make([]protocol.CardFilter, len(devices))
	for i, device := range devices {
		filters[i] = protocol.CardFilter{
			Vendor: device.PCI.Vendor, Devices: device.PCI.Device, Classes: device.PCI.Class, Physical: device.PCI.Physical,
		}
	}
	return filters
}

// mightHold judges a condition by the values that are the same on every node.
func mightHold(condition recipe.Condition, values recipe.Vars, r *recipe.Recipe) bool {
	var carried []string
	for _, workload := range r.Workloads {
		for _, predecessor := range workload.Replaces {
			for _, rule := range predecessor.Flags {
				carried = append(carried, rule.Value)
			}
		}
	}
	known := make(recipe.Condition, len(condition))
	for i, clause := range condition {
		known[i] = maps.Clone(clause)
		maps.DeleteFunc(known[i], func(name string, _ recipe.Match) bool {
			return strings.Contains(name, ".") || slices.Contains(carried, name)
		})
	}
	return known.Holds(values)
}

// hostSteps picks the node's steps, and notes which of them need work.
func (p *planner) hostSteps(d *draft) error {
	var applying []recipe.HostStep
	for _, step := range p.recipe.Host {
		if !step.When.Holds(d.vars) {
			continue
		}
		skipped, err := d.skips(step.Name, step.Skip)
		if err != nil {
			return err
		}
		if skipped {
			continue
		}
		if step.Runtime != nil && d.needsConsent(step.Name) {
			continue
		}
		applying = append(applying, step)
		i := slices.IndexFunc(d.rec.Steps, func(result protocol.StepResult) bool { return result.Name == step.Name })
		switch {
		case i >= 0 && d.rec.Steps[i].State == protocol.StepOK:
		case i >= 0 && d.rec.Steps[i].State == protocol.StepKept:
			d.note(StepNote(d.rec.Steps[i]))
		default:
			d.rec.Drift = append(d.rec.Drift, step.Name)
		}
	}
	if len(d.rec.Drift) == 0 || p.LeaveHosts {
		return nil
	}
	for _, step := range applying {
		resolved, err := p.resolve(d, step)
		if err != nil {
			return err
		}
		d.steps = append(d.steps, resolved)
	}
	return nil
}

// resolve fills in a host step as the survey does: with the values of the node's pool, and not those that an adoption carried over.
// With any others, the next survey would find that the step needs work again.
func (p *planner) resolve(d *draft, step recipe.HostStep) (protocol.HostStep, error) {
	return hoststep.Resolve(step, p.pools.Values(d.pool), &p.Revision.Content.Lock)
}

// StepNote words a step's result for the user.
func StepNote(result protocol.StepResult) string { return result.Name + ": " + result.Message }

// Settled returns a step's result as a record keeps it: as the next survey will find it.
func Settled(result protocol.StepResult) protocol.StepResult {
	if result.State == protocol.StepOK || result.State == protocol.StepChanged {
		return protocol.StepResult{Name: result.Name, State: protocol.StepOK}
	}
	return result
}
