package recipes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// A changed hash restarts that workload's pods on every cluster, so make generate leaves these files alone.
const pinAdvice = "If the change is meant, say in CHANGELOG.md which pods restart, " +
	"and run: ACCEL_UPDATE=1 go test -run Pinned ./test/recipes"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// settings reads words of the form key=value. A later word wins.
func settings(words string) map[string]string {
	set := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		set[key] = value
	}
	return set
}

// stored returns a built-in recipe as a revision stores it. The images' digests are made up, since real ones depend on the compiler.
func stored(t *testing.T, name, buildValues string) record.Content {
	t.Helper()
	source, err := build.LoadBuiltin(name)
	check(t, err)
	// An optional part takes some of its manifests from the vendor's files, which this build lacks.
	set := settings(buildValues)
	for _, value := range source.Recipe.Values {
		_, given := set[value.Name]
		if value.Part != nil && !given {
			set[value.Name] = "false"
		}
	}
	vars, err := source.Recipe.Resolve(recipe.StageBuild, set, nil)
	check(t, err)
	narrowed, err := source.Recipe.Narrow(vars)
	check(t, err)
	data, err := json.Marshal(narrowed)
	check(t, err)
	content := record.Content{Manifests: map[string]string{}, Lock: bundle.Lock{Platforms: recipe.Platforms()}}
	check(t, json.Unmarshal(data, &content.Recipe))

	loader := manifests.Loader{Folder: inputs.Folder{FS: os.DirFS("../../manifests/" + name)}}
	for _, workload := range narrowed.Workloads {
		objects, err := loader.Load(t.Context(), strings.TrimPrefix(workload.Manifests, "manifests/"))
		check(t, err)
		text, err := manifests.Encode(objects)
		check(t, err)
		content.Manifests[workload.Name] = string(text)
	}
	for _, image := range append(narrowed.Images, recipe.Image{Name: bundle.AgentImage}, recipe.Image{Name: bundle.PackagesImage}) {
		content.Lock.Images = append(content.Lock.Images, bundle.Image{
			Name: image.Name, Digest: digest.FromString(image.Name),
			Platforms: []bundle.ImagePlatform{{Platform: "linux/amd64"}, {Platform: "linux/arm64"}},
		})
	}
	return content
}

// surveyed returns a node that words describe. A key with a dot is a probe's fact, and label:KEY is a node label.
func surveyed(name, words string) plan.Snapshot {
	const containerd, k3s = "/run/containerd/containerd.sock", "/run/k3s/containerd/containerd.sock"
	runtimes := map[string]protocol.Runtime{
		"":            {Name: "containerd", Version: "1.7.27", Socket: containerd, ContainerdSocket: containerd},
		"k3s":         {Name: "containerd", Version: "2.0.4-k3s2", Socket: k3s, ContainerdSocket: k3s},
		"dockershim":  {Name: "docker", Socket: "/run/dockershim.sock", ContainerdSocket: "/run/docker/containerd/containerd.sock"},
		"cri-dockerd": {Name: "docker", Socket: "/run/cri-dockerd.sock", ContainerdSocket: containerd},
		"isulad":      {Name: "isulad", Socket: "/run/isulad.sock"},
		"cri-o":       {Name: "cri-o", Socket: "/run/crio/crio.sock"},
	}
	set := settings("kubelet=/var/lib/kubelet arch=amd64 " + words)
	facts := &protocol.Facts{KubeletRoot: set["kubelet"], Runtime: runtimes[set["runtime"]], Vendor: map[string]string{}}
	if set["card"] != "" {
		facts.Cards = []protocol.Cards{{
			Vendor: set["vendor"], Device: set["card"], Class: cmp.Or(set["class"], "120000"), Subsystem: set["subsystem"], Count: 8,
		}}
	}
	node := &corev1.Node{}
	node.Name, node.Labels = name, map[string]string{}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.NodeInfo = corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: set["arch"]}
	for key, value := range set {
		label, isLabel := strings.CutPrefix(key, "label:")
		if isLabel {
			node.Labels[label] = value
		} else if strings.Contains(key, ".") {
			facts.Vendor[key] = value
		}
	}
	return plan.Snapshot{Node: node, Survey: &plan.Survey{Summary: &protocol.Summary{Facts: facts}}}
}

// pins collects what a recipe gives to nodes, as text.
type pins struct {
	strings.Builder
	t *testing.T
	// healthy describes the node from which the others differ.
	healthy string
}

// add plans an install, and writes one line for each node.
func (p *pins) add(content record.Content, values string, nodes []string, describe func(*plan.Plan, *plan.Node) []string) {
	p.t.Helper()
	rev := &record.Revision{Number: 1, Content: content}
	rev.Settings.Values, rev.Settings.Source.Repository = settings(values), "registry.example/accel"
	vars, err := plan.Values(rev, nil)
	check(p.t, err)
	in := plan.Input{Revision: rev, Values: vars, OverwriteLabels: true}
	for i, words := range nodes {
		in.Nodes = append(in.Nodes, surveyed(fmt.Sprintf("node-%03d", i), p.healthy+" "+words))
	}
	planned, err := plan.Make(in)
	check(p.t, err)
	fmt.Fprintln(p, strings.TrimSpace(content.Recipe.Version+" "+values))
	for i, words := range nodes {
		fmt.Fprintln(p, strings.Join(append([]string{" ", words, "->"}, describe(planned, planned.Nodes[i])...), " "))
	}
}

