package recipes

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const (
	nvidiaNode = "vendor=10de card=2330 class=030200 packages=deb cdi=on default=runc nvidia.state=ready nvidia.ready=8 nvidia.units=8 " +
		"nvidia.product=NVIDIA-H100 nvidia.memory=81559 nvidia.root=/ nvidia.library=/usr/lib64/libnvidia-ml.so.1 nvidia.uvm=true " +
		"nvidia.driverVersion=580.65.06 nvidia.driverMajor=580 nvidia.fullToolkit=false "
	ownToolkit = "nvidia.fullToolkit=true nvidia.ctk=/usr/bin/nvidia-ctk nvidia.hooks=true "
	oldToolkit = ownToolkit + "nvidia.hooks=false "
	twoModels  = "nvidia.modelsDiffer=true nvidia.product= nvidia.memory= "
	uniformMIG = "nvidia.migGPUs=8 nvidia.migProfiles=1g.10gb nvidia.migUniform=true nvidia.units=56 "
	mixedMIG   = "nvidia.migGPUs=1 nvidia.migProfiles=1g.10gb,3g.40gb nvidia.migUniform=false nvidia.units=10 "

	throughCDI     = "--device-list-strategy=cdi-annotations,cdi-cri"
	throughRuntime = "--device-list-strategy=envvar"
)

// nvidiaInput is an install with values on one node, which differs from a healthy one by words.
func nvidiaInput(t *testing.T, content record.Content, values, words string) plan.Input {
	t.Helper()
	rev := &record.Revision{Number: 1, Content: content}
	rev.Settings.Values, rev.Settings.Source.Repository = settings(values), "registry.example/accel"
	vars, err := plan.Values(rev, nil)
	check(t, err)
	node, set := surveyed("gpu", nvidiaNode+words), settings(nvidiaNode+words)
	facts := node.Survey.Summary.Facts
	facts.OS.Packages, facts.Runtime.CDI, facts.Runtime.DefaultProgram = set["packages"], set["cdi"], set["default"]
	facts.Runtime.Version, facts.Runtime.CDIDirs = cmp.Or(set["release"], "2.1.0"), strings.Fields(set["dirs"])
	return plan.Input{Revision: rev, Values: vars, Nodes: []plan.Snapshot{node}, Copies: render.Copies{MakeNew: true}}
}

// nvidiaOutcome words a plan for one node: its state, labels, notes and pods.
func nvidiaOutcome(t *testing.T, in plan.Input) string {
	t.Helper()
	planned, err := plan.Make(in)
	if err != nil {
		return "error: " + err.Error()
	}
	node := planned.Nodes[0]
	text := fmt.Sprintf("%s(%s) units=%d %s\n", node.Done.State, node.Done.Reason, node.Done.Units, node.Done.Notes)
	labels := plan.WithLabels(nil, node.Done.Switches.Follow(node.From.Changes(node.To)))
	labels = plan.WithLabels(labels, node.Labels)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		text += key + "=" + labels[key] + "\n"
	}
	for _, set := range planned.DaemonSets {
		pod, err := yaml.Marshal(set.Object.Spec.Template)
		check(t, err)
		text += string(pod)
		for _, settings := range set.Copies {
			text += fmt.Sprint(settings.Object["data"])
		}
	}
	return text
}

// wantTexts checks that got has each text, and none of those that start with !.
func wantTexts(t *testing.T, name, got string, texts []string) {
	t.Helper()
	for _, text := range texts {
		if part, unwanted := strings.CutPrefix(text, "!"); strings.Contains(got, part) == unwanted {
			t.Errorf("%s: want %q in:\n%s", name, text, got)
		}
	}
}

