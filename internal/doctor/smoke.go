package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const smokeTask = "smoke"

// Trial is a pod that asked for one device.
type Trial struct {
	Bundle   string `json:"bundle"`
	Node     string `json:"node"`
	Resource string `json:"resource"`
	// Devices are the device nodes that the pod was given. There are none if it failed.
	Devices []string `json:"devices,omitempty"`

	rev  *record.Revision
	node *corev1.Node
	// scheduler is empty for the default one.
	scheduler string
}

// Smoke runs a pod for each resource on one node of each kind, and removes it again.
// It takes only a device that is free, and the pod does no more than look at its /dev.
func (d *Doctor) Smoke(ctx context.Context, timeout time.Duration) ([]Trial, []Finding, error) {
	trials, findings := d.chooseTrials()
	if len(trials) == 0 {
		return nil, findings, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	view, err := d.Cluster.Watch(ctx)
	if err != nil {
		return nil, nil, err
	}
	query := cluster.PodQuery{Namespace: record.Namespace, LabelSelector: record.TaskLabel + "=" + smokeTask}
	if err := view.WatchPods(ctx, query); err != nil {
		return nil, nil, err
	}
	failures := make([]Finding, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i := range trials {
		group.Go(func() (err error) {
			failures[i], err = d.try(ctx, view, &trials[i], timeout)
			failures[i].Bundle, failures[i].Nodes = trials[i].Bundle, []string{trials[i].Node}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	return trials, append(findings, slices.DeleteFunc(failures, func(f Finding) bool { return f.Problem == "" })...), nil
}

// chooseTrials takes nodes as alike if they have the same pods, cards, facts and resource.
func (d *Doctor) chooseTrials() (trials []Trial, untried []Finding) {
	for _, b := range d.Report.Bundles {
		rev := d.Snapshot.Histories[b.Name].Latest()
		if rev == nil || b.ClusterOnly {
			continue
		}
		tried, busy, excused := map[string]bool{}, map[string][]string{}, false
		for i, node := range d.Snapshot.Nodes {
			state := &b.Nodes[i]
			if state.State != record.Ready && state.State != status.Degraded {
				continue
			}
			rec, _ := record.ReadNode(node, b.Name) // A node with a damaged record is not Ready.
			if rec.NoSmoke != "" {
				excused = true
				f := fromMessage(Warning, "NotTried", "No smoke pod ran: "+rec.NoSmoke)
				f.Bundle, f.Nodes = b.Name, []string{node.Name}
				untried = append(untried, f)
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(state.Allocatable)) {
				kind := fmt.Sprint(name, record.Platform(node), state.Cards, state.Report, record.PlacementOf(b.Name, node.Labels).Runs())
				switch {
				case tried[kind]:
				case state.InUse[name] >= state.Allocatable[name] || node.Spec.Unschedulable:
					busy[kind] = append(busy[kind], node.Name)
				default:
					tried[kind] = true
					delete(busy, kind)
					trials = append(trials, Trial{Bundle: b.Name, Node: node.Name, Resource: name, rev: rev, node: node, scheduler: rec.SmokeScheduler})
				}
			}
		}
		if len(busy) > 0 || len(tried) == 0 && !excused {
			untried = append(untried, Finding{
				Bundle: b.Name, Severity: Warning, Problem: "NotTried", Nodes: slices.Concat(slices.Collect(maps.Values(busy))...),
				Cause: "No smoke pod ran, because there is no free device on a node that is not cordoned.",
				Cure:  "Run doctor --smoke again when a device is free.",
			})
		}
	}
	return trials, untried
}

// try returns the zero finding if the pod got a device.
func (d *Doctor) try(ctx context.Context, view *cluster.View, trial *Trial, timeout time.Duration) (Finding, error) {
	pod, err := smokePod(trial, timeout)
	if err != nil {
		return Finding{}, err
	}
	pods := d.Cluster.Client.CoreV1().Pods(record.Namespace)
	if pod, err = pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return Finding{}, fmt.Errorf("starting a smoke pod on %s: %w", trial.Node, err)
	}
	defer func(name string) {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		// With no grace the device is free at once. A pod that is left behind ends by itself, and then holds nothing.
		_ = pods.Delete(cleanup, name, *metav1.NewDeleteOptions(0))
	}(pod.Name)

	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Running out of time is one more way for the pod to fail, and is explained below.
	err = view.Await(waiting, trial.Node, func(state cluster.NodeState) (bool, error) {
		if i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.UID == pod.UID }); i >= 0 {
			pod = state.Pods[i]
		}
		return !slices.Contains([]string{"", "Pending", "ContainerCreating", "NotReady"}, health.Symptom(pod)), nil
	})
	if ctx.Err() != nil {
		return Finding{}, context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return Finding{}, err
	}
	return d.judgeTrial(ctx, trial, pod), nil
}

func (d *Doctor) judgeTrial(ctx context.Context, trial *Trial, pod *corev1.Pod) Finding {
	for _, container := range pod.Status.ContainerStatuses {
		ended := container.State.Terminated
		if ended == nil || ended.ExitCode != 0 {
			continue
		}
		summary, err := protocol.DecodeSummary(ended.Message)
		if err != nil {
			break
		}
		trial.Devices = summary.Devices
		if lacking := trial.lacks(); len(trial.Devices) > 0 && len(lacking) > 0 {
			trial.Devices = nil
			return Finding{
				Severity: Error, Problem: "DeviceNodeMissing", Evidence: strings.Join(summary.Devices, "\n"),
				Cause: fmt.Sprintf("A pod that was given %s did not get %s.", trial.Resource, strings.Join(lacking, " or ")),
				Cure: "Check that the node itself has it. Then delete the device plugin's pod on that node, " +
					"so that the device plugin looks for devices again.",
			}
		}
		if len(trial.Devices) > 0 {
			return Finding{}
		}
		return Finding{
			Severity: Error, Problem: "NoDeviceNodes",
			Cause: fmt.Sprintf("A pod that was given %s found no device node in its /dev. "+
				"The device plugin expects the container runtime to add device nodes, but the runtime does not.", trial.Resource),
			Cure: "Turn on the vendor's runtime or CDI in the container runtime that the kubelet uses. " +
				"Then restart the container runtime, and run 'kubectl accel install' again.",
		}
	}
	reasons := d.kubeletReasons(ctx, pod)
	if f, ok := cannotPull(trial.node, pod, reasons); ok {
		return f
	}
	if known, line := health.Diagnose(trial.rev.Content.Recipe.Diagnoses, false, strings.Join(reasons, "\n")); known != nil {
		return Finding{Severity: Error, Problem: known.Name, Cause: known.Cause, Cure: known.Cure, Evidence: line}
	}
	if trial.scheduler != "" && pod.Spec.NodeName == "" {
		return Finding{
			Severity: Error, Problem: "NotScheduled", Evidence: strings.Join(reasons, "\n"),
			Cause: fmt.Sprintf("The scheduler %s did not place a pod that asks for %s.", trial.scheduler, trial.Resource),
			Cure:  "Check that the scheduler runs, and read its log.",
		}
	}
	return Finding{
		Severity: Error, Problem: "SmokeFailed", Evidence: strings.Join(reasons, "\n"),
		Cause: fmt.Sprintf("A pod that asks for %s did not run.", trial.Resource),
		Cure:  "Read the logs of the device plugin and of the kubelet on that node.",
	}
}

// lacks returns the patterns of device nodes that the recipe asks for, and that the pod did not get.
func (t *Trial) lacks() (patterns []string) {
	rec, _ := record.ReadNode(t.node, t.Bundle) // A node with a damaged record is not tried.
	for _, device := range t.rev.Content.Recipe.Devices {
		present := slices.ContainsFunc(rec.Cards, func(card record.Card) bool { return card.Name == device.Name })
		for _, pattern := range device.Nodes {
			matches := func(name string) bool { ok, _ := path.Match(pattern, name); return ok } // The recipe's patterns are valid.
			if present && protocol.MatchesAny(device.Resource, t.Resource) && !slices.ContainsFunc(t.Devices, matches) {
				patterns = append(patterns, pattern)
			}
		}
	}
	return patterns
}

func smokePod(trial *Trial, timeout time.Duration) (*corev1.Pod, error) {
	task, err := protocol.EncodeTask(protocol.Task{Action: protocol.Devices})
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: trial.Bundle + "-" + smokeTask + "-",
			Labels:       map[string]string{record.BundleLabel: trial.Bundle, record.TaskLabel: smokeTask},
		},
		Spec: corev1.PodSpec{
			// With a nodeName it could take a device that the scheduler has just promised to another pod.
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchFields: []corev1.NodeSelectorRequirement{
						{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{trial.Node}},
					},
				}}},
			}},
			SchedulerName:                trial.scheduler,
			RestartPolicy:                corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:        new(int64(timeout.Seconds()) + 1),
			AutomountServiceAccountToken: new(false),
			Tolerations:                  render.TolerateAll(),
			Containers: []corev1.Container{{
				Name:            smokeTask,
				Image:           render.Image(trial.rev, bundle.AgentImage, record.Platform(trial.node)),
				ImagePullPolicy: corev1.PullIfNotPresent,
				Command:         []string{protocol.AgentPath, task},
				Resources:       corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceName(trial.Resource): resource.MustParse("1")}},
			}},
		},
	}
	if secret := render.PullSecret(trial.rev); secret != "" {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: secret}}
	}
	return pod, nil
}
