//go:build linux

package containerd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
)

const (
	criV2 = `plugins."io.containerd.grpc.v1.cri"`
	// ownSetting is in most of the configurations, and no advice may cost it.
	ownSetting = "own.test/pause:1"
	v2Head     = "version = 2\n[" + criV2 + "]\n  sandbox_image = '" + ownSetting + "'\n"
	hubMirror  = "[" + criV2 + ".registry]\n[" + criV2 + ".registry.mirrors]\n" +
		"[" + criV2 + ".registry.mirrors.\"docker.io\"]\n  endpoint = ['https://hub.test']\n"
	dropIn  = "/etc/containerd/conf.d/99-vendor.toml"
	imports = "imports = ['/etc/containerd/conf.d/*.toml']\n"
)

// setup is a way in which nodes are configured. Each has the shape of its maker's files: their version, tables and imports.
type setup struct {
	name   string
	majors []int
	// kubelet and suffix are what the distribution adds to the kubelet's version, and to containerd's.
	kubelet, suffix string
	files           func(*node) hosttest.Files
}

func only(config string) func(*node) hosttest.Files {
	return func(*node) hosttest.Files { return hosttest.Files{mainConfig: config} }
}

func k3s(config string) func(*node) hosttest.Files {
	return func(n *node) hosttest.Files {
		n.config = k3sDir + "/config.toml"
		return hosttest.Files{n.config: config}
	}
}

// deployer is what ascend-deployer leaves: every default written out, and Huawei's runtime in the place of runc.
func deployer(n *node) hosttest.Files {
	const runtime = "BinaryName = '/usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime'"
	return hosttest.Files{mainConfig: strings.NewReplacer(
		`BinaryName = ""`, runtime, `BinaryName = ''`, runtime,
		"imports = []", "imports = ['"+mainConfig+"']",
	).Replace(n.run("containerd", "config", "default"))}
}

func setups() []setup {
	both, first, second := []int{1, 2}, []int{1}, []int{2}
	const images = "plugins.'io.containerd.cri.v1.images'"
	v3 := func(head, hostsDir string) string {
		return fmt.Sprintf("version = 3\n%s[%s.pinned_images]\n  sandbox = %q\n[%[2]s.registry]\n  config_path = %[4]q\n", head, images,
			ownSetting, hostsDir)
	}
	v2 := func(hostsDir string) string {
		return fmt.Sprintf("%s[%s.registry]\n  config_path = %q\n", v2Head, criV2, hostsDir)
	}
	return []setup{
		{name: "no file", majors: both, files: func(*node) hosttest.Files { return nil }},
		{name: "no version", majors: both, files: only("[plugins.cri]\n  sandbox_image = '" + ownSetting + "'\n")},
		{name: "only tables beneath the CRI's", majors: both, files: only("version = 2\n[" + criV2 + ".cni]\n  bin_dir = '/usr/lib/cni'\n")},
		{name: "ascend-deployer", majors: both, files: deployer},
		{name: "Olares with mirrors", majors: both, kubelet: "+k3s1", files: only(v2Head + hubMirror)},
		{name: "Olares with version 3", majors: second, kubelet: "+k3s1", files: only(v3(imports, "/etc/containerd/certs.d"))},
		{name: "k3s", majors: both, kubelet: "+k3s1", suffix: "-k3s1", files: k3s(v2(k3sDir + "/certs.d"))},
		{name: "k3s with version 3", majors: second, kubelet: "+k3s1", suffix: "-k3s1", files: k3s(v3("", k3sDir+"/certs.d"))},
		{name: "mirrors with version 3", majors: second,
			files: only("version = 3\n[" + images + ".registry.mirrors.'docker.io']\n  endpoint = ['https://hub.test']\n")},
		{name: "a tls table", majors: first,
			files: only(v2Head + "[" + criV2 + ".registry.configs.'other.test'.tls]\n  insecure_skip_verify = true\n")},
		{name: "another folder", majors: both, files: only(v2("/srv/hosts"))},
		{name: "a list of folders", majors: both, files: only(v2("/srv/hosts:/etc/docker/certs.d"))},
		{name: "a drop-in", majors: both, files: func(*node) hosttest.Files {
			return hosttest.Files{mainConfig: imports + v2Head, dropIn: v2Head}
		}},
		{name: "mirrors in a drop-in", majors: both, files: func(*node) hosttest.Files {
			return hosttest.Files{mainConfig: imports + v2Head, dropIn: v2Head + hubMirror}
		}},
	}
}

// onEachSetup runs a test on a node of each setup and release. The daemon is yet to be started.
func onEachSetup(t *testing.T, majors []int, test func(*testing.T, *node, setup)) {
	onEach(t, setups(), majors, test)
}

func onEach(t *testing.T, setups []setup, majors []int, test func(*testing.T, *node, setup)) {
	for _, s := range setups {
		for _, major := range s.majors {
			if !slices.Contains(majors, major) {
				continue
			}
			t.Run(fmt.Sprintf("%s on containerd %d", s.name, major), func(t *testing.T) {
				t.Parallel()
				n := newNode(t, major)
				n.write(s.files(n))
				test(t, n, s)
			})
		}
	}
}

// configFile is the last of the node's files, which in every setup is the one with the CRI's settings.
func (n *node) configFile() string {
	if n.Exists(dropIn) {
		return dropIn
	}
	return n.config
}

// keepsSettings returns a check that the daemon still has what the node's owner set.
func (n *node) keepsSettings() func() {
	dump := func() string { return n.run("containerd", "--config", n.config, "config", "dump") }
	var before string
	if n.Exists(n.config) {
		before = dump()
	}
	own := slices.DeleteFunc([]string{ownSetting, "hub.test", "other.test", "ascend-docker-runtime", "/usr/lib/cni"},
		func(s string) bool { return !strings.Contains(before, s) })
	return func() {
		n.t.Helper()
		for _, setting := range own {
			if !strings.Contains(dump(), setting) {
				n.t.Errorf("the advice cost the setting %s", setting)
			}
		}
	}
}