func (p *pins) compare(file string) {
	p.t.Helper()
	if os.Getenv("ACCEL_UPDATE") != "" {
		check(p.t, os.WriteFile(file, []byte(p.String()), 0o644))
	}
	pinned, err := os.ReadFile(file)
	check(p.t, err)
	if diff := gocmp.Diff(string(pinned), p.String()); diff != "" {
		p.t.Errorf("%s (-pinned +rendered):\n%s\n%s", file, diff, pinAdvice)
	}
}

func daemonSetsOf(p *plan.Plan, node *plan.Node) []string {
	var names []string
	for _, set := range p.DaemonSets {
		if node.To[set.Label] == set.Hash {
			names = append(names, set.Workload+"="+set.Hash)
		}
	}
	slices.Sort(names)
	return names
}

func labelsOf(_ *plan.Plan, node *plan.Node) []string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		labels = append(labels, key+"="+*node.Labels[key])
	}
	return labels
}

const healthyAscend = "vendor=19e5 card=d802 ascend.root=/usr/local/Ascend ascend.driverVersion=25.5.1 ascend.driverLoaded=true " +
	"ascend.smi=ok ascend.chips=8 ascend.runtimeActive=true ascend.runtimeVersion=26.1.0 ascend.localtime=true"

func TestAscendHashesArePinned(t *testing.T) {
	chips := []string{"card=d100", "card=d107 class=060400", "card=d500", "card=d801", "card=d802", "card=d803", "card=d806"}
	hosts := []string{
		"arch=arm64", "runtime=k3s", "runtime=dockershim", "runtime=cri-dockerd", "runtime=isulad", "runtime=cri-o",
		"kubelet=/data/kubelet", "kubelet=", "ascend.root=/opt/npu", "ascend.localtime=false", "ascend.runtimeActive=false",
	}
	p := &pins{t: t, healthy: healthyAscend}
	for _, version := range []string{"6.0.0", "7.2.RC1", "7.3.0", "26.0.1", "26.1.0"} {
		content := stored(t, "ascend", "version="+version)
		p.add(content, "", slices.Concat(chips, hosts), daemonSetsOf)
		p.add(content, "volcano=true", append(slices.Clone(chips), "runtime=dockershim"), daemonSetsOf)
		p.add(content, "volcano=true presetVirtualDevice=false", []string{"card=d500", "card=d801", "card=d802"}, daemonSetsOf)
		p.add(content, "mixedInsert=true exporterPort=9100", []string{"card=d500", "card=d802"}, daemonSetsOf)
	}
	p.compare("testdata/ascend-hashes.txt")
}

func TestAscendLabelsArePinned(t *testing.T) {
	const controlPlane = "label:node-role.kubernetes.io/control-plane="
	roles := []string{
		"card=", "card= arch=arm64", "card= " + controlPlane, controlPlane,
		"label:accelerator=its", "label:accelerator=its label:huawei.com/driver.version=25.5.1",
		"ascend.boardID=0x28 label:accelerator-type=its", "ascend.boardID=0x30 label:accelerator-type=its",
	}
	boards := []string{"card=d100", "card=d105", "card=d500", "card=d806"}
	boards = append(boards, "card=d801 ascend.boardID=0x02 ascend.chips=4", "card=d801 ascend.boardID=0x02 ascend.chips=7")
	for _, chip := range []struct{ id, boards, subsystems string }{
		{"d801", "01 02 03 06 21 24 27 28 30", "3004"},
		{"d802", "02 10 11 12 13 28 29 30 31 32 34 38 50 51 52 53 b0", "3000 3004 3005"},
		{"d803", "28 b0 b1 b2 b3", "0100 3000 3001 3002 3003 3004"},
	} {
		for board := range strings.FieldsSeq(chip.boards) {
			boards = append(boards, "card="+chip.id+" ascend.boardID=0x"+board)
		}
		for subsystem := range strings.FieldsSeq(chip.subsystems) {
			boards = append(boards, "card="+chip.id+" subsystem=19e5:"+subsystem)
		}
	}
	boards = append(boards, "card=d803 ascend.boardID=0xb0 subsystem=19e5:3003", "card=d803 ascend.boardID=0xb1 subsystem=19e5:3000")
	p := &pins{t: t, healthy: healthyAscend}
	p.add(stored(t, "ascend", ""), "", slices.Concat(roles, boards), labelsOf)
	p.add(stored(t, "ascend", "version=7.3.0"), "noded=true", roles, labelsOf)
	p.compare("testdata/ascend-labels.txt")
}

func TestAMDHashesAndLabelsArePinned(t *testing.T) {
	nodes := []string{
		"card=74a1", "arch=arm64", "runtime=dockershim", "kubelet=/data/kubelet", "kubelet=", "amd.partitionsDiffer=true",
		"card=1586 class=030000 amd.type=integrated", "amd.type=mixed", "amd.rocmVersion=", "amd.state=no-driver",
	}
	p := &pins{t: t, healthy: "vendor=1002 card=74a1 amd.state=ready amd.type=discrete amd.gfx=gfx942 amd.rocmVersion=7.1.1 amd.units=8"}
	content := stored(t, "amd", "")
	for _, values := range []string{"", "resourceNaming=mixed healthInterval=30", "labeller=true exporter=true"} {
		p.add(content, values, nodes, daemonSetsOf)
	}
	p.add(stored(t, "amd", "exporterVersion=v1.3.1"), "exporter=true", nodes[:1], daemonSetsOf)
	p.add(content, "", nodes[:1], labelsOf)
	p.add(content, "olaresLabels=true", nodes[6:], labelsOf)
	p.compare("testdata/amd.txt")
}
