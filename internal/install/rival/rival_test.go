package rival

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const (
	gpu       = "acme.com/gpu"
	pluginDir = "/var/lib/kubelet/device-plugins"
)

// scene adds something to a node.
type scene func(*Evidence)

func evidence(scenes ...scene) Evidence {
	e := Evidence{
		Content: &record.Content{Recipe: recipe.Recipe{
			Name: "acme", Devices: []recipe.Device{{Resource: recipe.Strings{gpu, "acme.com/Tensor910*"}}},
			Workloads: []recipe.Workload{{Replaces: []recipe.Predecessor{{PodLabels: map[string]string{"app": "listed"}}}}},
		}},
		Node: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{}},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": {}}, Allocatable: corev1.ResourceList{}},
		},
		Sockets: new(protocol.Sockets),
	}
	for _, add := range scenes {
		add(&e)
	}
	return e
}

func advertises(name corev1.ResourceName) scene {
	return func(e *Evidence) {
		e.Node.Status.Capacity[name], e.Node.Status.Allocatable[name] = quantity.MustParse("4"), quantity.MustParse("4")
	}
}

func listens(uid string, sockets ...string) scene {
	return func(e *Evidence) {
		for _, socket := range sockets {
			e.Sockets.Open = append(e.Sockets.Open, protocol.Socket{Name: socket, Program: "dp", Pod: uid})
		}
	}
}

// runs adds a pod, with an owner of the kind unless that is empty.
func runs(kind, name, mount string, sockets ...string) scene {
	return func(e *Evidence) {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{"app": name}},
			Spec: corev1.PodSpec{
				Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: mount}}}},
			},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		}
		if kind != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
		}
		if kind == "Node" {
			pod.UID, pod.Annotations = "mirror", map[string]string{corev1.MirrorPodAnnotationKey: name}
		}
		e.Pods = append(e.Pods, pod)
		listens(name, sockets...)(e)
	}
}

func daemon(name string, sockets ...string) scene {
	return runs("DaemonSet", name, pluginDir, sockets...)
}

func ofBundle(bundle, resource, socket string) scene {
	return func(e *Evidence) {
		daemon(bundle, socket)(e)
		advertises(corev1.ResourceName(resource))(e)
		e.Pods[len(e.Pods)-1].Labels[record.BundleLabel] = bundle
		e.Node.Annotations[record.NodeAnnotation(bundle)] = record.Node{Resources: []string{resource}}.Encode()
		e.Placed = e.Placed || bundle == "acme"
	}
}

func unsurveyed(e *Evidence) { e.Sockets = nil }

// verdict lists the rivals, each with a question mark unless it is certain.
func verdict(found Finding) string {
	var names []string
	for _, p := range found.Rivals {
		names = append(names, p.Name)
		if !p.Certain {
			names[len(names)-1] += "?"
		}
	}
	return strings.Join(names, ", ")
}

