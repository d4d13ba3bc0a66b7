package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

const (
	// width is how many requests the benchmark itself has in flight.
	width    = 64
	patience = time.Hour
)

// fleet is a real control plane with KWOK's nodes. It plays the parts that KWOK
// does not know: the agent's answers, and the device plugins' counts.
type fleet struct {
	*lab.Lab
	hardware  map[string]hardware
	informers informers.SharedInformerFactory
	// answered holds the pods that have been played, and reported the nodes whose devices have. prepared holds those that had a host Job.
	answered, reported, prepared sync.Map
}

func startFleet(t lab.T, size int) *fleet {
	l := lab.Start(t, lab.Spec{QPS: 1000, NodeGrace: patience})
	f := &fleet{Lab: l, hardware: map[string]hardware{}, informers: informers.NewSharedInformerFactory(l.Client, 0)}
	kinds := mix()
	for i := range size {
		f.hardware[fmt.Sprintf("node-%04d", i)] = kinds[i%len(kinds)]
	}
	each(t, f.nodeNames(), func(ctx context.Context, name string) error {
		_, err := l.Client.CoreV1().Nodes().Create(ctx, f.hardware[name].node(name), metav1.CreateOptions{})
		return err
	})
	stages, err := filepath.Abs("stages.yaml")
	check(t, err)
	kwok := l.Command("kwok", "--kubeconfig", l.Kubeconfig, "--config", stages, "--manage-all-nodes", "--node-lease-duration-seconds=1200")
	log, err := os.Create(filepath.Join(l.Dir, "kwok.log"))
	check(t, err)
	defer log.Close()
	kwok.Stdout, kwok.Stderr = log, log
	process := l.Background(kwok)

	f.play()
	nodes := f.informers.Core().V1().Nodes().Informer().GetStore()
	l.WaitFor(patience, "the nodes and their leases", func() bool {
		if process.Done() {
			text, _ := os.ReadFile(log.Name())
			t.Fatalf("kwok has ended:\n%s", text)
		}
		if slices.ContainsFunc(nodes.List(), func(node any) bool { return len(node.(*corev1.Node).Spec.Taints) > 0 }) {
			return false
		}
		leases, err := l.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(t.Context(), metav1.ListOptions{})
		return err == nil && len(leases.Items) == size
	})
	return f
}

func (f *fleet) nodeNames() []string { return slices.Sorted(maps.Keys(f.hardware)) }

// play starts the informers, and the workers that answer pods.
func (f *fleet) play() {
	t := f.T()
	ctx, stop := context.WithCancel(t.Context())
	queue := workqueue.NewTyped[*corev1.Pod]()
	notice := func(object any) {
		pod := object.(*corev1.Pod)
		if pod.Spec.NodeName == "" || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !isRunningPlugin(pod) {
			return
		}
		if _, seen := f.answered.LoadOrStore(pod.UID, true); !seen {
			queue.Add(pod)
		}
	}
	_, err := f.informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notice, UpdateFunc: func(_, object any) { notice(object) },
	})
	check(t, err)
	f.informers.Core().V1().Nodes().Informer()
	f.informers.Batch().V1().Jobs().Informer()
	f.informers.Start(ctx.Done())
	f.informers.WaitForCacheSync(ctx.Done())

	var workers errgroup.Group
	for range width {
		workers.Go(func() error {
			for pod, over := queue.Get(); !over; pod, over = queue.Get() {
				if err := f.answer(ctx, pod); err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
					t.Logf("answering for pod %s: %v", pod.Name, err)
					return err
				}
				queue.Done(pod)
			}
			return nil
		})
	}
	t.Cleanup(func() {
		stop()
		queue.ShutDown()
		f.informers.Shutdown()
		check(t, workers.Wait())
	})
}

func isRunningPlugin(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && strings.HasSuffix(v.HostPath.Path, "/device-plugins")
	})
}

func (f *fleet) answer(ctx context.Context, pod *corev1.Pod) error {
	h := f.hardware[pod.Spec.NodeName]
	if isRunningPlugin(pod) {
		// A kubelet does not report a plugin that is swapped for one with the same devices.
		if _, reported := f.reported.LoadOrStore(pod.Spec.NodeName, true); reported {
			return nil
		}
		_, err := f.Client.CoreV1().Nodes().PatchStatus(ctx, pod.Spec.NodeName, h.devicePatch())
		return err
	}
	finished := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			end := &corev1.ContainerStateTerminated{Reason: "Completed"}
			if task, ok := taskOf(c); ok && slices.Contains([]protocol.Action{protocol.Survey, protocol.Apply, protocol.Allocatable}, task.Action) {
				if task.Action == protocol.Apply {
					f.prepared.Store(pod.Spec.NodeName, true)
				}
				_, prepared := f.prepared.Load(pod.Spec.NodeName)
				end.Message = string(protocol.EncodeSummary(h.answer(task, prepared)))
			}
			statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: corev1.ContainerState{Terminated: end}})
		}
		return statuses
	}
	patch, err := json.Marshal(struct {
		Status corev1.PodStatus `json:"status"`
	}{corev1.PodStatus{
		Phase: corev1.PodSucceeded, InitContainerStatuses: finished(pod.Spec.InitContainers), ContainerStatuses: finished(pod.Spec.Containers),
	}})
	if err != nil {
		return err
	}
	_, err = f.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func taskOf(c corev1.Container) (protocol.Task, bool) {
	words := slices.Concat(c.Command, c.Args)
	if len(words) != 2 {
		return protocol.Task{}, false
	}
	task, err := protocol.DecodeTask(words[1])
	return task, err == nil
}

// serving counts the nodes of a bundle that offer all their devices, and those that should.
func (f *fleet) serving(bundle string) (have, want int) {
	for _, object := range f.informers.Core().V1().Nodes().Informer().GetStore().List() {
		node := object.(*corev1.Node)
		if h := f.hardware[node.Name]; h.bundle == bundle {
			want++
			if count := node.Status.Allocatable[corev1.ResourceName(h.resource)]; count.Value() == cardsPerNode {
				have++
			}
		}
	}
	return have, want
}

// each calls do for every item, many at a time.
func each[T any](t lab.T, items []T, do func(context.Context, T) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(width)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	check(t, group.Wait())
}

func check(t lab.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
