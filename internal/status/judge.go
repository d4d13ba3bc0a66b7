package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rival"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The reasons that status finds by itself. Others come from the run that wrote a node's record.
const (
	ReasonDamagedRecord  = "DamagedRecord"
	ReasonOutOfScope     = "OutOfScope"
	ReasonNotSurveyed    = "NotSurveyed"
	ReasonNotInstalled   = "NotInstalled"
	ReasonNodeNotReady   = health.ReasonNodeNotReady
	ReasonMoving         = "Moving"
	ReasonSkipLabel      = plan.ReasonSkipLabel
	ReasonOldRevision    = "OldRevision"
	ReasonNotPlaced      = "NotPlaced"
	ReasonPodMissing     = "PodMissing"
	ReasonPodNotReady    = "PodNotReady"
	ReasonNotAllocatable = "NotAllocatable"
	ReasonShort          = "Short"
	ReasonOtherPlugin    = rival.Reason
	ReasonHostDrift      = "HostDrift"
	ReasonHostChanged    = "HostChanged"
	ReasonRestarting     = "RuntimeRestarting"
	ReasonRuntimeDrift   = "RuntimeDrift"
	ReasonLabelDrift     = "LabelDrift"
)

// HostChanged words [ReasonHostChanged].
const HostChanged = "its machine id, OS image or kernel has changed since its last survey"

const (
	rerun = "run 'kubectl accel install' again"
	// rerunAll also reaches a node outside the remembered scope.
	rerunAll = "run 'kubectl accel install --all-nodes'"
)

// judge holds what is the same for every node of one bundle.
type judge struct {
	bundle string
	// latest is nil for a bundle that was only discovered.
	latest    *record.Revision
	scope     labels.Selector
	resources []string
	// pools is nil if latest has none.
	pools *plan.Pools
	// failed says that latest is an upgrade that failed, on some nodes or on all.
	failed bool
}

func (j *judge) node(node *corev1.Node, pods []*corev1.Pod) Node {
	rec, err := record.ReadNode(node, j.bundle)
	if err != nil {
		return Node{Name: node.Name, Outcome: outcome(record.Unknown, ReasonDamagedRecord, "%v", err)}
	}
	resources := slices.Concat(j.resources, rec.Resources)
	status := Node{
		Name: node.Name, Cards: rec.Cards, Report: rec.Report, SurveyedAt: rec.SurveyedAt, Revision: rec.Revision,
		Allocatable: record.Counts(node.Status.Allocatable, resources), InUse: map[string]int64{},
		Outcome: j.outcome(node, &rec, pods), ready: health.IsReady(node),
	}
	status.Pool, status.Outcome = j.inPool(node, &rec, status.Outcome)
	if j.restsOnOldHost(node, &rec, status.State) {
		status.Outcome = outcome(record.Pending, ReasonHostChanged, "%s; %s", HostChanged, rerun)
	}
	status.Notes = rec.Notes
	for _, pod := range pods {
		for name, n := range cluster.HeldUnits(pod, resources) {
			status.InUse[name] += n
		}
	}
	status.outside = j.installed() && !j.covers(node, &rec)
	if status.outside && node.Labels[record.SkipLabel] != "true" {
		status.Message = strings.ReplaceAll(status.Message, rerun, rerunAll)
	}
	return status
}

// restsOnOldHost reports whether a node looks sound only by a survey from before its machine id, OS image or kernel changed.
func (j *judge) restsOnOldHost(node *corev1.Node, rec *record.Node, state record.State) bool {
	concerned := j.installed() && state == record.Ready || j.covers(node, rec) && (state == record.NoDevice || state == record.Skipped)
	return concerned && plan.Outdated(&plan.Snapshot{Node: node, Record: *rec}, &j.latest.Content)
}

func (j *judge) installed() bool { return j.latest != nil && !j.latest.Withdrawn() }

// covers reports whether the node is in the remembered scope, so that a bare install reaches it.
func (j *judge) covers(node *corev1.Node, rec *record.Node) bool {
	return j.installed() && j.scope.Matches(labels.Set(node.Labels)) &&
		slices.Contains([]string{"", rec.Inventory}, j.latest.Settings.Scope.Inventory)
}

