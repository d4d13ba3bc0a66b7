package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/doctor"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/deployer"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

type doctorResult struct {
	Findings []doctor.Finding
	Smoke    []doctor.Trial
}

func (r doctorResult) find(problem, node string) (doctor.Finding, bool) {
	i := slices.IndexFunc(r.Findings, func(f doctor.Finding) bool {
		return f.Problem == problem && (node == "" || slices.Contains(f.Nodes, node))
	})
	if i < 0 {
		return doctor.Finding{}, false
	}
	return r.Findings[i], true
}

func doctorDecode[T doctorResult | status.Report](l *lab.Lab, result lab.Result) (decoded T) {
	l.T().Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &decoded); err != nil {
		l.T().Fatalf("%v in:\n%s%s", err, result.Stdout, result.Stderr)
	}
	return decoded
}

// doctorAwait runs doctor until it finds the problem on the node, and checks that the finding has the texts.
func doctorAwait(t *testing.T, l *lab.Lab, problem, node string, texts ...string) {
	t.Helper()
	var found doctor.Finding
	l.Wait("doctor to find "+problem+" on "+node, func() (ok bool) {
		found, ok = doctorDecode[doctorResult](l, l.Accel("doctor", "-o", "json")).find(problem, node)
		return ok
	})
	wantText(l, found.Cause+"\n"+found.Cure+"\n"+found.Evidence, texts...)
}

// doctorNeighbours are Huawei's Volcano and the Prometheus operator, as far as an install can see them.
const doctorNeighbours = `---
{apiVersion: v1, kind: Namespace, metadata: {name: volcano-system}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: volcano-scheduler, namespace: volcano-system}, spec: {
  replicas: 0, selector: {matchLabels: {app: scheduler}}, template: {metadata: {labels: {app: scheduler}}, spec: {
    containers: [{name: scheduler, image: vc-scheduler, args: [--log_dir=/var/log/mindx-dl/volcano-scheduler]}]}}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: servicemonitors.monitoring.coreos.com}, spec: {
  group: monitoring.coreos.com, scope: Namespaced, names: {plural: servicemonitors, kind: ServiceMonitor},
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`

