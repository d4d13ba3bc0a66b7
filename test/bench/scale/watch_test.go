package scale

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

const startupTaint = "example.com/not-ready"

// BenchmarkWatcher leaves a watcher idle on a cluster that has both built-in bundles, and then has a hundred nodes join at once.
func BenchmarkWatcher(b *testing.B) {
	const joining = 100
	for _, size := range sizes(b) {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			kinds := mix()
			f := startFleet(b, len(kinds))
			var later []string
			for i := len(kinds); i < size+joining; i++ {
				later = append(later, fmt.Sprintf("node-%04d", i))
				f.hardware[later[len(later)-1]] = kinds[i%len(kinds)]
			}
			for _, bundle := range []string{"ascend", "amd"} {
				f.Accel("install", build(f.Lab, bundle), plainHTTP).OK()
			}
			served, fresh := later[:len(later)-joining], later[len(later)-joining:]
			f.addServed(served)

			watcher := startWatcher(f.Lab)
			writes, megabytes := measureIdle(f.Lab, watcher)
			elapsed := f.join(fresh)
			f.Wait("the last run's end", func() bool {
				return strings.Contains(f.Kubectl("get", "leases", "--namespace=accel-system").Stderr, "No resources")
			})
			time.Sleep(5 * time.Second)
			writesAfter, megabytesAfter := measureIdle(f.Lab, watcher)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(writes+writesAfter), "idle-writes")
			b.ReportMetric(megabytes, "idle-MB")
			b.ReportMetric(megabytesAfter, "idle-after-join-MB")
			b.ReportMetric(memoryOf(watcher, "VmHWM"), "peak-MB")
			b.ReportMetric(elapsed.Seconds(), "join-100-s")
			b.ReportMetric(float64(strings.Count(watcher.Stderr(), "msg=serving")), "runs")
			stopWatcher(watcher)
		})
	}
}

// addServed adds nodes as an install would have left them, by copying the first ones. That is quicker than an install.
func (f *fleet) addServed(names []string) {
	t, kinds := f.T(), len(mix())
	first, err := f.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	each(t, names, func(ctx context.Context, name string) error {
		var number int
		if _, err := fmt.Sscanf(name, "node-%d", &number); err != nil {
			return err
		}
		model := &first.Items[number%kinds]
		node := &corev1.Node{Status: model.Status}
		node.Name, node.Labels, node.Annotations = name, maps.Clone(model.Labels), model.Annotations
		node.Labels[corev1.LabelHostname] = name
		f.reported.Store(name, true)
		_, err := f.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		return err
	})
	f.WaitFor(patience, "the DaemonSets", func() bool {
		time.Sleep(time.Second)
		sets, err := f.Client.AppsV1().DaemonSets("").List(t.Context(), metav1.ListOptions{})
		check(t, err)
		ready := 0
		for _, set := range sets.Items {
			if set.Status.NumberReady < set.Status.DesiredNumberScheduled {
				return false
			}
			if set.Labels["kubectl-accel.dev/workload"] == "device-plugin" {
				ready += int(set.Status.NumberReady)
			}
		}
		_, ascend := f.serving("ascend")
		_, amd := f.serving("amd")
		return ready == ascend+amd && len(f.informers.Core().V1().Nodes().Informer().GetStore().ListKeys()) == kinds+len(names)
	})
}

// join adds nodes that have the start-up taint, and returns how long it takes until none has it.
func (f *fleet) join(names []string) time.Duration {
	began := time.Now()
	each(f.T(), names, func(ctx context.Context, name string) error {
		node := f.hardware[name].node(name)
		node.Spec.Taints = []corev1.Taint{{Key: startupTaint, Effect: corev1.TaintEffectNoSchedule}}
		_, err := f.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		return err
	})
	nodes := f.informers.Core().V1().Nodes().Lister()
	f.WaitFor(patience, "the taints to go", func() bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			node, err := nodes.Get(name)
			return err != nil || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == startupTaint })
		})
	})
	return time.Since(began)
}