func outcome(state record.State, reason, format string, args ...any) record.Outcome {
	return record.Outcome{State: state, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (j *judge) outcome(node *corev1.Node, rec *record.Node, pods []*corev1.Pod) record.Outcome {
	placed := record.PlacementOf(j.bundle, node.Labels).Runs()
	installed, inScope := j.installed(), j.covers(node, rec)
	skipped := node.Labels[record.SkipLabel] == "true"
	switch {
	case skipped && len(placed) > 0:
		return outcome(record.Pending, ReasonSkipLabel, "it has the label %s but still runs the bundle's pods; %s", record.SkipLabel, rerun)
	case skipped:
		return outcome(record.Skipped, ReasonSkipLabel, "it has the label %s", record.SkipLabel)
	case record.RestartedBy(node) == j.bundle && rec.State != record.Failed:
		return restarting()
	case rec.Move != nil && rec.State != record.Failed:
		moving := outcome(record.Pending, ReasonMoving, "it is being moved; if no install is under way, %s", rerun)
		moving.Step = rec.Step
		return moving
	case rec.Reason == ReasonSkipLabel && inScope:
		return outcome(record.Pending, ReasonNotInstalled, "its skip label was removed, but it is not set up again yet; %s", rerun)
	case rec.Reason == ReasonSkipLabel && installed && len(rec.Cards) > 0:
		return outcome(record.Pending, ReasonNotInstalled,
			"its skip label was removed, but it is not set up again yet, and it is outside the scope of the last install; "+
				"run 'kubectl accel install' with -l or --all-nodes")
	case rec.State == record.Discovered && inScope:
		return outcome(record.Pending, ReasonNotInstalled, "it has cards, but it is not set up yet; %s", rerun)
	case rec.State == record.Discovered && installed:
		return outcome(record.Discovered, "", "it has cards, and the last install's scope leaves it out; to set it up, %s", rerunAll)
	case rec.State == record.Discovered, rec.State == record.NoDevice, rec.State == record.Failed, rec.State == record.Unknown:
		return rec.Outcome
	case j.latest != nil && !installed && len(placed) == 0 && rec.State != "":
		return rec.Outcome // The node is the other installer's again.
	case !inScope && len(placed) == 0 && rec.State != record.Skipped:
		if !installed {
			return outcome(record.Skipped, ReasonNotInstalled, "the bundle is not installed on it")
		}
		return outcome(record.Skipped, ReasonOutOfScope, "the last install's selector or inventory left it out; to set it up, %s", rerunAll)
	case rec.State == "":
		return outcome(record.Unknown, ReasonNotSurveyed, "it has not been surveyed; %s", rerun)
	case rec.State != record.Ready:
		return rec.Outcome
	}
	if found, ok := j.fault(node, rec, placed, pods); ok {
		return found
	}
	switch {
	case !inScope || rec.Revision == j.latest.Number:
		return rec.Outcome
	case j.failed:
		return outcome(record.Pending, ReasonOldRevision, "it has not reached revision %d, which failed on other nodes", j.latest.Number)
	default:
		return outcome(record.Pending, ReasonOldRevision, "it has not reached revision %d; if no install is under way, %s",
			j.latest.Number, rerun)
	}
}

// fault finds the worst thing that has happened to a node since it was recorded as Ready.
func (j *judge) fault(node *corev1.Node, rec *record.Node, placed record.Placement, pods []*corev1.Pod) (record.Outcome, bool) {
	if !health.IsReady(node) {
		return outcome(record.Unknown, ReasonNodeNotReady,
			"its kubelet is not ready, so its counts may be out of date; %s", health.GoOnWithout(node.Name)), true
	}
	allocatable := record.Total(node.Status.Allocatable, rec.Resources)
	state := Degraded
	if len(rec.Resources) > 0 && allocatable == 0 {
		state = record.Failed
	}
	if len(rec.Resources) > 0 && len(placed) == 0 {
		return outcome(record.Failed, ReasonNotPlaced, "its placement labels were removed; %s", rerun), true
	}
	if found, ok := j.secondPlugin(node, rec, pods, state); ok {
		return found, true
	}
	for _, key := range slices.Sorted(maps.Keys(placed)) {
		pod := record.PlacedPod(pods, j.bundle, placed[key])
		if pod == nil {
			return outcome(state, ReasonPodMissing, "it has the label %s, but no pod runs for that label; run 'kubectl accel doctor'",
				key), true
		}
		if trouble := health.Symptom(pod); trouble != "" {
			return outcome(state, ReasonPodNotReady, "pod %s/%s is %s; run 'kubectl accel doctor'", pod.Namespace, pod.Name, trouble), true
		}
	}
	switch lost := lostLabels(node, rec); {
	case state == record.Failed:
		return outcome(state, ReasonNotAllocatable, "the device plugin runs but no device is allocatable; run 'kubectl accel doctor'"), true
	case len(rec.Resources) > 0 && allocatable < rec.Units:
		return outcome(state, ReasonShort, "only %d of %d devices are allocatable; check the cards with the vendor's tool",
			allocatable, rec.Units), true
	case len(rec.Restarts) > 0:
		return runtimeDrift(rec), true
	case len(rec.Drift) > 0:
		return outcome(state, ReasonHostDrift, "%s; %s", describeDrift(rec), rerun), true
	case len(lost) > 0:
		return outcome(state, ReasonLabelDrift, "it has lost labels that kubectl accel set (%s); %s", strings.Join(lost, ", "), rerun), true
	}
	return record.Outcome{}, false
}

// lostLabels passes over a label that has another value now: an install would keep that too.
func lostLabels(node *corev1.Node, rec *record.Node) []string {
	var lost []string
	for key := range rec.Labels {
		if _, ok := node.Labels[key]; !ok {
			lost = append(lost, key)
		}
	}
	slices.Sort(lost)
	return lost
}

func describeDrift(rec *record.Node) string {
	var parts []string
	for _, name := range rec.Drift {
		part := "host step " + name + " needs work"
		for _, step := range rec.Steps {
			if step.Name == name && step.Message != "" {
				part += ": " + step.Message
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}
