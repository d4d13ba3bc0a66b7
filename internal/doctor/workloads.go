package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Of the pods of one DaemonSet that show one symptom, this many are looked into,
// so that the number of requests does not grow with the cluster.
const (
	sampleSize  = 10
	parallelism = 8
)

// Symptoms besides those of [health.Symptom].
const (
	healthy = ""
	missing = "Missing"
	// idle is a device plugin that runs while nothing is allocatable.
	idle = "Idle"
)

// ward is the nodes on which one DaemonSet shows one symptom.
type ward struct {
	// set is nil if the DaemonSet has been deleted.
	set     *appsv1.DaemonSet
	symptom string
	nodes   []*corev1.Node
	// pods has each node's pod, unless they are missing.
	pods []*corev1.Pod
}

func (e *exam) daemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	return e.Cluster.DaemonSets(ctx, "", record.Selector(e.bundle.Name))
}

// wards groups the ready nodes by DaemonSet and by the symptom of its pod.
func (e *exam) wards(sets []appsv1.DaemonSet) []*ward {
	if e.bundle.ClusterOnly {
		return nil
	}
	wards := map[string]*ward{}
	for i, node := range e.Snapshot.Nodes {
		state := &e.bundle.Nodes[i]
		if !health.IsReady(node) {
			continue
		}
		for _, hash := range record.PlacementOf(e.bundle.Name, node.Labels).Runs() {
			w := &ward{symptom: missing}
			if i := slices.IndexFunc(sets, func(ds appsv1.DaemonSet) bool { return ds.Labels[record.PlacementLabel] == hash }); i >= 0 {
				w.set = &sets[i]
			}
			pod := record.PlacedPod(e.Snapshot.Pods[node.Name], e.bundle.Name, hash)
			if pod != nil && w.set != nil {
				w.symptom = health.Symptom(pod)
				if w.symptom == healthy && len(state.Allocatable) == 0 && !state.Sound() && podspec.IsDevicePlugin(&w.set.Spec.Template.Spec) {
					w.symptom = idle
				}
			}
			key := hash + w.symptom
			if wards[key] == nil {
				wards[key] = w
			}
			wards[key].nodes = append(wards[key].nodes, node)
			if w.symptom != missing {
				wards[key].pods = append(wards[key].pods, pod)
			}
		}
	}
	var sorted []*ward
	for _, key := range slices.Sorted(maps.Keys(wards)) {
		sorted = append(sorted, wards[key])
	}
	return sorted
}

func (e *exam) checkWorkloads(ctx context.Context) error {
	sets, err := e.daemonSets(ctx)
	if err != nil {
		return err
	}
	for _, w := range e.wards(sets) {
		if w.symptom == missing {
			e.add(e.whyMissing(ctx, w.set), nodeNames(w.nodes)...)
			continue
		}
		e.checkSocketMounts(w)
		found := make([]Finding, min(len(w.pods), sampleSize))
		var group errgroup.Group
		group.SetLimit(parallelism)
		for i := range found {
			group.Go(func() error {
				found[i] = e.examinePod(ctx, w.nodes[i], w.pods[i], w.symptom)
				return ctx.Err()
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, f := range found {
			if f.Problem != "" {
				e.add(f, w.nodes[i].Name)
			}
		}
		if rest := w.nodes[len(found):]; len(rest) > 0 && w.symptom != healthy {
			e.add(Finding{
				Severity: Error, Problem: "NotExamined",
				Cause: fmt.Sprintf("More pods of DaemonSet %s are %s; only the first %d were examined.", w.set.Name, w.symptom, sampleSize),
				Cure:  "Fix those pods, and run doctor again.",
			}, nodeNames(rest)...)
		}
	}
	return nil
}

func (e *exam) whyMissing(ctx context.Context, set *appsv1.DaemonSet) Finding {
	if set == nil {
		return Finding{Severity: Error, Problem: "DaemonSetMissing", Cause: "The DaemonSet that should run on the node was deleted.",
			Cure: rerun}
	}
	warnings := e.Cluster.Warnings(ctx, set.Namespace, set.Name)
	if refusal, found := health.LastRefusal(warnings); found {
		account := cmp.Or(set.Spec.Template.Spec.ServiceAccountName, "default")
		f := fromMessage(Error, health.ReasonRefused, health.RefusedAccount(set.Namespace, account, refusal.Message).Error())
		if strings.Contains(refusal.Message, "PodSecurity") {
			f.Problem = "PodSecurity"
		}
		return f
	}
	return Finding{
		Severity: Error, Problem: "PodMissing", Evidence: health.Telling(warnings),
		Cause: fmt.Sprintf("DaemonSet %s has not created a pod for the node.", set.Name),
		Cure:  fmt.Sprintf("See 'kubectl describe daemonset -n %s %s', and check that kube-controller-manager runs.", set.Namespace, set.Name),
	}
}

// checkSocketMounts finds a pod that holds the runtime's socket as a file, which goes stale when the runtime restarts.
func (e *exam) checkSocketMounts(w *ward) {
	for _, volume := range w.set.Spec.Template.Spec.Volumes {
		if volume.HostPath == nil || path.Ext(volume.HostPath.Path) != ".sock" {
			continue
		}
		socket := strings.Replace(path.Clean(volume.HostPath.Path), "/var/run/", "/run/", 1)
		for _, node := range w.nodes {
			rec, _ := record.ReadNode(node, e.bundle.Name) // checkNodes reports a damaged record.
			if rec.Facts != nil && (socket == rec.Facts.Runtime.Socket || socket == rec.Facts.Runtime.ContainerdSocket) {
				e.add(Finding{
					Severity: Warning, Problem: "SocketMountedAsFile",
					Cause: fmt.Sprintf("Workload %s mounts %s as a file, and loses it when the runtime or the kubelet restarts.",
						w.set.Labels[record.WorkloadLabel], socket),
					Cure: fmt.Sprintf("Mount the folder %s instead, in the manifest or the --patch that adds the volume.", path.Dir(socket)),
				}, node.Name)
			}
		}
	}
}

func nodeNames(nodes []*corev1.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}
