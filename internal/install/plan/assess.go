package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// draft is a node's plan in the making. It starts out as "leave the node as it is".
type draft struct {
	*Snapshot
	// rec is the record as it will be once the node has arrived.
	rec  record.Node
	vars recipe.Vars
	// pool names the node's pool.
	pool string
	// labels is the change to the node's labels.
	labels   map[string]*string
	from, to record.Placement
	steps    []protocol.HostStep
	restart  *Restart
	sets     []*render.DaemonSet
	// takes holds the workloads that the node is to run.
	takes   map[string]bool
	carried map[string]render.Carried
	// assessed says that there were facts to judge the node by.
	assessed bool
	// wantsSteps says that the host steps are for the node: it is to be served, or is skipped only for want of one of them.
	wantsSteps bool
	// settles says that the plan decides what the node runs, so that it will be at the revision. Otherwise it is left as it is.
	settles bool
}

func (p *planner) newDraft(s *Snapshot) *draft {
	d := &draft{
		Snapshot: s, rec: s.Record, labels: map[string]*string{}, takes: map[string]bool{},
		from: record.PlacementOf(p.name, s.Node.Labels),
	}
	d.to = maps.Clone(d.from)
	d.rec.Outcome = record.Outcome{}
	if s.Listed {
		d.rec.Inventory, d.rec.Roles = p.Revision.Settings.Scope.Inventory, s.Roles
	}
	return d
}

func (d *draft) end(state record.State, reason, message string) {
	d.rec.State, d.rec.Reason, d.rec.Message = state, reason, message
}

func (d *draft) note(note string) { d.rec.Notes = append(d.rec.Notes, note) }

// clear plans for none of our pods to run on the node.
func (d *draft) clear() {
	maps.DeleteFunc(d.to, func(key, _ string) bool { return !record.IsEvictLabel(key) })
	d.rec.Resources, d.settles = nil, true
}

// skips reports whether one of the skips holds, and notes why.
func (d *draft) skips(what string, skips []recipe.Skip) (bool, error) {
	for _, skip := range skips {
		if skip.When.Holds(d.vars) {
			message, err := d.vars.Expand(skip.Message)
			why := " skipped: " + message
			if i := slices.IndexFunc(d.rec.Notes, func(note string) bool { return strings.HasSuffix(note, why) }); i >= 0 {
				d.rec.Notes[i] = strings.TrimSuffix(d.rec.Notes[i], why) + ", " + what + why
			} else {
				d.note(what + why)
			}
			return true, err
		}
	}
	return false, nil
}

// ReasonSkipLabel is the reason of a node that has [record.SkipLabel].
const ReasonSkipLabel = "SkipLabel"

// Unsurveyable says why the agent cannot, or must not, run on a node. It returns the zero outcome if it can.
func Unsurveyable(s *Snapshot, content *record.Content) record.Outcome {
	platform := record.Platform(s.Node)
	switch {
	case s.Node.Labels[record.SkipLabel] == "true":
		return record.Outcome{
			State: record.Skipped, Reason: ReasonSkipLabel,
			Message: "it is labelled " + record.SkipLabel + "=true; remove the label and install again to serve it",
		}
	case !health.IsReady(s.Node) && s.Record.Facts != nil && len(s.Record.Cards) == 0:
		return record.Outcome{
			State: record.Skipped, Reason: health.ReasonNodeNotReady, Message: "the node is not ready; it had no card when last surveyed",
		}
	case !health.IsReady(s.Node):
		return record.Outcome{
			State: record.Unknown, Reason: health.ReasonNodeNotReady,
			Message: "the node is not ready, and was left as it is; " + health.GoOnWithout(s.Node.Name),
		}
	case !slices.ContainsFunc(content.Lock.Images, func(image bundle.Image) bool {
		return image.Name == bundle.AgentImage &&
			slices.ContainsFunc(image.Platforms, func(p bundle.ImagePlatform) bool { return p.Platform == platform })
	}):
		return record.Outcome{State: record.Skipped, Reason: "UnsupportedPlatform", Message: "nothing in the bundle runs on " + platform}
	}
	return record.Outcome{}
}

// Outdated reports whether a node's system has changed since its facts were recorded, and it can be surveyed again.
func Outdated(s *Snapshot, content *record.Content) bool {
	return s.Record.HostChanged(s.Node) && Unsurveyable(s, content).State == ""
}

// assess decides what the node should end up with.
func (p *planner) assess(d *draft) error {
	if !p.learnFacts(d) {
		return nil
	}
	found := Match(p.recipe.Devices, d.rec.Facts.Cards)
	served := slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool { return record.PodKey(p.name, pod) != "" })
	advertised := record.Total(d.Node.Status.Allocatable, slices.Concat(d.Record.Resources, p.Revision.Content.Resources()))
	if len(found) == 0 && served && advertised > 0 {
		d.end(record.Unknown, "Contradiction",
			"the survey found no card, yet the node advertises devices, so it was left as it is; check the cards")
		return nil
	}
	d.vars = nodeVars(p.pools.Values(d.pool), d.Node, &d.rec, found)
	d.rec.SmokeScheduler, d.rec.Values = "", nil
	d.rec.Cards, d.rec.Report, d.rec.Drift, d.rec.Units, d.rec.NoSmoke = nil, nil, nil, 0, ""
	if err := p.serve(d, found); err != nil {
		return err
	}
	return p.planRestart(d)
}