func TestNVIDIARules(t *testing.T) {
	content := stored(t, "nvidia", "packageKinds=deb")
	skipped := func(reason string) []string { return []string{"Skipped(" + reason + ")", "!containers:"} }
	for _, c := range []struct {
		values, node string
		want         []string
	}{
		{"", "", []string{
			"Ready() units=8 []", throughCDI, "gpu.product=NVIDIA-H100\n", "gpu.count=8", "gpu.memory=81559", "driver-version.full=580.65.06",
			"type: CharDevice", "!--config-file", "!--cdi-feature-flags", "!exporter",
		}},
		{"", "nvidia.state=no-driver", append(skipped("NoDriver"), "!nvidia.com/gpu")},
		{"", "nvidia.state=nouveau", skipped("Nouveau")},
		{"", "nvidia.state=passthrough", skipped("PassedThrough")},
		{"", "nvidia.state=vgpu-host", skipped("VGPUHost")},
		{"", "label:nvidia.com/gpu.workload.config=vm-vgpu", skipped("VGPUHost")},
		{"", "nvidia.state=no-library", skipped("NoDriverLibrary")},
		{"", "nvidia.state=mismatch", skipped("DriverMismatch")},
		{"", "nvidia.state=no-fabric-manager", skipped("NoFabricManager")},
		{"", "class=040300", []string{"NoDevice"}},
		{"", "class=068000", []string{"NoDevice"}},
		{"", "nvidia.passedThrough=2 nvidia.units=6", []string{"Ready() units=6 [2 of 8 GPUs"}},
		{"timeSlicing=2 migStrategy=single", uniformMIG + twoModels, []string{"Ready", "several models", "!gpu.product", "!gpu.memory"}},
		{"", ownToolkit + "nvidia.uvm=false", skipped("NoUVM")},
		{"", "nvidia.root=/run/nvidia/driver", []string{"Ready", "--driver-root=/run/nvidia/driver", "path: /run/nvidia/driver"}},

		{"", "cdi=off", skipped("NoCDI")},
		{"", "cdi=unsupported", skipped("NoCDI")},
		{"", "cdi= runtime=dockershim", skipped("NoCDI")},
		{"", "cdi= default= runtime=isulad", skipped("NoCDI")},
		{"", "dirs=/etc/cdi", skipped("CDIFolderNotRead")},
		{"", "dirs=/run/cdi", []string{"Ready", throughCDI}},
		{"", "default= runtime=cri-o release=1.29.1", []string{"Ready", throughCDI, "no-additional-gids"}},
		{"", "release=1.7.15", []string{"Ready", throughCDI, "no-additional-gids"}},
		{"", "default=nvidia-container-runtime", []string{"Ready", throughCDI, "NVIDIA_VISIBLE_DEVICES, as CUDA"}},
		{"", "cdi=off default=nvidia-container-runtime", []string{"Ready", throughRuntime, "NVIDIA_VISIBLE_DEVICES, as CUDA"}},
		{"runtimeClass=nvidia", "cdi=off", []string{"Ready", throughRuntime, "  runtimeClassName: nvidia"}},

		{"", ownToolkit, []string{"Ready", throughCDI, "toolkit skipped"}},
		{"", oldToolkit, skipped("ToolkitTooOld")},
		{"", oldToolkit + "nvidia.fullToolkit=false", []string{"Ready", throughCDI}},
		{"", oldToolkit + "default=nvidia-container-runtime", []string{"Ready", throughRuntime}},
		{"toolkit=false", "", skipped("NoToolkit")},
		{"toolkit=false", "nvidia.ctk=/usr/local/bin/nvidia-ctk nvidia.hooks=true", []string{"Ready", "hook-path=/usr/local/bin/nvidia-ctk"}},
		{"", "nvidia.ctk=/usr/local/bin/nvidia-ctk nvidia.hooks=false", []string{"Ready", "!hook-path"}},
		{"", "packages=rpm", skipped("NoToolkit")},
		{"", "packages=", skipped("NoToolkit")},
		{"toolkitSource=repository", "packages=rpm", []string{"Ready", throughCDI}},

		{"timeSlicing=10", "", []string{"units=80", "replicas: 10}", "renameByDefault: false", "H100-SHARED", "gpu.replicas=10"}},
		{"timeSlicing=2 renameShared=true", "", []string{"units=16", "renameByDefault: true", "!-SHARED"}},
		{"timeSlicing=0", "", []string{"units=8", "!--config-file"}},
		{"", uniformMIG, skipped("MIGEnabled")},
		{"migStrategy=single", uniformMIG, []string{"units=56", "--mig-strategy=single", "H100-MIG-1g.10gb\n", "gpu.count=56", "!gpu.memory"}},
		{"migStrategy=single timeSlicing=2", uniformMIG, []string{"units=112", "H100-MIG-1g.10gb-SHARED"}},
		{"migStrategy=single", mixedMIG, skipped("MIGNotUniform")},
		{"migStrategy=mixed", mixedMIG, []string{"Ready() units=10", "--mig-strategy=mixed"}},
		{"migStrategy=mixed", "nvidia.migGPUs=8", skipped("NoMIGDevices")},
		{"migStrategy=mixed timeSlicing=2", mixedMIG, skipped("MIGNotShared")},
		{"exporter=true", "kubelet=/data/kubelet", []string{"DCGM_EXPORTER_LISTEN", "path: /data/kubelet/pod-resources"}},
	} {
		wantTexts(t, c.values+" on "+c.node, nvidiaOutcome(t, nvidiaInput(t, content, c.values, c.node)), c.want)
	}
}

