package scale

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

// work is what one install asked of the cluster.
type work struct {
	bundle, reference string
	requests          []lab.Request
	start             time.Time
	cost

	mu         sync.Mutex
	pods       []*corev1.Pod
	jobs       []*batchv1.Job
	daemonSets []appsv1.DaemonSet
	// nodes holds the nodes as the install left them.
	nodes map[string]*corev1.Node
}

// record installs a bundle, and notes the work that this causes.
func (f *fleet) record(bundle, reference string) *work {
	t := f.T()
	w := &work{bundle: bundle, reference: reference, nodes: map[string]*corev1.Node{}}
	var stops []func()
	for _, informer := range []cache.SharedIndexInformer{f.informers.Core().V1().Pods().Informer(),
		f.informers.Batch().V1().Jobs().Informer()} {
		handle, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{AddFunc: w.add})
		check(t, err)
		stops = append(stops, func() { check(t, informer.RemoveEventHandler(handle)) })
	}
	seen := len(f.Requests())
	w.start = time.Now()
	w.cost = measure(f.Lab, f.AccelCommand("install", reference, plainHTTP, "--yes", "--timeout=1h",
		fmt.Sprint("--max-parallel=", len(f.hardware))))
	w.requests = f.Requests()[seen:]
	for _, stop := range stops {
		stop()
	}

	sets, err := f.Client.AppsV1().DaemonSets("").List(t.Context(), metav1.ListOptions{LabelSelector: "kubectl-accel.dev/bundle=" + bundle})
	check(t, err)
	nodes, err := f.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	w.daemonSets = sets.Items
	for i, node := range nodes.Items {
		w.nodes[node.Name] = &nodes.Items[i]
	}
	return w
}

func (w *work) add(object any, wasThere bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pod, ok := object.(*corev1.Pod); ok && !wasThere && !ownedByWorkload(pod) {
		w.pods = append(w.pods, pod)
	}
	if job, ok := object.(*batchv1.Job); ok && !wasThere {
		w.jobs = append(w.jobs, job)
	}
}

func ownedByWorkload(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Job" || o.Kind == "DaemonSet" })
}

// writes counts the plugin's writes that concern each node. Those that concern none are under "".
func (w *work) writes() map[string]int {
	counts, nodeOf := map[string]int{}, map[string]string{}
	for _, pod := range w.pods {
		nodeOf["pods/"+pod.Name] = pod.Spec.NodeName
		counts[pod.Spec.NodeName]++
	}
	for _, job := range w.jobs {
		nodeOf["jobs/"+job.Name] = job.Spec.Template.Spec.NodeName
		counts[job.Spec.Template.Spec.NodeName]++
	}
	for name := range w.nodes {
		nodeOf["nodes/"+name] = name
	}
	for _, r := range w.requests {
		// The audit log does not know a generated name, so what was made is counted above.
		made := r.Verb == "create" && (r.Resource == "pods" || r.Resource == "jobs") && r.Code < 300
		if r.Writes() && !made {
			counts[nodeOf[r.Resource+"/"+r.Name]]++
		}
	}
	return counts
}

// timeline lists the requests in order. Requests of one kind that follow each other share a line.
func (w *work) timeline() string {
	type burst struct {
		kind, name  string
		count       int
		first, last time.Duration
	}
	var bursts []*burst
	latest := map[string]*burst{}
	for _, r := range slices.SortedFunc(slices.Values(w.requests), func(a, b lab.Request) int { return a.Time.Compare(b.Time) }) {
		kind, at := r.Verb+" "+r.Resource, r.Time.Sub(w.start).Round(time.Millisecond)
		if r.DryRun {
			kind += " (dry run)"
		}
		if latest[kind] == nil || at-latest[kind].last > w.elapsed/100 {
			latest[kind] = &burst{kind: kind, name: r.Name, first: at}
			bursts = append(bursts, latest[kind])
		}
		latest[kind].count++
		latest[kind].last = at
	}
	var text strings.Builder
	for _, b := range bursts {
		fmt.Fprintf(&text, "%8s to %8s %5d %s %s\n", b.first, b.last, b.count, b.kind, b.name)
	}
	fmt.Fprintf(&text, "%8s the end", w.elapsed.Round(time.Millisecond))
	return text.String()
}
