package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/deployer"
)

const (
	ascendPlugins   = "name=ascend-device-plugin-ds"
	ascendExporters = "app=npu-exporter"
	ascend910       = "huawei.com/Ascend910"
	ascend310P      = "huawei.com/Ascend310P"
)

// ascendBuild builds a release from the deployer's resources tree into the lab's registry.
func ascendBuild(l *lab.Lab, version string, parts ...string) string {
	l.T().Helper()
	resources := l.TempDir()
	inputs := ascend.Inputs{Version: version, Archs: []string{runtime.GOARCH}, Tree: true, Parts: parts}
	if err := inputs.Write(l.T().Context(), resources); err != nil {
		l.T().Fatalf("writing the inputs: %v", err)
	}
	reference := lab.Registry + "/accel/ascend:" + version
	l.Accel("build", "ascend", "--inputs", resources, "--platform", "linux/"+runtime.GOARCH, "--to", reference, plainHTTP).OK()
	return reference
}

// ascendPods returns, by node, the selected pods that are not being deleted.
func ascendPods(l *lab.Lab, selector string) map[string]corev1.Pod {
	l.T().Helper()
	list, err := l.Client.CoreV1().Pods("").List(l.T().Context(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		l.T().Fatalf("listing pods: %v", err)
	}
	pods := map[string]corev1.Pod{}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods[pod.Spec.NodeName] = pod
		}
	}
	return pods
}

// ascendOwners says whose pod each node runs, as in "a=ours b=theirs".
func ascendOwners(l *lab.Lab, selector string) string {
	var owners []string
	for node, pod := range ascendPods(l, selector) {
		if pod.Labels[record.BundleLabel] == "" {
			owners = append(owners, node+"=theirs")
		} else {
			owners = append(owners, node+"=ours")
		}
	}
	slices.Sort(owners)
	return strings.Join(owners, " ")
}

// ascendForbidTwoPlugins fails the test if a node ever has two device plugin pods at once.
func ascendForbidTwoPlugins(t *testing.T, l *lab.Lab) {
	t.Helper()
	w, err := l.Client.CoreV1().Pods("").Watch(context.WithoutCancel(t.Context()), metav1.ListOptions{LabelSelector: ascendPlugins})
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	t.Cleanup(func() { w.Stop(); <-done })
	go func() {
		defer close(done)
		holder := map[string]types.UID{}
		for event := range w.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok || pod.Spec.NodeName == "" {
				continue
			}
			switch other := holder[pod.Spec.NodeName]; {
			case event.Type == watch.Deleted || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
				// A pod whose containers have ended may be listed for a moment longer.
				if other == pod.UID {
					delete(holder, pod.Spec.NodeName)
				}
			case other != "" && other != pod.UID:
				t.Errorf("%s came to %s while another plugin was there", pod.Name, pod.Spec.NodeName)
			default:
				holder[pod.Spec.NodeName] = pod.UID
			}
		}
	}()
}

// ascendAwaitMetrics waits until the exporter's Service has answered a node with each of the texts.
func ascendAwaitMetrics(l *lab.Lab, from string, texts ...string) {
	l.T().Helper()
	address := l.Kubectl("get", "service", "npu-exporter", "-n", "npu-exporter", "-o", "jsonpath={.spec.clusterIP}").OK()
	const get = `exec 3<>"/dev/tcp/$0/8082" && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3`
	l.WaitFor(30*time.Second, fmt.Sprintf("%q from /metrics", texts), func() bool {
		body := l.Node(from).Run("timeout", "2", "bash", "-c", get, address).Stdout
		texts = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(body, text) })
		return len(texts) == 0
	})
}

