package nodes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// BenchmarkUpgrade gives eight nodes in service a device plugin with a new image: one node first, and then five at a time.
// It times the install against kubectl's rollout of a DaemonSet in the same batches.
//
// An install ends when all devices are allocatable, and a rollout when its pods run. So the rollout is timed to both points.
// The floor is the survey's pods and the rollout until the devices are allocatable.
func BenchmarkUpgrade(b *testing.B) {
	r := startExample(b, 8)
	var releases []string
	for i := range *rounds + 1 {
		version := fmt.Sprint("1.0.", i)
		releases = append(releases, lab.Registry+"/accel/example:"+version)
		r.Accel("build", r.exampleRecipe(version), "--to", releases[i], plainHTTP).OK()
	}
	r.Accel("install", releases[0], plainHTTP, "--max-parallel=8").OK()
	plugins, survey := []*appsv1.DaemonSet{r.barePlugin()}, r.surveyPods(releases[0])

	var ours, running, allocatable, floor []time.Duration
	turns := newSweep()
	for _, release := range releases[1:] {
		r.awaitTurn(turns)
		began := time.Now()
		r.finish(r.Background(r.install(release, plainHTTP)))
		ours = append(ours, time.Since(began))
		plugins = append(plugins, r.barePlugin())
	}
	r.uninstall(example.Name)

	r.awaitDevices(r.Background(r.apply(plugins[0])))
	r.runBare(survey) // The nodes had the agent's image for each install too.
	turns = newSweep()
	for _, plugin := range plugins[1:] {
		r.awaitTurn(turns)
		began := time.Now()
		status := r.rollOut(plugin)
		running = append(running, time.Since(began))
		r.awaitDevices(status)
		served := time.Since(began)
		allocatable, floor = append(allocatable, served), append(floor, served+r.runBare(survey))
	}
	r.compare("upgrade/rollout", ours, running)
	r.compare("upgrade/rollout-allocatable", ours, allocatable)
	r.compare("upgrade/floor", ours, floor)
}

// rollOut updates the bare DaemonSet, and returns the kubectl rollout status that has seen it through.
func (r *rig) rollOut(plugin *appsv1.DaemonSet) *lab.Process {
	plugin.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(1))}
	old := map[types.UID]bool{}
	for _, node := range r.nodes {
		for _, pod := range r.view.State(node).Pods {
			old[pod.UID] = true
		}
	}
	r.Exec(r.apply(plugin)).OK()
	status := r.Background(r.Command("kubectl", "rollout", "status", "--namespace", plugin.Namespace, "daemonset/"+bareName, "--timeout=3m"))
	isNew := func(pod *corev1.Pod) bool { return !old[pod.UID] && health.IsUp(pod) }
	runsNew := func(node string) bool { return slices.ContainsFunc(r.view.State(node).Pods, isNew) }
	for !status.Done() && !slices.ContainsFunc(r.nodes, runsNew) {
		time.Sleep(10 * time.Millisecond)
	}
	const widen = `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 5}}}}`
	_, err := r.Client.AppsV1().DaemonSets(plugin.Namespace).Patch(r.b.Context(), bareName, types.MergePatchType, []byte(widen),
		metav1.PatchOptions{})
	r.check(err)
	status.Wait().OK()
	return status
}

// awaitDevices waits until each kubelet has devices, and each node's status shows them.
func (r *rig) awaitDevices(process *lab.Process) {
	r.awaitRegistered(process)
	r.await(r.carded, r.offers)
}
