package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
)

// testNVIDIA goes on from the demo, whose NVIDIA node runs NVIDIA's own programs on a fake driver.
func testNVIDIA(t *testing.T, l *lab.Lab, bundle string) {
	const node, gpu = demo.NVIDIANode, demo.NVIDIAResource
	install := func(l *lab.Lab, flags ...string) map[string]amdOutcome {
		return amdInstall(l, 0, append([]string{bundle}, flags...)...)
	}

	t.Run("a pod gets one of four GPUs and the library through CDI", func(t *testing.T) {
		l := l.For(t)
		wantOneGPU(l, "nvidia-user", nvidia.DriverVersion)
		wantText(l, l.Node(node).Run("nvidia-ctk", "cdi", "list").OK(), "k8s.device-plugin.nvidia.com/gpu=GPU-")
		l.Node(node).Run("grep", "-r", "nvidia", "/etc/containerd").Exits(1)
		amdWantLabels(l, node, "nvidia.com/gpu.product=NVIDIA-L4", "nvidia.com/gpu.count=4", "nvidia.com/gpu.memory=23034",
			"nvidia.com/cuda.driver-version.full="+nvidia.DriverVersion)
		l.Kubectl("delete", "pod", "nvidia-user").OK()
		smoke := doctorDecode[doctorResult](l, l.Accel("doctor", "nvidia", "--smoke", "-o", "json").Exits(0))
		if len(smoke.Findings) > 0 || len(smoke.Smoke) != 1 || len(smoke.Smoke[0].Devices) != 3 {
			t.Errorf("want a smoke pod with one GPU and two control nodes, got %+v", smoke)
		}
	})

	t.Run("a GPU with a critical Xid leaves allocatable", func(t *testing.T) {
		l := l.For(t)
		l.Node(node).Run("touch", nvidia.XidFile(2)).OK()
		l.Wait("the GPU to leave", func() bool { return l.Allocatable(node, gpu) == 3 })
		wantText(l, l.Accel("status", "nvidia").Stdout, "Degraded", "only 3 of 4 devices are allocatable")
		doctorAwait(t, l, "CriticalXid", node, "Xid=79")
		l.Node(node).Run("rm", nvidia.XidFile(2)).OK()
	})

	t.Run("a changed driver restarts the plugin, also behind an absolute link", func(t *testing.T) {
		l := l.For(t)
		const version = "595.45.04"
		disk := l.Node(node).Disk()
		disk.NVIDIADriver(version)
		disk.Symlink(nvidia.LibraryDir+"/libnvidia-ml.so."+version, nvidia.LibraryDir+"/libnvidia-ml.so.1")
		install(l)
		amdWantLabels(l, node, "nvidia.com/cuda.driver-version.major=595")
		amdWantAllocatable(l, node, gpu, 4)
		runGPUPod(l, "new-driver", node, version)
	})

	t.Run("time-slicing and the exporter", func(t *testing.T) {
		l := l.For(t)
		install(l, "--set", "timeSlicing=3", "--set", "renameShared=true", "--set", "exporter=true", "--set", "networkPolicy=false")
		amdWantAllocatable(l, node, gpu+".shared", 12)
		address := l.Kubectl("get", "pods", "--namespace=kube-system", "--selector=app.kubernetes.io/name=nvidia-dcgm-exporter",
			"--output=jsonpath={.items[0].status.podIP}").OK()
		wantText(l, l.Node(node).Run("busybox", "wget", "-qO-", "http://"+address+":9400/metrics").OK(), `device="nvidia3"`)
		install(l, "--reset-values")
	})

	t.Run("a runtime without CDI is served only under the flag", func(t *testing.T) {
		l := l.For(t)
		const old = "nvidia-old"
		l.AddNode(lab.Node{Name: old, Card: lab.L4, Count: 2, OS: lab.Rocky9, Prepare: func(d lab.Disk) {
			d.Trust(demo.Registry, "")
			d.PCI("0000:03:00.1", lab.Function{Vendor: "10de", Device: "22ba", Class: "040300"})
		}})
		wantText(l, install(l)[old].String(), "Skipped NoCDI", "--allow-runtime-restart")
		amdWantAllocatable(l, old, gpu, 0)
		wantText(l, install(l, "--allow-runtime-restart")[old].String(), "Ready", "through NVIDIA's runtime")
		amdWantAllocatable(l, old, gpu, 2)
		l.Node(old).Run("rpm", "--query", "nvidia-container-toolkit-base").OK()
		runGPUPod(l, "old-runtime", old, nvidia.DriverVersion)
	})
}

// runGPUPod has a pod on the node ask for one GPU, checks what it gets, and removes it.
func runGPUPod(l *lab.Lab, pod, node, driver string) {
	l.T().Helper()
	l.Apply(demo.DevicePod(pod, demo.NVIDIAResource) + "  nodeSelector: {kubernetes.io/hostname: " + node + "}\n")
	l.Kubectl("wait", "--for=condition=Ready", "pod/"+pod, "--timeout=90s").OK()
	wantOneGPU(l, pod, driver)
	l.Kubectl("delete", "pod", pod).OK()
}

func wantOneGPU(l *lab.Lab, pod, driver string) {
	l.T().Helper()
	devices := strings.Fields(l.Kubectl("exec", pod, "--", "sh", "-c", "cd /dev; ls nvidia*").OK())
	others := slices.DeleteFunc(slices.Clone(devices), regexp.MustCompile(`^nvidia\d$`).MatchString)
	if len(devices) != 3 || !slices.Equal(others, []string{"nvidia-uvm", "nvidiactl"}) {
		l.T().Fatalf("%s has the device nodes %v, want one GPU's and the two that all share", pod, devices)
	}
	l.Kubectl("exec", pod, "--", "test", "-s", nvidia.LibraryDir+"/libnvidia-ml.so."+driver).OK()
}