// serve decides what a node with these cards is to run.
func (p *planner) serve(d *draft, found []Found) error {
	if len(found) == 0 {
		d.end(record.NoDevice, "", "")
		d.clear()
		return p.label(d, nil)
	}

	p.carry(d)
	if err := p.describe(d, found); err != nil {
		return err
	}
	if err := p.label(d, found); err != nil {
		return err
	}
	if err := p.check(d); err != nil || d.rec.State == record.Skipped {
		return err
	}
	if err := p.placeWorkloads(d, found); err != nil || !d.settles {
		return err
	}
	d.rec.State, d.wantsSteps = cmp.Or(d.rec.State, record.Ready), true
	return p.hostSteps(d)
}

// learnFacts puts the survey into the record, and reports whether there are facts to plan with.
func (p *planner) learnFacts(d *draft) bool {
	switch outcome := Unsurveyable(d.Snapshot, &p.Revision.Content); {
	case outcome.State != "":
		d.rec.Outcome = outcome
		if outcome.Reason == ReasonSkipLabel {
			d.clear()
		}
	case !p.joinPool(d):
	case d.Survey != nil && d.Survey.Summary == nil:
		d.end(record.Unknown, d.Survey.Reason, d.Survey.Message)
		d.rec.Step = record.StepSurvey
	case d.Survey != nil:
		d.rec.Facts, d.rec.SurveyedAt, d.rec.Steps = d.Survey.Summary.Facts, p.Now, nil
		d.rec.Host = record.HostOf(d.Node)
		d.rec.RuntimeSteps = slices.Sorted(slices.Values(d.Survey.Summary.RuntimeSteps))
		for _, result := range d.Survey.Summary.Steps {
			d.rec.Steps = append(d.rec.Steps, Settled(result))
		}
		return true
	case d.rec.Facts == nil:
		d.end(record.Unknown, "NoFacts", "no survey is recorded; run 'kubectl accel discover' with the bundle first")
	default:
		return true
	}
	return false
}

// describe records what the recipe makes of the node's cards.
func (p *planner) describe(d *draft, found []Found) error {
	// Devices that share an expression count a whole node's units, so it is added once.
	counted := map[string]bool{}
	for _, f := range found {
		d.rec.Cards = append(d.rec.Cards, record.Card{Name: f.Device.Name, Count: f.Count()})
		text, err := d.vars.Expand(f.Device.Units)
		if err != nil {
			return err
		}
		units, unknown := strconv.ParseInt(text, 10, 32)
		if text, err = d.vars.Expand(f.Device.Replicas); err != nil {
			return err
		}
		replicas, _ := strconv.ParseInt(text, 10, 32) // What is no number counts as 1.
		switch {
		case len(f.Device.Resource) == 0:
		case unknown != nil:
			d.rec.Units += int64(f.Count()) * max(replicas, 1)
		case !counted[f.Device.Units]:
			d.rec.Units += units * max(replicas, 1)
			counted[f.Device.Units] = true
		}
	}
	for name, template := range p.recipe.Report {
		value, err := d.vars.Expand(template)
		if err != nil {
			return err
		}
		if value != "" {
			if d.rec.Report == nil {
				d.rec.Report = map[string]string{}
			}
			d.rec.Report[name] = value
		}
	}
	d.rec.Values = p.cautioned(d.vars)
	if i := slices.IndexFunc(p.recipe.Smoke, func(rule recipe.SmokeRule) bool { return rule.When.Holds(d.vars) }); i >= 0 {
		d.rec.SmokeScheduler = p.recipe.Smoke[i].SchedulerName
	}
	var err error
	if i := slices.IndexFunc(p.recipe.SkipSmoke, func(skip recipe.Skip) bool { return skip.When.Holds(d.vars) }); i >= 0 {
		d.rec.NoSmoke, err = d.vars.Expand(p.recipe.SkipSmoke[i].Message)
	}
	return err
}

func (p *planner) check(d *draft) error {
	for _, check := range p.recipe.Checks {
		if check.ServesCluster() || !check.When.Holds(d.vars) {
			continue
		}
		message, err := d.vars.Expand(check.Message)
		if err != nil {
			return err
		}
		switch curable, cured := p.cure(d, &check); {
		case cured:
		case check.Action == recipe.ActionNote:
			d.note(message)
		case curable:
			// A later check may yet show that the cure would be in vain.
			if !d.wantsSteps {
				d.end(record.Skipped, check.Reason, message)
			}
			d.wantsSteps = true
		case check.Action == recipe.ActionStop:
			p.stop(d.Node.Name, message)
			fallthrough
		case check.Action == recipe.ActionSkip:
			d.end(record.Skipped, check.Reason, message)
			d.wantsSteps = false
			return nil
		}
	}
	return nil
}

// cautioned returns a node's settings of the values that have a caution, so that a later run can tell whether they change.
func (p *planner) cautioned(vars recipe.Vars) map[string]string {
	settings := map[string]string{}
	for _, value := range p.recipe.Values {
		if value.Caution != "" {
			settings[value.Name] = strings.Join(vars[value.Name], ",")
		}
	}
	if len(settings) == 0 {
		return nil
	}
	return settings
}
