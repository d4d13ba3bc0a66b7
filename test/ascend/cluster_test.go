package ascend

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

type pairs = map[string]string

// release returns a built release as a revision stores it.
func release(t *testing.T, version string) record.Content {
	t.Helper()
	return stored(t, build.Options{Inputs: writeInputs(t, ascend.Inputs{Version: version})})
}

func stored(t *testing.T, opts build.Options) record.Content {
	t.Helper()
	return contentOf(t, must(buildAscend(t, opts))(t))
}

func contentOf(t *testing.T, b *bundle.Bundle) record.Content {
	t.Helper()
	content := record.Content{Lock: b.Lock, Manifests: pairs{}}
	if err := json.Unmarshal(must(json.Marshal(b.Recipe))(t), &content.Recipe); err != nil {
		t.Fatal(err)
	}
	for workload, manifests := range b.Manifests {
		content.Manifests[workload] = string(manifests)
	}
	return content
}

// server is a surveyed node. Whatever is not given is as on a healthy containerd worker.
type server struct {
	name string
	// cards are PCI device ids, each with an optional /subsystem and @class.
	cards   string
	driver  string
	arch    string
	labels  pairs
	facts   pairs
	roles   []string
	runtime protocol.Runtime
	// servedBy are the other installer's DaemonSets that have a pod on it.
	servedBy []appsv1.DaemonSet
}

func (s server) snapshot() plan.Snapshot {
	facts := &protocol.Facts{KubeletRoot: "/var/lib/kubelet", Runtime: s.runtime, Vendor: pairs{}}
	if s.runtime.Name == "" {
		const socket = "/run/containerd/containerd.sock"
		facts.Runtime = protocol.Runtime{Name: "containerd", Version: "1.7.27", Socket: socket, ContainerdSocket: socket}
	}
	vendor := pairs{
		"root": "/usr/local/Ascend", "driverVersion": "25.5.1", "driverLoaded": "true", "smi": "ok", "chips": "8",
		"runtimeActive": "true", "runtimeVersion": "26.1.0", "soc": "false", "localtime": "true",
	}
	maps.Copy(vendor, s.facts)
	for key, value := range vendor {
		facts.Vendor["ascend."+key] = value
	}
	for card := range strings.FieldsSeq(s.cards) {
		card, class, given := strings.Cut(card, "@")
		if !given {
			class = "120000"
		}
		device, subsystem, _ := strings.Cut(card, "/")
		facts.Cards = append(facts.Cards, protocol.Cards{Vendor: "19e5", Device: device, Class: class, Subsystem: subsystem, Driver: s.driver,
			Count: 8})
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: s.labels}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.NodeInfo = corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64"}
	if s.arch != "" {
		node.Status.NodeInfo.Architecture = s.arch
	}
	snapshot := plan.Snapshot{Node: node, Listed: s.roles != nil, Roles: s.roles,
		Survey: &plan.Survey{Summary: &protocol.Summary{Facts: facts}}}
	for i := range s.servedBy {
		owner := metav1.NewControllerRef(&s.servedBy[i], appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
		snapshot.Pods = append(snapshot.Pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: s.servedBy[i].Namespace, OwnerReferences: []metav1.OwnerReference{*owner},
		}})
	}
	return snapshot
}

// install is the rest of what a plan depends on.
type install struct {
	content record.Content
	set     pairs
	// has names the cluster facts that are true.
	has       []string
	overwrite bool
	// kubernetes is the cluster's version.
	kubernetes string
}

// input is what a run has gathered once the checks of the cluster have passed.
func (in install) input() (plan.Input, error) {
	rev := &record.Revision{Number: 1, Content: in.content,
		Settings: record.Settings{Values: in.set, Source: record.Source{Repository: "registry.example/ascend"}}}
	cluster := recipe.Vars{"cluster.version": {in.kubernetes}}
	for _, fact := range in.content.Recipe.Cluster {
		cluster["cluster."+fact.Name] = []string{strconv.FormatBool(slices.Contains(in.has, fact.Name))}
	}
	values, err := plan.Values(rev, cluster)
	if err == nil {
		_, err = plan.CheckCluster(&in.content.Recipe, values)
	}
	return plan.Input{Revision: rev, Values: values, Cluster: cluster, Adopt: true, OverwriteLabels: in.overwrite}, err
}

func (in install) plan(servers ...server) (*plan.Plan, error) {
	input, err := in.input()
	if err != nil {
		return nil, err
	}
	for _, s := range servers {
		if s.roles != nil {
			input.Revision.Settings.Scope.Inventory = "listed"
		}
		input.Nodes, input.Predecessors = append(input.Nodes, s.snapshot()), append(input.Predecessors, s.servedBy...)
	}
	return plan.Make(input)
}

// podOf returns the pod that a plan gives its first node for a workload, or nil.
func podOf(p *plan.Plan, workload string) *corev1.PodSpec {
	for _, set := range p.DaemonSets {
		if set.Workload == workload && p.Nodes[0].To[set.Label] == set.Hash {
			return &set.Object.Spec.Template.Spec
		}
	}
	return nil
}

// mountsOf lists a pod's host paths, as "host" or, where it differs inside, "host:container".
func mountsOf(pod *corev1.PodSpec) []string {
	var mounts []string
	for _, mount := range pod.Containers[0].VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		host := strings.TrimSuffix(pod.Volumes[i].HostPath.Path+"/"+mount.SubPath, "/")
		mounts = append(mounts, strings.TrimSuffix(host+":"+mount.MountPath, ":"+host))
	}
	return mounts
}

func wantWords(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want)); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