func ascendWantLabels(t *testing.T, l *lab.Lab, name string, want ...string) {
	t.Helper()
	node, err := l.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for key, value := range node.Labels {
		if !strings.Contains(key, "/") && key != "host-arch" && key != "servertype" || key == "node-role.kubernetes.io/worker" {
			got = append(got, key+"="+value)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s has the labels %v, want %v", name, got, want)
	}
}

func TestAscendTakeOver(t *testing.T) {
	const (
		worker, role = "workerselector=dls-worker-node", "node-role.kubernetes.io/worker=worker"
		password     = "s3cret-of-root"
	)
	cards := map[string]lab.Card{"train-1": lab.Ascend910B, "train-2": lab.Ascend910B, "infer": lab.Ascend310P, "plain": ""}
	l := lab.Start(t, lab.Spec{Nodes: []lab.Node{
		{Name: "plain", Proxy: lab.IPTables, Prepare: func(d lab.Disk) {
			d.PCI(lab.Slot(0), lab.Function{Vendor: "19e5", Device: "1822", Class: "020000", Driver: "hinic"})
		}},
		{Name: "train-1", Card: lab.Ascend910B, Proxy: lab.IPTables},
		{Name: "train-2", Card: lab.Ascend910B, Proxy: lab.IPTables},
		{Name: "infer", Card: lab.Ascend310P, Count: 2, Proxy: lab.IPTables},
	}})
	deployer.InstallRuntime(l, "train-1", "7.2.RC1")
	deployer.Run{Version: "7.2.RC1", Masters: []string{"plain"}, Workers: cards, Edit: strings.NewReplacer(
		"devicePlugin.log -logLevel=0", "devicePlugin.log -logLevel=-1 -hotReset=0",
		"- {name: NODE_NAME,", "- {name: KUBELET_PORT, value: '10251'}\n            - {name: NODE_NAME,",
	)}.Deploy(l)
	bundle := ascendBuild(l, "7.2.RC1")
	serving := func(l *lab.Lab) bool {
		return l.Allocatable("train-1", ascend910) == 8 && l.Allocatable("train-2", ascend910) == 8 && l.Allocatable("infer", ascend310P) == 2
	}
	l.Wait("the deployer's plugins", func() bool { return serving(l) })
	ascendForbidTwoPlugins(t, l)

	// inventory lists the nodes from the first to the named one, and a host that is gone.
	inventory := func(last string) string {
		file := filepath.Join(t.TempDir(), "inventory_file")
		if err := os.WriteFile(file, fmt.Appendf(nil,
			"[master]\r\n%[1]s ansible_ssh_pass=%[3]q\r\n[worker]\r\n%[1]s-%[2]s ansible_ssh_pass=%[3]q\r\n# gone\r\n10.200.0.99\r\n",
			l.Node("plain").Address, l.Node(last).Address, password), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	install := func(l *lab.Lab, reference string, flags ...string) lab.Result {
		return l.Accel(append([]string{"install", reference, plainHTTP, "--yes"}, flags...)...)
	}
	oldSpecs := func(l *lab.Lab) string {
		return l.Kubectl("get", "daemonsets", "-A", "-l", "!"+record.BundleLabel, "-o", "jsonpath={.items[*].spec}").OK()
	}
	asDeployed, firstPods := oldSpecs(l), ascendPods(l, ascendPlugins)
	wantOwners := func(t *testing.T, l *lab.Lab, selector, want string) {
		t.Helper()
		l.WaitFor(20*time.Second, selector+" to be "+want, func() bool { return ascendOwners(l, selector) == want })
	}
	wantUntouched := func(t *testing.T, l *lab.Lab, nodes ...string) {
		t.Helper()
		pods := ascendPods(l, ascendPlugins)
		for _, node := range nodes {
			if pod := pods[node]; pod.UID != firstPods[node].UID || pod.Status.ContainerStatuses[0].RestartCount != 0 {
				t.Errorf("the plugin on %s was restarted", node)
			}
		}
	}
	o := operator{l, t}

	o.step("install names the DaemonSets and stops", func(o operator) {
		wantText(o.Lab, install(o.Lab, bundle).Exits(1).Stderr, "--adopt",
			"kube-system/ascend-device-plugin-daemonset-910", "kube-system/ascend-device-plugin3-daemonset-310p", "npu-exporter/npu-exporter")
		if oldSpecs(o.Lab) != asDeployed {
			o.t.Error("the deployer's DaemonSets were changed")
		}
	})
	o.step("a network policy that the team removed does not come back unannounced", func(o operator) {
		const caution = "is new to the adopted workload"
		o.Accel("discover", bundle, plainHTTP).OK()
		if plan := install(o.Lab, bundle, "--adopt", "--dry-run").OK(); strings.Contains(plan, caution) {
			o.t.Errorf("Huawei's policy is in place, and the plan says:\n%s", plan)
		}
		o.Kubectl("delete", "networkpolicies", "--all", "-n", "npu-exporter").OK()
		wantText(o.Lab, install(o.Lab, bundle, "--adopt", "--dry-run").OK(), caution)
	})
	o.step("adoption honours the selector", func(o operator) {
		install(o.Lab, bundle, "--adopt", "-l", "kubernetes.io/hostname=train-2").OK()
		wantOwners(o.t, o.Lab, ascendPlugins, "infer=theirs train-1=theirs train-2=ours")
		wantUntouched(o.t, o.Lab, "train-1", "infer")
	})
	o.step("rollback to 0 restores the deployer's DaemonSets", func(o operator) {
		o.Accel("rollback", "ascend", "0", "--yes").OK()
		wantOwners(o.t, o.Lab, ascendPlugins, "infer=theirs train-1=theirs train-2=theirs")
		o.Wait("every device", func() bool { return serving(o.Lab) })
		if got := oldSpecs(o.Lab); got != asDeployed {
			o.t.Errorf("the DaemonSets are now\n%s\nand were\n%s", got, asDeployed)
		}
		wantUntouched(o.t, o.Lab, "train-1", "infer")
	})
	o.step("adoption keeps to the inventory", func(o operator) {
		install(o.Lab, bundle, "--adopt", "--inventory", inventory("train-2")).OK()
		wantOwners(o.t, o.Lab, ascendPlugins, "infer=theirs train-1=ours train-2=ours")
		wantUntouched(o.t, o.Lab, "infer")
	})
	o.step("adoption of every node", func(o operator) {
		result := install(o.Lab, bundle, "--adopt", "--inventory", inventory("infer"), "--set", "noded=true").Exits(0)
		output := result.Stdout + result.Stderr
		wantText(o.Lab, output, "10.200.0.99", "ascend-docker-runtime is not installed")
		if stored := o.Kubectl("get", "nodes,daemonsets,jobs", "-A", "-o", "yaml").OK(); strings.Contains(output+stored, password) {
			o.t.Error("the inventory's password was printed or stored")
		}
		wantOwners(o.t, o.Lab, ascendPlugins, "infer=ours train-1=ours train-2=ours")
		wantOwners(o.t, o.Lab, ascendExporters, "infer=ours train-1=ours train-2=ours")
		if !serving(o.Lab) {
			o.t.Error("install ended before every device was allocatable")
		}
		ascendWantLabels(o.t, o.Lab, "plain", worker, role, "nodeDEnable=on", "masterselector=dls-master-node")
		ascendWantLabels(o.t, o.Lab, "train-1", worker, role, "nodeDEnable=on", "accelerator=huawei-Ascend910", "accelerator-type=module-910b-8")
		ascendWantLabels(o.t, o.Lab, "infer", worker, role, "nodeDEnable=on", "accelerator=huawei-Ascend310P")
		wantText(o.Lab, o.Node("infer").Shell("cat /etc/vnpu.cfg; stat -c %u:%a /var/log/mindx-dl/devicePlugin").OK(),
			"recover:disable", "9000:750")
		ascendAwaitMetrics(o.Lab, "plain", `exporterVersion="v7.2.RC1"`, `model_name="910B"`, `model_name="310P"`)
	})
	var parts ascendParts
	o.step("the other parts refuse an upstream Volcano and a pair that is not supported", parts.refusals)
	o.step("adoption of the other parts", parts.adoption)
	o.step("an upgrade waits for ascend-docker-runtime", func(o operator) {
		bundle = ascendBuild(o.Lab, "26.1.0", ascend.Parts()...)
		wantText(o.Lab, strings.ToLower(install(o.Lab, bundle, "--dry-run", "--set", "allowOldRuntime=true").OK()), "driver", "25.5.1",
			"ascend-docker-runtime", "7.2.rc1")
		wantText(o.Lab, install(o.Lab, bundle).Exits(1).Stderr, "train-1", "ascend-docker-runtime is 7.2.RC1", "allowOldRuntime")
	})
	o.step("an upgrade to 26.1 keeps what was carried over", func(o operator) {
		deployer.InstallRuntime(o.Lab, "train-1", "26.1.0")
		install(o.Lab, bundle).OK()
		if !serving(o.Lab) {
			o.t.Error("install ended before every device was allocatable")
		}
		plugins := ascendPods(o.Lab, ascendPlugins)
		for _, pod := range plugins {
			wantText(o.Lab, o.Kubectl("logs", "-n", pod.Namespace, pod.Name).OK(), "v26.1.0", "-logLevel=-1", "-hotReset=0", "-volcanoType=true",
				"-enable-healthz=true")
			wantText(o.Lab, pod.Spec.String(), "KUBELET_PORT", "CriticalAddonsOnly")
		}
		if nodes := slices.Sorted(maps.Keys(plugins)); len(nodes) != 3 {
			o.t.Errorf("plugins run on %v, want the three nodes with NPUs", nodes)
		}
		ascendAwaitMetrics(o.Lab, "plain", `exporterVersion="v26.1.0"`)
		for _, pod := range ascendPods(o.Lab, ascendExporters) {
			if log := o.Kubectl("logs", "-n", pod.Namespace, pod.Name).OK(); strings.Contains(log, "[ERROR]") {
				o.t.Errorf("the exporter on %s complains:\n%s", pod.Spec.NodeName, log)
			}
		}
		o.Accel("status", "ascend").OK()
	})
	o.step("the upgrade has left the job running, and a smoke pod goes through Volcano", parts.afterUpgrade)
	o.step("an exporter that waits for its driver is not Ready", func(o operator) {
		o.Node("infer").Disk().Write(ascend.DriverLibrary, "error -8005\n", 0o444)
		broken := ascendPods(o.Lab, ascendExporters)["infer"]
		o.Kubectl("delete", "pod", "-n", broken.Namespace, broken.Name).OK()
		o.Wait("the new exporter to fail its probe", func() bool {
			pod := ascendPods(o.Lab, ascendExporters)["infer"]
			return pod.Name != "" && strings.Contains(o.Kubectl("get", "events", "-n", pod.Namespace, "--field-selector",
				"involvedObject.name="+pod.Name).OK(), "Readiness probe failed") &&
				strings.Contains(o.Kubectl("logs", "-n", pod.Namespace, pod.Name).Stdout, "-8005")
		})
		wantText(o.Lab, o.Accel("status", "ascend").Exits(3).Stdout, "infer", "PodNotReady")
	})
	o.step("uninstall leaves the job and gives the deployer its Deployments back", parts.uninstall)
}