// TestAscendStatusAndDoctor installs on bare nodes, and then brings on the failures that users have reported.
func TestAscendStatusAndDoctor(t *testing.T) {
	const secret = "hush-0123456789"
	l := lab.Start(t, lab.Spec{Nodes: []lab.Node{
		{Name: "a", Card: lab.Ascend910B, Count: 4},
		{Name: "b", Card: lab.Ascend310P, Count: 2, Prepare: func(d lab.Disk) { d.Remove(ascend.NPUSMI) }},
		{Name: "no-driver", Card: lab.Ascend910, Prepare: func(d lab.Disk) { d.Remove("/usr/local/Ascend"); d.Remove("/dev/davinci_manager") }},
	}})
	l.Node("b").Shell("groupadd -g 9000 other && useradd -u 9000 -g 9000 other").OK()
	deployer.InstallRuntime(l, "a", "26.1.0", program.Inert)
	patch := filepath.Join(t.TempDir(), "patch.yaml")
	if err := os.WriteFile(patch, []byte(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: npu-exporter}, spec: {template: {spec: {
  containers: [{name: npu-exporter, env: [{name: PROXY_LOGIN, value: `+secret+`}], volumeMounts: [{name: socket, mountPath: /tmp/c.sock}]}],
  volumes: [{name: socket, hostPath: {path: /run/containerd/containerd.sock}}]}}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	l.Apply(doctorNeighbours)
	bundle := ascendBuild(l, "26.0.1")
	l.Accel("status", "ascend").Exits(1)
	watching := l.Background(l.AccelCommand("status", "--watch"))
	l.Accel("install", bundle, plainHTTP, "--patch", patch,
		"--arg", "exporter=-textMetricsFilePath="+secret, "--arg", "exporter=-endpoint=/var/run/containerd/containerd.sock").OK()
	run := func(name string, test func(*testing.T, *lab.Lab)) {
		t.Run(name, func(t *testing.T) { test(t, l.For(t)) })
	}
	restart := func(l *lab.Lab, selector, node string) {
		l.Kubectl("delete", "pods", "-A", "-l", selector, "--field-selector", "spec.nodeName="+node, "--wait=false").OK()
	}

	run("hosts and labels", func(t *testing.T, l *lab.Lab) {
		const worker, role = "workerselector=dls-worker-node", "node-role.kubernetes.io/worker=worker"
		ascendWantLabels(t, l, "a", worker, role, "accelerator=huawei-Ascend910", "accelerator-type=module-910b-8")
		wantText(l, l.Node("a").Shell("id hwMindX; stat -c '%n %u %a' /var/log/mindx-dl /var/log/mindx-dl/* /etc/vnpu.cfg").OK(),
			"uid=9000(hwMindX) gid=9000(hwMindX)", "mindx-dl 0 755", "devicePlugin 0 750", "npu-exporter 0 750", "vnpu.cfg 0 600")
		if got := l.Node("b").Shell("id -u other; ! id hwMindX").OK(); got != "9000\n" {
			t.Errorf("the account that has id 9000 now has %s", got)
		}
		l.Node("no-driver").Shell("! test -e /var/log/mindx-dl").OK()
	})
	run("the cluster's own parts choose the defaults", func(t *testing.T, l *lab.Lab) {
		wantText(l, strings.Join(ascendPods(l, ascendPlugins)["a"].Spec.Containers[0].Args, " "), "-volcanoType=true")
		l.Kubectl("get", "-n", "npu-exporter", "servicemonitor/npu-exporter", "namespace/mindx-dl").OK()
	})
	run("status", func(t *testing.T, l *lab.Lab) {
		// In Volcano mode, a pod that Volcano has not placed is served only if it takes every chip.
		defer func() { l.Kubectl("delete", "pod", "job").OK() }()
		l.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {nodeName: a, terminationGracePeriodSeconds: 0,
  containers: [{name: job, image: "` + lab.Busybox + `", command: [sleep, "600"], resources: {limits: {` + ascend910 + `: 4}}}]}}`)
		a := doctorDecode[status.Report](l, l.Accel("status", "-o", "json").Exits(0)).Bundles[0].Nodes[0]
		if a.State != record.Ready || a.Allocatable[ascend910] != 4 || a.InUse[ascend910] != 4 || a.Revision != 1 ||
			a.Report["driver"] != "25.5.1" {
			t.Errorf("node a is %+v", a)
		}
		wantText(l, l.Accel("status", "-o", "wide").OK(), "Skipped (NoDriver)", "ascend-docker-runtime=26.1.0", "npu-smi is in neither", "other")
		const installed = "(deployed): 2 Ready, 1 Skipped"
		l.Wait("the watch to show the install", func() bool { return watching.Done() || strings.Contains(watching.Stdout(), installed) })
		wantText(l, watching.Stdout()+watching.Stderr(), installed)
		watching.Signal(os.Interrupt)
		watching.Wait().OK()
	})
	run("warnings", func(t *testing.T, l *lab.Lab) {
		wantText(l, l.Accel("doctor").OK(), "warning: ascend: NoDriver on no-driver\n  Cause: there is no")
		doctorAwait(t, l, "RuntimeUnreachable", "a", "connecting to container runtime failed", "--arg")
		doctorAwait(t, l, "SocketMountedAsFile", "a", "folder /run/containerd")
		doctorAwait(t, l, "NoScraper", "", "app.kubernetes.io/name=prometheus")
		doctorAwait(t, l, "NoDriver", "no-driver", "install Huawei's NPU driver")
	})
	run("smoke", func(t *testing.T, l *lab.Lab) {
		wantText(l, l.Accel("doctor", "--smoke").OK(), "NotTried on a, b", "Volcano")
		l.Accel("install", plainHTTP, "--set", "volcano=false").OK()
		defer func() { l.Accel("rollback", "ascend").OK() }()
		// The runtime on a is inert.
		result := doctorDecode[doctorResult](l, l.Accel("doctor", "--smoke", "-o", "json").Exits(3))
		if _, ok := result.find("NoDeviceNodes", "a"); !ok || len(result.Smoke) != 2 ||
			!slices.Contains(result.Smoke[1].Devices, "/dev/davinci_manager") {
			t.Errorf("got %+v, want device nodes on b and none on a", result)
		}
		if left := l.Kubectl("get", "pods", "-A", "-l", record.TaskLabel+"=smoke", "-o", "name").OK(); left != "" {
			t.Errorf("smoke pods still hold devices: %s", left)
		}
	})
	run("collect", func(t *testing.T, l *lab.Lab) {
		archive := filepath.Join(t.TempDir(), "support.tar.gz")
		l.Accel("doctor", "--collect", archive).OK()
		content := l.Run("/bin/tar", "-xzOf", archive).OK()
		wantText(l, content, "PROXY_LOGIN", "-textMetricsFilePath=REDACTED", "device-plugin v26.0.1 starting", "RuntimeUnreachable", "25.5.1")
		if strings.Contains(content, secret) {
			t.Error("the archive holds a secret")
		}
	})
	run("a lost label and host file", func(t *testing.T, l *lab.Lab) {
		l.Kubectl("label", "node", "b", "accelerator-").OK()
		doctorAwait(t, l, status.ReasonLabelDrift, "b", "accelerator")
		l.Node("b").Disk().Remove("/etc/vnpu.cfg")
		wantText(l, l.Accel("status", "--refresh").Exits(3).Stdout, "HostDrift", "vnpu-config")
		restart(l, ascendPlugins, "b")
		doctorAwait(t, l, "HostPathMissing", "b", "/etc/vnpu.cfg")
		l.Accel("install", bundle, plainHTTP).OK()
		l.Accel("status").OK()
	})
	run("ascend-docker-runtime", func(t *testing.T, l *lab.Lab) { ascendRuntimeComesAndGoes(operator{l, t}, "26.0.1") })
	run("lost chips", func(t *testing.T, l *lab.Lab) {
		l.Node("a").Disk().Remove("/dev/davinci3")
		l.Node("b").Shell("rm /dev/davinci0 /dev/davinci1").OK()
		restart(l, ascendPlugins, "a")
		restart(l, ascendPlugins, "b")
		doctorAwait(t, l, status.ReasonShort, "a", "3 of 4")
		doctorAwait(t, l, "NotRegistered", "b", "restarts it")
	})
	run("driver faults, with the registry down", func(t *testing.T, l *lab.Lab) {
		l.Daemon(lab.RegistryDaemon).Stop()
		l.Node("a").Run("chmod", "777", "/usr/local/Ascend/driver/lib64").OK()
		l.Node("b").Disk().Write(ascend.DriverLibrary, "error -8005\n", 0o444)
		restart(l, ascendExporters, "a")
		restart(l, ascendPlugins, "b")
		doctorAwait(t, l, "DriverLibraryUnsafe", "a", "/usr/local/Ascend/driver/lib64: check uid")
		doctorAwait(t, l, "DriverNotReady", "b", "Reboot")
		l.Accel("status").Exits(3)
	})
	run("an image that cannot be pulled", func(t *testing.T, l *lab.Lab) {
		l.Node("a").Shell("ctr -n k8s.io images ls -q | grep -v lab/ | xargs ctr -n k8s.io images rm").OK()
		restart(l, ascendExporters, "a")
		doctorAwait(t, l, "CannotPull", "a", lab.Registry, "connection refused")
	})
	run("Pod Security", func(t *testing.T, l *lab.Lab) {
		l.Kubectl("label", "--overwrite", "namespace", "npu-exporter", "pod-security.kubernetes.io/enforce=baseline").OK()
		restart(l, ascendExporters, "b")
		doctorAwait(t, l, "PodSecurity", "b", "enforce=privileged")
	})
	run("a deleted DaemonSet", func(t *testing.T, l *lab.Lab) {
		l.Kubectl("delete", "daemonsets", "-n", "kube-system", "-l", record.Selector("ascend")).OK()
		doctorAwait(t, l, "DaemonSetMissing", "a", "install")
		l.Wait("status to fail outright", func() bool { return l.Accel("status").Status == 1 })
	})
}