func startWatcher(l *lab.Lab) *lab.Process {
	cmd := l.AccelCommand("install", "--watch", "--listen=127.0.0.1:0", "--startup-taint="+startupTaint)
	cmd.Env = append(cmd.Env, "GOGC=", "GOMEMLIMIT=")
	watcher := l.Background(cmd)
	l.WaitFor(patience, "the watcher", func() bool {
		if watcher.Done() {
			l.T().Fatalf("the watcher has ended:\n%s", watcher.Stderr())
		}
		return strings.Contains(watcher.Stderr(), "msg=watching")
	})
	return watcher
}

func stopWatcher(watcher *lab.Process) {
	watcher.Signal(syscall.SIGTERM)
	watcher.Wait().OK()
}

// measureIdle returns the writes of half a minute, and the most memory that the watcher holds in it.
func measureIdle(l *lab.Lab, watcher *lab.Process) (writes int, megabytes float64) {
	seen := len(l.Requests())
	for range 30 {
		time.Sleep(time.Second)
		megabytes = max(megabytes, memoryOf(watcher, "VmRSS"))
	}
	return len(slices.DeleteFunc(l.Requests()[seen:], func(r lab.Request) bool { return !r.Writes() })), megabytes
}

// memoryOf returns a figure of a process's status in megabytes, or zero if the process has gone.
func memoryOf(process *lab.Process, figure string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	_, rest, _ := strings.Cut(string(status), figure+":")
	var kilobytes float64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes * 1024 / 1e6
}

// BenchmarkJoin times a real node from Ready to allocatable under a watcher, against an install that starts the moment it is Ready.
func BenchmarkJoin(b *testing.B) {
	const turns = 4
	spec := demo.Spec()
	spec.Nodes = slices.DeleteFunc(spec.Nodes, func(node lab.Node) bool { return node.Name != demo.AMDNode })
	l := lab.Start(b, spec)
	l.Accel("install", build(l, "amd"), plainHTTP).OK()
	var watched, byHand time.Duration
	for turn := range turns {
		node := spec.Nodes[0]
		node.Name = fmt.Sprint("watched-", turn)
		watcher := startWatcher(l)
		watched += timeJoin(l, node, func() error { return nil })
		l.Wait("the node's Event", func() bool { return strings.Contains(watcher.Stderr(), "AccelServed") })
		stopWatcher(watcher)
		removeNode(l, node.Name)

		node.Name = fmt.Sprint("by-hand-", turn)
		byHand += timeJoin(l, node, l.AccelCommand("install").Run)
		removeNode(l, node.Name)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(watched.Seconds()/turns, "watcher-s")
	b.ReportMetric(byHand.Seconds()/turns, "install-s")
	b.ReportMetric(watched.Seconds()/byHand.Seconds(), "watcher/install")
}

// timeJoin adds a node, calls whenReady once it is, and returns the time from then until it has devices.
func timeJoin(l *lab.Lab, node lab.Node, whenReady func() error) time.Duration {
	t := l.T()
	changes, err := l.Client.CoreV1().Nodes().Watch(t.Context(), metav1.SingleObject(metav1.ObjectMeta{Name: node.Name}))
	check(t, err)
	defer changes.Stop()
	elapsed, ended := make(chan time.Duration, 1), make(chan error, 1)
	go func() {
		var ready time.Time
		for change := range changes.ResultChan() {
			seen, ok := change.Object.(*corev1.Node)
			if ok && ready.IsZero() && health.IsReady(seen) {
				ready = time.Now()
				go func() { ended <- whenReady() }()
			}
			if ok && !seen.Status.Allocatable.Name(demo.AMDResource, "").IsZero() {
				elapsed <- time.Since(ready)
				return
			}
		}
	}()
	l.AddNode(node)
	check(t, <-ended)
	l.Wait("the devices", func() bool { return len(elapsed) > 0 })
	return <-elapsed
}

func removeNode(l *lab.Lab, name string) {
	l.Node(name).Stop()
	l.Kubectl("delete", "node", name).OK()
}
