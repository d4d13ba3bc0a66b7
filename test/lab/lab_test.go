package lab_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/lab/runtimetest"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m.Run)) }

func TestLab(t *testing.T) {
	l := lab.Start(t, lab.Spec{Nodes: []lab.Node{
		{Name: "amd-1", Card: lab.MI300X, Count: 2, Containerd: 2, Proxy: lab.NFTables, Labels: map[string]string{"rack": "a"}},
		{Name: "npu-1", Card: lab.Ascend910B, OS: lab.Rocky9, Proxy: lab.IPTables},
	}})

	t.Run("nodes are as described", func(t *testing.T) {
		const fields = "{.metadata.labels.rack} {.status.nodeInfo.osImage} {.status.nodeInfo.containerRuntimeVersion}"
		got := l.For(t).Kubectl("get", "nodes", "--output", "jsonpath={range .items[*]}"+fields+";{end}").OK()
		for _, want := range []string{"a ubuntu 24.04 containerd://2.", "; rocky 9.4 containerd://1.6"} {
			if !strings.Contains(got, want) {
				t.Errorf("nodes are %q, want %q among them", got, want)
			}
		}
	})

	t.Run("the runtime step", func(t *testing.T) {
		agent := runtimetest.Agent(l.For(t))
		for name, node := range map[string]string{"containerd 1": "npu-1", "containerd 2": "amd-1"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				runtimetest.Exercise(t, l, node, agent)
			})
		}
	})

	t.Run("there is no way out", func(t *testing.T) {
		if routes := l.For(t).Run("ip", "route", "show", "default").OK(); routes != "" {
			t.Errorf("the lab has the default route %q", routes)
		}
		links, err := net.Interfaces()
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range links {
			if link.Flags&net.FlagUp != 0 && link.Name != "lo" && link.Name != "lab0" && !strings.HasPrefix(link.Name, "node") {
				t.Errorf("the lab has the interface %s", link.Name)
			}
		}
	})

	t.Run("pods pull from a registry with TLS and a login, and reach services", func(t *testing.T) {
		l := l.For(t)
		r := l.AddRegistry(lab.RegistrySpec{Port: 5443, TLS: true, Login: true, ReadOnly: true})
		l.PullSecret(r, "default", "login")
		for _, node := range []string{"amd-1", "npu-1"} {
			l.Kubectl("run", node, "--image", r.Address+"/lab/busybox:1", "--restart=OnFailure",
				"--overrides", `{"spec": {"nodeName": "`+node+`", "imagePullSecrets": [{"name": "login"}]}}`,
				"--", "nc", "10.96.0.1", "443", "-e", "true").OK()
		}
		l.Kubectl("wait", "pods", "--all", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s").OK()
	})

	t.Run("a reboot keeps the disk and shows new cards", func(t *testing.T) {
		node := l.For(t).Node("amd-1")
		node.Shell("echo kept >/etc/kept; touch /run/lost").OK()
		node.Stop()
		node.Disk().Cards(lab.ExampleX1, 1)
		node.Start()
		got := node.Shell("cat /etc/kept /sys/bus/pci/devices/*/vendor; ls /dev/example*; test ! -e /run/lost -a ! -e /dev/kfd").OK()
		const want = "kept\n0x1234\n/dev/example0\n"
		if got != want {
			t.Errorf("after the reboot: %q, want %q", got, want)
		}
	})

	t.Run("the audit log outlasts a restart and holds only the plugin's users", func(t *testing.T) {
		l := l.For(t)
		l.Kubectl("create", "namespace", "first", "--kubeconfig", l.KubeconfigOf(lab.PluginUser)).OK()
		l.Daemon(lab.APIServer).Restart()
		l.Kubectl("create", "namespace", "second").OK()
		l.Kubectl("create", "namespace", "third", "--kubeconfig", l.KubeconfigOf(lab.LimitedUser)).Exits(1)
		var codes []int
		for _, request := range l.Requests() {
			if request.Writes() {
				codes = append(codes, request.Code)
			}
		}
		if len(codes) != 2 || codes[0] != 201 || codes[1] != 403 {
			t.Errorf("writes were answered with %v, want 201 and 403", codes)
		}
	})
}
