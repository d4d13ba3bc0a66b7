package ascend

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

// everyPart turns on the parts that come as zips.
func everyPart() pairs {
	return pairs{"scheduler": "true", "operator": "true", "clusterd": "true", "nodedDaemon": "true"}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

func find(t *testing.T, p *plan.Plan, kind, name string) *unstructured.Unstructured {
	t.Helper()
	i := slices.IndexFunc(p.Objects, func(obj *unstructured.Unstructured) bool { return obj.GetKind() == kind && obj.GetName() == name })
	if i < 0 {
		t.Fatalf("the plan has no %s %s", kind, name)
	}
	return p.Objects[i]
}

func TestAPartThatTheBundleLacks(t *testing.T) {
	npu := server{name: "a", cards: "d802"}
	twoZips := release(t, "26.1.0")
	wantWords(t, "the images of two zips", imageNames(twoZips.Lock), "accel-agent ascend-k8sdeviceplugin npu-exporter")
	if twoZips.Lock.FormatVersion != 1 {
		t.Errorf("a bundle of two zips has format %d, which the first release cannot open", twoZips.Lock.FormatVersion)
	}
	_, err := install{content: twoZips, set: pairs{"nodedDaemon": "true"}}.plan(npu)
	wantError(t, err, "Ascend-mindxdl-noded_26.1.0_linux-x86_64.zip", "Ascend-mindxdl-noded_26.1.0_linux-aarch64.zip")
	_, err = install{content: twoZips, set: pairs{"dl": "true"}}.plan(npu)
	wantError(t, err, "-volcano_26", "-ascend-operator_26", "-clusterd_26", "-noded_26")

	old := stored(t, build.Options{Inputs: writeInputs(t, ascend.Inputs{Version: "7.2.RC1", Parts: ascend.Parts()})})
	_, err = install{content: old, set: pairs{"scheduler": "true"}}.plan(npu)
	wantError(t, err, "7.2.RC1 cannot hold")

	inputs := writeInputs(t, ascend.Inputs{Parts: []string{ascend.NodeD, ascend.ClusterD}})
	absent := ascend.ZipName(ascend.NodeD, ascend.Newest, "arm64")
	if err := os.Remove(filepath.Join(inputs, absent)); err != nil {
		t.Fatal(err)
	}
	var warnings string
	half := stored(t, build.Options{Inputs: inputs, Values: pairs{"clusterd": "false"}, Warn: func(w string) { warnings += w }})
	if len(half.Lock.Images) != len(twoZips.Lock.Images) || !strings.Contains(warnings, absent) {
		t.Errorf("with one part refused and half of another, the bundle has %v, and the build warned %q", imageNames(half.Lock), warnings)
	}
	_, err = buildAscend(t, build.Options{Inputs: inputs, Values: pairs{"nodedDaemon": "true"}})
	wantError(t, err, "1 input is missing", absent)

	if err := os.Truncate(filepath.Join(inputs, ascend.ZipName(ascend.ClusterD, ascend.Newest, "arm64")), 100); err != nil {
		t.Fatal(err)
	}
	_, err = buildAscend(t, build.Options{Inputs: inputs})
	wantError(t, err, "cut short", "--set NAME=false: clusterd")
}

func TestAnUnaskedPartPullsNothing(t *testing.T) {
	inputs := writeInputs(t, ascend.Inputs{Parts: []string{ascend.Volcano, ascend.NodeD}}, ascend.Inputs{Version: "7.3.0", Runtime: true})
	otherRelease := must(filepath.Glob(filepath.Join(inputs, "*7.3.0*.zip")))(t)
	for _, name := range append(otherRelease, filepath.Join(inputs, "alpine_latest_aarch64.tar")) {
		if err := os.Remove(name); err != nil {
			t.Fatal(err)
		}
	}
	var warnings []string
	content := stored(t, build.Options{Inputs: inputs, Warn: func(w string) { warnings = append(warnings, w) }})
	wantWords(t, "the images", imageNames(content.Lock), "accel-agent ascend-k8sdeviceplugin noded npu-exporter")
	const tar = "tar of docker.io/library/alpine:latest for linux/arm64 under --inputs"
	if len(warnings) != 1 || !strings.Contains(warnings[0], tar) {
		t.Errorf("the build warned %q", warnings)
	}
	_, err := install{content: content, set: pairs{"scheduler": "true"}}.plan(server{name: "a", cards: "d802"})
	wantError(t, err, tar)

	for _, opts := range []build.Options{
		{Values: pairs{"scheduler": "true"}},
		{Values: pairs{"dl": "true", "operator": "false", "clusterd": "false", "runtime": "false"}},
		{Values: pairs{"volcanoBase": "docker.io/library/alpine:latest"}},
		{Parts: []string{"scheduler"}},
	} {
		opts.Inputs = inputs
		_, err := buildAscend(t, opts)
		wantError(t, err, "image docker.io/library/alpine:latest", "404")
	}
}

func imageNames(lock bundle.Lock) (names []string) {
	for _, image := range lock.Images {
		names = append(names, image.Name)
	}
	return names
}

func TestParts(t *testing.T) {
	for _, tc := range []struct {
		version, kubernetes, volcano, plugin string
		tree                                 bool
		// supported gives the Volcano that a Kubernetes version gets, or "" where the install is refused.
		supported pairs
	}{
		{"7.3.0", "v1.28.2", "1-9", "volcano-npu_v7.3.0_linux-aarch64.so", true, pairs{"v1.20.4": "1.7", "v1.29.9+k3s1": "1.9", "v1.30.0": ""}},
		{"26.1.0", "v1.34.3", "1-12", "volcano-npu_v26.1.0.so", false, pairs{"v1.18.0": "", "v1.22.1": "1.12", "v1.35.0-eks-1": ""}},
	} {
		t.Run(tc.version, func(t *testing.T) {
			inputs := writeInputs(t, ascend.Inputs{Version: tc.version, Tree: tc.tree, Parts: ascend.Parts()})
			b := must(buildAscend(t, build.Options{Inputs: inputs}))(t)
			in := install{content: contentOf(t, b), kubernetes: tc.kubernetes}
			t.Run("images", func(t *testing.T) { checkPartImages(t, b, tc.volcano, tc.plugin) })
			t.Run("each is off until it is set", func(t *testing.T) { checkPartsAreOff(t, in, release(t, tc.version)) })
			t.Run("the whole set", func(t *testing.T) { checkWholeSet(t, in, tc.volcano) })
			t.Run("one without another", func(t *testing.T) { checkPartsAlone(t, in) })
			for kubernetes, want := range tc.supported {
				in.kubernetes, in.set = kubernetes, pairs{"scheduler": "true"}
				switch input, err := in.input(); {
				case want == "":
					wantError(t, err, "UnsupportedVolcano", kubernetes)
				case err != nil || input.Values["volcanoVersion"][0] != want:
					t.Errorf("%s gets Volcano %v and the error %v, want %s", kubernetes, input.Values["volcanoVersion"], err, want)
				}
			}
		})
	}
}

func checkPartImages(t *testing.T, b *bundle.Bundle, volcano, plugin string) {
	registry := registrytest.Start(t)
	for image, files := range map[string]pairs{
		"vc-scheduler-" + volcano:          {"/vc-scheduler": "9000 500", "/plugins/" + plugin: "9000 400", "/lib/ld-musl-aarch64.so.1": "0 755"},
		"vc-controller-manager-" + volcano: {"/vc-controller-manager": "9000 500", "/lib/ld-linux-aarch64.so.1": "0 777"},
		"ascend-operator":                  {"/usr/local/bin/ascend-operator": "9000 500"},
		"clusterd":                         {"/usr/local/bin/clusterd": "0 555", "/home/hwMindX/fdConfig.yaml": "9000 440"},
		"noded":                            {"/usr/local/bin/noded": "0 550", "/usr/local": "0 755", "/usr/local/fdConfig.yaml": "0 440"},
	} {
		modes, _ := unpack(t, pull(t, b, registry, image, "arm64"))
		for file, want := range files {
			if modes[file] != want {
				t.Errorf("%s of %s has owner and mode %q, want %q", file, image, modes[file], want)
			}
		}
	}
}

func checkPartsAreOff(t *testing.T, in install, twoZips record.Content) {
	for _, in.set = range []pairs{nil, {"noded": "true", "volcano": "true"}} {
		npu := server{name: "a", cards: "d802"}
		got, want := must(in.plan(npu))(t), must(install{content: twoZips, set: in.set}.plan(npu))(t)
		if len(got.Objects) != len(want.Objects) || !maps.Equal(got.Nodes[0].To, want.Nodes[0].To) ||
			len(got.Nodes[0].Steps) != len(want.Nodes[0].Steps) {
			t.Errorf("with %v, the parts in the bundle change the plan: %+v, want %+v", in.set, got.Nodes[0], want.Nodes[0])
		}
	}
}

func checkWholeSet(t *testing.T, in install, volcano string) {
	in.set = everyPart()
	p := must(in.plan(server{name: "a", cards: "d802"}, server{name: "no-npu"}))(t)
	var order []string
	for _, wave := range plan.Waves(&in.content.Recipe, p.Objects, nil) {
		for _, obj := range wave.Programs {
			if obj.GetKind() == "Deployment" {
				order = append(order, obj.GetName())
			}
		}
		if wave.MovesNodes {
			order = append(order, "nodes")
		}
		order = append(order, "/")
	}
	if got := strings.Join(order, " "); got != "volcano-scheduler volcano-controllers / ascend-operator-manager / clusterd / nodes /" {
		t.Errorf("the order is %s", got)
	}
	master := corev1.Taint{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}
	var millicores int64
	for _, name := range []string{"volcano-scheduler", "volcano-controllers", "ascend-operator-manager", "clusterd"} {
		obj := find(t, p, "Deployment", name)
		pod := must(render.PodSpec(obj))(t)
		strategy, _, _ := unstructured.NestedString(obj.Object, "spec", "strategy", "type")
		tolerates := slices.ContainsFunc(pod.Tolerations, func(tol corev1.Toleration) bool { return tol.Key == master.Key })
		if strategy != "Recreate" || !tolerates || len(pod.NodeSelector) > 0 || !strings.Contains(pod.Containers[0].Image, "@sha256:") {
			t.Errorf("%s has the strategy %q and the pod %s", name, strategy, pod)
		}
		millicores += pod.Containers[0].Resources.Requests.Cpu().MilliValue()
		healthz := slices.Contains(pod.Containers[0].Args, "-enable-healthz=true")
		if obj.GetNamespace() == "mindx-dl" && healthz != (volcano == "1-12") {
			t.Errorf("%s has the flags %v", name, pod.Containers[0].Args)
		}
	}
	if millicores > 500 {
		t.Errorf("the Deployments ask for %dm CPU, which a small cluster may not have", millicores)
	}
	// Only the plugin of 7.3.0 needs its name put right for the node.
	if inits := must(render.PodSpec(find(t, p, "Deployment", "volcano-scheduler")))(t).InitContainers; len(inits) == 2 != (volcano == "1-9") {
		t.Errorf("the scheduler has the init containers %v", inits)
	}
	if volcano == "1-12" && !record.IsEditable(find(t, p, "ConfigMap", "clusterd-config-cm")) {
		t.Error("an install would undo the admin's edits of clusterd-config-cm")
	}
	find(t, p, "CustomResourceDefinition", "ascendjobs.mindxdl.gitee.com")
	if podOf(p, "noded") == nil || len(p.Nodes[1].To) > 0 || p.Nodes[0].Labels["nodeDEnable"] == nil {
		t.Errorf("NodeD and its label are not on just the node with an NPU: %v, %v", p.Nodes[0].To, p.Nodes[1].To)
	}
	if !slices.Contains(podOf(p, "device-plugin").Containers[0].Args, "-volcanoType=true") || p.Nodes[0].Done.SmokeScheduler != "volcano" {
		t.Errorf("the plugin is not in Volcano mode, or its smoke pod would go to the scheduler %q", p.Nodes[0].Done.SmokeScheduler)
	}
}

func checkPartsAlone(t *testing.T, in install) {
	npu := server{name: "a", cards: "d802"}
	for _, tc := range []struct{ set, has, want string }{
		{"scheduler=true", "", `"useClusterInfoManager":"false"`},
		{"scheduler=true", "clusterd", `"useClusterInfoManager":"true"`},
		{"scheduler=true clusterd=true presetVirtualDevice=false", "", `"presetVirtualDevice":"false","useClusterInfoManager":"true"`},
		{"scheduler=true", "otherVolcano", "UpstreamVolcano"},
		{"scheduler=true clusterd=true", "probedClusterd", map[bool]string{true: "NewerDeployment"}[in.content.Lock.Version == "7.3.0"]},
		{"operator=true", "", "NoVolcano"},
		{"clusterd=true", "", "NoVolcano"},
		{"scheduler=true volcanoVersion=1.7", "", map[bool]string{true: "UnsupportedVolcano"}[in.kubernetes == "v1.34.3"]},
	} {
		in.set, in.has = pairs{}, strings.Fields(tc.has)
		for word := range strings.FieldsSeq(tc.set) {
			name, setting, _ := strings.Cut(word, "=")
			in.set[name] = setting
		}
		p, err := in.plan(npu)
		if tc.want != "" && !strings.HasPrefix(tc.want, `"`) {
			wantError(t, err, tc.want)
			continue
		}
		conf, _, _ := unstructured.NestedString(find(t, must(p, err)(t), "ConfigMap", "volcano-scheduler-configmap").Object,
			"data", "volcano-scheduler.conf")
		if !strings.Contains(conf, tc.want) {
			t.Errorf("%+v: the scheduler's settings are\n%s", tc, conf)
		}
	}
	in.set, in.has = pairs{"operator": "true"}, []string{"podGroups", "otherVolcano"}
	if p := must(in.plan(npu))(t); slices.Contains(podOf(p, "device-plugin").Containers[0].Args, "-volcanoType=true") {
		t.Error("the operator, beside another Volcano, has put the plugin in Volcano mode")
	}
}