func TestNVIDIAPluginRestartsOnlyForAChangedDriver(t *testing.T) {
	content := stored(t, "nvidia", "")
	hash := func(words string) string {
		planned, err := plan.Make(nvidiaInput(t, content, "", words))
		check(t, err)
		return planned.DaemonSets[0].Hash
	}
	if hash("") == hash("nvidia.driverVersion=595.10") {
		t.Error("another driver leaves the pod as it is")
	}
	if hash("nvidia.migLayout=aa") == hash("nvidia.migLayout=bb") {
		t.Error("other MIG devices of the same number and profiles leave the pod as it is")
	}
	if hash("") != hash("nvidia.ctk=/usr/bin/nvidia-ctk nvidia.hooks=true nvidia.toolkitVersion=1.20.2") {
		t.Error("the toolkit that an install adds changes the pod at the next")
	}
}

func TestNVIDIAIsLeftOutOnlyIfNoFlagCouldHelp(t *testing.T) {
	content := stored(t, "nvidia", "")
	for words, unusable := range map[string]bool{"": false, "cdi=off": false, uniformMIG: false, "nvidia.state=nouveau": true} {
		node := nvidiaInput(t, content, "", words).Nodes[0]
		if why := plan.Unusable(&content.Recipe, node.Node, node.Survey.Summary.Facts); (why != "") != unusable {
			t.Errorf("%s: got %q", words, why)
		}
	}
}

func TestNVIDIAHashesArePinned(t *testing.T) {
	p, content := &pins{t: t}, stored(t, "nvidia", "")
	for _, values := range []string{"", "timeSlicing=4 migStrategy=single exporter=true"} {
		for _, words := range []string{"", "arch=arm64", "release=1.7.15", "cdi=off default=nvidia-container-runtime"} {
			planned, err := plan.Make(nvidiaInput(t, content, values, words))
			check(t, err)
			fmt.Fprintf(p, "%q on %q -> %s\n", values, words, daemonSetsOf(planned, planned.Nodes[0]))
		}
	}
	p.compare("testdata/nvidia.txt")
}

// otherPlugin returns a DaemonSet with a pod template, and its pod on the node.
func otherPlugin(t *testing.T, template string) (appsv1.DaemonSet, *corev1.Pod) {
	t.Helper()
	ds := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "nvidia", Name: "old"}}
	check(t, yaml.UnmarshalStrict([]byte(template), &ds.Spec.Template))
	owner := metav1.NewControllerRef(&ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
	return ds, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ds.Namespace, OwnerReferences: []metav1.OwnerReference{*owner}}}
}

