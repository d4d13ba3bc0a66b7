package nodes

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
)

const amdBundle = lab.Registry + "/accel/amd:1"

// BenchmarkThreeNodes installs the AMD bundle on three of the demo's nodes, of which one has AMD's cards.
//
// It times a run with nothing to do against the survey's pods alone. Then it times a first install, from command to allocatable,
// against a kubectl apply of the device plugin alone, and against the floor: the survey's pods and then that apply.
func BenchmarkThreeNodes(b *testing.B) {
	spec := demo.Spec()
	spec.Nodes = spec.Nodes[:3]
	r := start(b, spec, demo.AMDResource, demo.AMDNode)
	plugin, survey := r.installAMD()
	r.nothingToDo(survey)
	r.firstInstall(plugin, survey)
}

// BenchmarkAllWithCards is the first install of [BenchmarkThreeNodes] with AMD's cards on each node, so that two nodes wait for a canary.
func BenchmarkAllWithCards(b *testing.B) {
	var spec lab.Spec
	for i := range 3 {
		spec.Nodes = append(spec.Nodes, lab.Node{Name: fmt.Sprint("amd-", i), Card: lab.MI300X, Count: 4})
	}
	r := start(b, spec, demo.AMDResource)
	r.firstInstall(r.installAMD())
}

// installAMD builds and installs the AMD bundle, and returns its pods in a form that runs without it.
func (r *rig) installAMD() (plugin *appsv1.DaemonSet, survey []*corev1.Pod) {
	inputs, err := amd.Inputs(r.b.Context(), r.TempDir(), lab.Registry)
	r.check(err)
	r.Accel(append([]string{"build", "amd", "--to", amdBundle, plainHTTP}, inputs...)...).OK()
	r.Accel("install", amdBundle, plainHTTP).OK()
	return r.barePlugin(), r.surveyPods(amdBundle)
}

func (r *rig) firstInstall(plugin *appsv1.DaemonSet, survey []*corev1.Pod) {
	r.uninstall("amd")
	var install, apply timings
	var floor []time.Duration
	installs, applies := newSweep(), newSweep()
	for range *rounds {
		r.awaitTurn(installs)
		r.toAllocatable(&install, r.install(amdBundle, plainHTTP))
		r.uninstall("amd")

		r.awaitTurn(applies)
		r.toAllocatable(&apply, r.apply(plugin))
		r.deleteBarePlugin()

		floor = append(floor, r.runBare(survey)+apply.even[len(apply.even)-1])
		r.reset()
	}
	r.compare("install/apply", install.even, apply.even)
	r.compare("install/apply-as-seen", install.seen, apply.seen)
	r.compare("install/apply-to-the-end", install.ended, apply.ended)
	r.compare("install/floor", install.even, floor)
}

// nothingToDo takes three times the rounds, since they are short and the kubelets' relisting adds up to a second to each.
func (r *rig) nothingToDo(survey []*corev1.Pod) {
	var ours, bare []time.Duration
	turns := 3 * *rounds
	for turn := range turns {
		// A run ends as a kubelet relists its containers, which it does each second. The pauses cover that second evenly.
		pause := time.Second + time.Second*time.Duration(turn)/time.Duration(turns)
		time.Sleep(pause)
		began := time.Now()
		r.finish(r.Background(r.install(amdBundle, plainHTTP)))
		ours = append(ours, time.Since(began))
		time.Sleep(pause)
		bare = append(bare, r.runBare(survey))
	}
	r.compare("nothing-to-do/survey", ours, bare)
}
