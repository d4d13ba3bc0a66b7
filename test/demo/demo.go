// Package demo shows the whole pipeline: it builds the built-in bundles from
// stand-ins for the vendors' files, and installs them on the lab.
package demo

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
)

// The demo's nodes, and the resources that those with cards end up with.
const (
	AscendNode     = "npu-1"
	AMDNode        = "amd-1"
	NVIDIANode     = "nvidia-1"
	PlainNode      = "cpu-1"
	AscendResource = "huawei.com/Ascend910"
	AMDResource    = "amd.com/gpu"
	NVIDIAResource = "nvidia.com/gpu"
)

// Registry is where the demo on the lab serves its bundles.
const Registry = lab.Hub + ":5050"

// Spec is the demo's lab.
func Spec() lab.Spec {
	trust := func(d lab.Disk) { d.Trust(Registry, "") }
	return lab.Spec{Nodes: []lab.Node{
		{Name: AscendNode, Card: lab.Ascend910B, Count: 8, Prepare: trust},
		{Name: AMDNode, Card: lab.MI300X, Count: 4, Prepare: trust},
		{Name: PlainNode, Prepare: trust},
		{Name: NVIDIANode, Card: lab.L4, Count: 4, Containerd: 2, Prepare: trust},
	}}
}

// Bundles returns the references of the three bundles in a registry.
func Bundles(registry string) []string {
	return []string{registry + "/accel/ascend:demo", registry + "/accel/amd:demo", registry + "/accel/nvidia:demo"}
}

// show runs commands and prints them, with their output.
type show struct {
	t   lab.T
	out io.Writer
	dir string
	// accel prepares a run of the plugin.
	accel func(args ...string) *exec.Cmd
	// emulated lists the other architectures whose programs must be able to run.
	emulated []string
}

// OnLab runs the demo on a lab that was started from [Spec].
// emulated lists the architectures, other than the machine's, whose images the caller will run afterwards.
func OnLab(l *lab.Lab, out io.Writer, emulated ...string) {
	s := show{t: l.T(), out: out, dir: l.TempDir(), accel: l.AccelCommand, emulated: emulated}
	s.serve(Registry, "--allow-anonymous-push")
	s.build(Registry, "--registry-plain-http")

	s.heading("Build NVIDIA's bundle, from NVIDIA's own programs")
	inputs, err := nvidia.Inputs(s.t.Context(), filepath.Join(s.dir, "nvidia-files"), Registry)
	s.check(err)
	s.run(slices.Concat([]string{"build", "nvidia"}, inputs, []string{"--to", Bundles(Registry)[2], "--registry-plain-http"})...)

	s.heading("Install all three")
	s.run(slices.Concat([]string{"install"}, Bundles(Registry), []string{"--registry-plain-http"})...)

	s.heading("Run a pod that asks for a device, for each vendor")
	l.Apply(DevicePod("npu-user", AscendResource) + "---\n" + DevicePod("gpu-user", AMDResource) + "---\n" +
		DevicePod("nvidia-user", NVIDIAResource))
	l.Kubectl("wait", "--for=condition=Ready", "pod/npu-user", "pod/gpu-user", "pod/nvidia-user", "--timeout=90s").OK()
	for _, pod := range []string{"npu-user", "gpu-user", "nvidia-user"} {
		l.Wait("the log of "+pod, func() bool { return l.Kubectl("logs", pod).OK() != "" })
		s.print("kubectl logs "+pod, l.Command("kubectl", "logs", pod))
	}

	s.heading("The result")
	s.run("status")
	s.print("head /etc/cdi/amd.json # on "+AMDNode, l.Node(AMDNode).Command("head", "/etc/cdi/amd.json"))
}

// WithoutLab runs the half of the demo that needs no cluster, in dir.
func WithoutLab(t lab.T, dir string, out io.Writer) {
	s := show{t: t, out: out, dir: dir, accel: func(args ...string) *exec.Cmd {
		cmd := exec.Command(lab.Plugin(), args...)
		cmd.Env = append(cmd.Environ(), "DOCKER_CONFIG="+dir, "KUBECTL_ACCEL_CACHE_DIR="+filepath.Join(dir, "cache"))
		return cmd
	}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	registry := listener.Addr().String()
	s.check(listener.Close())
	s.serve(registry)
	s.build(registry)

	s.heading("Copy one to a file, as for an air gap, and look inside")
	s.run("mirror", Bundles(registry)[0], "ascend.tar")
	s.run("verify", "ascend.tar")
	s.run("inspect", "ascend.tar")
}

func (s show) serve(address string, flags ...string) {
	s.heading("Serve a registry")
	args := append([]string{"registry", "serve", "--dir", "registry", "--listen", address}, flags...)
	fmt.Fprintf(s.out, "$ kubectl accel %s &\n", strings.Join(args, " "))
	cmd := s.accel(args...)
	cmd.Dir = s.dir
	server := lab.Background(s.t, cmd)
	for !lab.Listening(address) {
		if server.Done() {
			s.t.Fatalf("the registry has ended: %s", server.Stderr())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s show) build(registry string, flags ...string) {
	s.heading("Build Ascend's and AMD's bundles, from stand-ins for the vendors' files (the first run compiles for some minutes)")
	for _, arch := range []string{"amd64", "arm64"} {
		// Programs that never run are not compiled. For another architecture, that would compile gRPC and net/http a second time.
		files := ascend.Inputs{Archs: []string{arch}, Hollow: arch != runtime.GOARCH && !slices.Contains(s.emulated, arch)}
		s.check(files.Write(s.t.Context(), filepath.Join(s.dir, "ascend-files")))
	}
	s.run(append([]string{"build", "ascend", "--inputs", "ascend-files", "--to", Bundles(registry)[0]}, flags...)...)

	inputs, err := amd.Inputs(s.t.Context(), filepath.Join(s.dir, "amd-files"), registry)
	s.check(err)
	s.run(slices.Concat([]string{"build", "amd"}, inputs, []string{"--to", Bundles(registry)[1]}, flags)...)
}

func (s show) heading(text string) { fmt.Fprintf(s.out, "\n# %s\n", text) }

func (s show) run(args ...string) {
	line := strings.ReplaceAll(strings.Join(args, " "), s.dir+string(filepath.Separator), "")
	s.print("kubectl accel "+line, s.accel(args...))
}

func (s show) print(line string, cmd *exec.Cmd) {
	fmt.Fprintf(s.out, "$ %s\n", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, s.out, s.out
	lab.Background(s.t, cmd).Wait().OK()
}

func (s show) check(err error) {
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// DevicePod returns a pod that logs the accelerator's device nodes that it was given, and then holds them.
func DevicePod(name, resource string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: user
      image: %s
      command: [sh, -c, "find /dev -name 'davinci*' -o -name kfd -o -name 'renderD*' -o -name 'nvidia*' | sort; exec sleep 3600"]
      resources: {limits: {%s: 1}}
`, name, lab.Busybox, resource)
}