func TestNVIDIATakeOver(t *testing.T) {
	content := stored(t, "nvidia", "")
	chart := func(env, sidecar string) string {
		return `{metadata: {labels: {app.kubernetes.io/name: nvidia-device-plugin}}, spec: {
  containers: [` + sidecar + `{name: nvidia-device-plugin-ctr, command: [nvidia-device-plugin],
    volumeMounts: [{name: mps, mountPath: /mps}],
    env: [{name: MPS_ROOT, value: /run/nvidia/mps}, ` + env + `]}],
  volumes: [{name: mps, hostPath: {path: /run/nvidia/mps}}]}}`
	}
	const operator = `{metadata: {labels: {app: nvidia-device-plugin-daemonset}}, spec: {
  nodeSelector: {nvidia.com/gpu.deploy.device-plugin: "true"},
  containers: [{name: nvidia-device-plugin, command: [/bin/sh, -c], args: [/bin/entrypoint.sh], env: [
    {name: MIG_STRATEGY, value: single}, {name: DEVICE_LIST_STRATEGY, value: envvar},
    {name: NVIDIA_CDI_HOOK_PATH, value: /usr/local/nvidia/x}]}]}}`
	configured, mounts := chart("{name: CONFIG_FILE, value: /config/config.yaml}", "{name: sidecar}, "),
		chart("{name: DEVICE_LIST_STRATEGY, value: volume-mounts}, {name: DEVICE_ID_STRATEGY, value: index}", "")
	prefixed := chart("{name: DEVICE_LIST_STRATEGY, value: cdi-annotations}, {name: CDI_ANNOTATION_PREFIX, value: nvidia.cdi.k8s.io/}", "")
	for name, c := range map[string]struct {
		template, values, node string
		want                   []string
	}{
		"static manifest": {`{metadata: {labels: {name: nvidia-device-plugin-ds}},
  spec: {containers: [{name: any, args: [--fail-on-init-error=false]}]}}`,
			"", "", []string{"Ready", "evict.nvidia", "!fail-on-init"}},
		"chart on CDI":        {mounts, "", "", []string{"Ready", "evict.nvidia", throughCDI, "!volume-mounts", "value: index", "!MPS_ROOT"}},
		"chart on a runtime":  {mounts, "", "cdi=off default=nvidia-container-runtime", []string{"strategy=volume-mounts", "!envvar"}},
		"prefix on CDI":       {prefixed, "", "", []string{"Ready", throughCDI, "!nvidia.cdi.k8s.io"}},
		"prefix on a runtime": {prefixed, "", "cdi=off default=nvidia-container-runtime", []string{"prefix=nvidia.cdi.k8s.io/"}},
		"chart with no CDI":   {mounts, "", "cdi=off", []string{"Skipped(NoCDI)", "!evict.nvidia"}},
		"chart with MIG":      {chart("{name: MIG_STRATEGY, value: mixed}", ""), "", mixedMIG, []string{"Ready", "--mig-strategy=mixed"}},
		"MIG names change":    {chart("{name: MIG_STRATEGY, value: mixed}", ""), "migStrategy=single", "", []string{"error:", "would rename"}},
		"settings file":       {configured, "", "", []string{"error:", "--config-file=/config/config.yaml", "--set timeSlicing"}},
		"settings file given": {configured, "timeSlicing=4", "", []string{"Ready() units=32", "!/config/config.yaml"}},
		"feature discovery": {strings.Replace(chart("", ""), "nvidia-device-plugin-ctr", "gpu-feature-discovery-ctr", 1),
			"", "", []string{"Ready", "!evict.nvidia"}},
		"operator": {operator, "", "label:nvidia.com/gpu.deploy.device-plugin=true", []string{
			"Ready", "\nnvidia.com/gpu.deploy.device-plugin=false", "--mig-strategy=single", throughCDI, "!/usr/local/nvidia",
		}},
	} {
		in := nvidiaInput(t, content, c.values, c.node)
		ds, pod := otherPlugin(t, c.template)
		adopt.MarkSwitch(&content.Recipe, &ds)
		in.Adopt, in.Predecessors, in.Nodes[0].Pods = true, []appsv1.DaemonSet{ds}, []*corev1.Pod{pod}
		wantTexts(t, name, nvidiaOutcome(t, in), c.want)
	}
}

func TestNVIDIAManualNamesEveryValueAndReason(t *testing.T) {
	manual, err := os.ReadFile("../../docs/nvidia.md")
	check(t, err)
	r := stored(t, "nvidia", "").Recipe
	var names []string
	for _, value := range r.Values {
		names = append(names, value.Name)
	}
	for _, c := range r.Checks {
		if c.Action == "skip" {
			names = append(names, c.Reason)
		}
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/nvidia.md does not name %s", name)
		}
	}
}