func TestJudge(t *testing.T) {
	counted, installed := advertises(gpu), ofBundle("acme", gpu, "acme.com_gpu")
	nic := advertises("other.io/nic")
	evicted := func(e *Evidence) { e.Node.Labels[record.EvictLabel("acme", "ns", "x")] = record.Evicted }
	for _, tc := range []struct {
		name, want string
		scenes     []scene
	}{
		{"a bare node", "", nil},
		{"a DaemonSet", "DaemonSet ns/x", []scene{counted, daemon("x", "acme.com_gpu")}},
		{"a bare pod", "Pod ns/x", []scene{counted, runs("", "x", pluginDir, "gpu.sock")}},
		{"a static pod", "static Pod ns/x", []scene{counted, runs("Node", "x", pluginDir, "Tensor910-2c.sock")}},
		{"a pod that mounts the root", "ReplicaSet ns/x", []scene{counted, runs("ReplicaSet", "x", "/", "gpu.sock")}},
		{"a process on the host", "process dp on the host", []scene{counted, listens("", "odd.sock")}},
		{"a plugin whose devices are all unhealthy", "DaemonSet ns/x", []scene{daemon("x", "acme.com_gpu")}},
		{"a plugin that waits for its driver", "DaemonSet ns/acme-plugin?", []scene{daemon("acme-plugin")}},
		{"the only cause of a count", "DaemonSet ns/x", []scene{counted, daemon("x")}},
		{"the only cause, beside another vendor", "DaemonSet ns/x", []scene{counted, nic, daemon("x", "a.sock"), daemon("y", "nic.sock")}},
		{"two possible causes", "DaemonSet ns/x?, DaemonSet ns/y?", []scene{counted, nic, daemon("x", "a.sock"), daemon("y", "b.sock")}},
		{"a socket outranks a name", "DaemonSet ns/rdma", []scene{counted, daemon("rdma", "acme.com_gpu")}},
		{"another bundle of the same devices", "bundle twin", []scene{ofBundle("twin", gpu, "a.sock")}},

		{"another bundle of other devices", "", []scene{installed, ofBundle("npu", "b.com/npu", "a.sock")}},
		{"another vendor", "", []scene{nic, daemon("x", "a.sock")}},
		{"another vendor's gpu", "", []scene{installed, advertises("gpu.zeta.com/z1"), daemon("x", "gpu.zeta.com-z1.sock")}},
		{"another gpu by the same name", "", []scene{counted, advertises("zeta.com/gpu"), daemon("x", "zeta-gpu.sock")}},
		{"the vendor's other card", "", []scene{installed, advertises("acme.com/gpu_vf"), daemon("acme-vf", "acme.com_gpu_vf")}},
		{"an idle plugin", "", []scene{installed, daemon("x")}},
		{"a storage driver", "", []scene{installed, runs("DaemonSet", "csi", "/var/lib/kubelet"), unsurveyed}},

		{"a count that is left over", "", []scene{counted}},
		{"a count that is left over, beside another vendor", "", []scene{counted, nic, daemon("x", "nic.sock")}},
		{"a count whose pod has just gone", "process dp in pod u?", []scene{counted, listens("u", "gpu.sock")}},
		{"our own pod, replaced since the survey", "", []scene{installed, listens("u", "gpu.sock")}},

		{"a count, and no survey", "a program that has no pod?", []scene{counted, unsurveyed}},
		{"a count and a pod, and no survey", "DaemonSet ns/x?", []scene{counted, daemon("x"), unsurveyed}},
		{"a pod, and no count or survey", "", []scene{daemon("x"), unsurveyed}},
		{"a listed pod, and no survey", "DaemonSet ns/listed", []scene{counted, daemon("listed"), daemon("x"), unsurveyed}},

		{"beside ours", "DaemonSet ns/x", []scene{installed, daemon("x", "acme.com_gpu")}},
		{"beside ours, on the host", "process dp on the host?", []scene{installed, listens("", "odd.sock")}},
		{"beside ours, and no survey", "DaemonSet ns/x?", []scene{installed, daemon("x"), unsurveyed}},
		{"back after a takeover", "DaemonSet ns/x", []scene{installed, nic, evicted, daemon("x"), unsurveyed}},
		{"with a resource to serve, and no survey", "", []scene{installed, nic, daemon("x"), unsurveyed}},
		{"of a known other kind, and no survey", "", []scene{installed, daemon("rdma-shared"), unsurveyed}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e := evidence(tc.scenes...)
			found := Judge(e)
			if got := verdict(found); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if e.Sockets == nil || !e.Placed {
				return
			}
			e.Sockets, e.Remembered = nil, found.Seen
			if got := verdict(Judge(e)); got != tc.want {
				t.Errorf("from what the survey left on record: got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestARuleThatNamesOnlyAContainerFitsOnlyPodsThatHaveIt(t *testing.T) {
	for container, want := range map[string]string{"acme-ctr": "DaemonSet ns/x", "nic-ctr": ""} {
		for _, survey := range []scene{listens("x", "nic.sock"), unsurveyed} {
			e := evidence(ofBundle("acme", gpu, "acme.com_gpu"), advertises("other.io/nic"), daemon("x"), survey)
			e.Content.Recipe.Workloads[0].Replaces = []recipe.Predecessor{{Container: "acme-ctr"}}
			e.Pods[1].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: container}}
			if got := verdict(Judge(e)); got != want {
				t.Errorf("with container %s: got %q, want %q", container, got, want)
			}
		}
	}
}

func TestAPluginOfTwoVendorsIsMixed(t *testing.T) {
	found := Judge(evidence(advertises(gpu), advertises("other.io/nic"), daemon("x", "gpu.sock", "nic.sock")))
	if len(found.Rivals) != 1 || !found.Rivals[0].Mixed {
		t.Errorf("got %+v", found.Rivals)
	}
}

// Whatever their sockets are called, plugins with resources of their own neither hide a rival nor are blamed with certainty.
func TestBystandersChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var scenes []scene
		for i := range random.IntN(4) {
			socket := []string{"nic%d.sock", "vendor%d.sock", "plugin-%d.sock"}[random.IntN(3)]
			scenes = append(scenes, advertises(corev1.ResourceName(fmt.Sprintf("vendor%d.io/nic%[1]d", i))),
				daemon(fmt.Sprint("b", i), fmt.Sprintf(socket, i)))
		}
		if random.IntN(2) == 0 {
			scenes = append(scenes, ofBundle("acme", gpu, "gpu.sock"))
		}
		if got := verdict(Judge(evidence(scenes...))); got != "" {
			t.Fatalf("with no rival: %s", got)
		}
		e := evidence(append(scenes, advertises(gpu), daemon("x", []string{"gpu.sock", "odd.sock"}[random.IntN(2)]))...)
		found := Judge(e)
		isX := func(p Plugin) bool { return p.DaemonSet() == "x" }
		if !slices.ContainsFunc(found.Rivals, isX) || slices.ContainsFunc(found.Rivals, func(p Plugin) bool { return p.Certain && !isX(p) }) {
			t.Fatalf("with the sockets %v: %s", e.Sockets.Open, verdict(found))
		}
	}
}
