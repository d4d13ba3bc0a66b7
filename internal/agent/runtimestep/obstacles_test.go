package runtimestep_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func TestUnsafeRuntimesGetTheEditToMake(t *testing.T) {
	const (
		k3sConfig = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
		dropIn    = "/etc/containerd/conf.d/z.toml"
		imports   = "imports = ['/etc/containerd/conf.d/*.toml']\n"
		edit      = `set 'default_runtime_name = "vendor"' under [` + cri + `.containerd]`
	)
	for _, c := range []struct {
		setup
		// later is written once the runtime runs, and unit overrides its properties.
		later  files
		unit   string
		advice []string
	}{
		{setup: setup{"k3s", "containerd://1.7.27-k3s1", files{
			"/proc/5/cmdline": "k3s server", "/run/k3s/containerd/containerd.sock": "", k3sConfig: ownConfig,
		}}, advice: []string{"k3s rewrites", "config.toml.tmpl", edit, "'SystemdCgroup = true'", "systemctl restart k3s"}},
		{setup: setup{"an import that replaces the table", containerd16, files{configTOML: imports + ownConfig, dropIn: ownConfig}},
			advice: []string{"would override", "in " + dropIn, edit}},
		{setup: setup{"an import that sets the default", containerd2, files{
			configTOML: imports + ownConfig, dropIn: "[" + cri + ".containerd]\ndefault_runtime_name = 'runc'",
		}}, advice: []string{"in " + dropIn, edit}},
		{setup: setup{"a generated file", containerd16, files{configTOML: "# Ansible managed\n" + ownConfig}},
			advice: []string{"made from", edit}},
		{setup: setup{"a read-only file", containerd16, files{
			configTOML: ownConfig, "/proc/1/mountinfo": "1 0 8:1 / / rw - ext4\n2 1 8:2 / /etc/containerd ro,nodev - ext4\n",
		}}, advice: []string{"read-only", edit}},
		{setup: setup{"an inline table", containerd16, files{configTOML: "version = 2\n[" + cri + "]\ncontainerd = {snapshotter = 'x'}"}},
			advice: []string{"without rewriting", edit}},
		{setup: setup{"another wrapper", containerd16, files{configTOML: ownConfig + "BinaryName = '/usr/bin/other'"}},
			advice: []string{"/usr/bin/other, which they would lose"}},
		{setup: setup{"the name is taken", containerd16, files{configTOML: ownConfig + "[" + cri + ".containerd.runtimes.vendor]\nx = 1"}},
			advice: []string{"a handler vendor already"}},
		{setup: setup{"the old table for the default", containerd16, files{
			configTOML: "[plugins.cri.containerd.default_runtime]\nruntime_type = 'io.containerd.runc.v2'",
		}}, advice: []string{"remove plugins.cri.containerd.default_runtime"}},
		{setup: setup{"pods would end", containerd16, nil}, unit: "KillMode=control-group", advice: []string{"KillMode=process", "version = 2"}},
		{setup: setup{"another unit", containerd16, nil}, unit: "MainPID=0", advice: []string{"not the one that containerd.service runs"}},
		{setup: setup{"Docker's containers would end", containerd16, files{"/proc/8/cmdline": "dockerd"}},
			unit: "BoundBy=docker.service", advice: []string{"live-restore"}},
		{setup: setup{"an unloaded cgroup driver", containerd16, nil}, later: files{configTOML: ownConfig},
			advice: []string{"SystemdCgroup to true"}},
		{setup: setup{"an unloaded image", containerd16, nil}, later: files{configTOML: "[plugins.cri]\nsandbox_image = 'new'"},
			advice: []string{`sandbox_image to "new"`}},
		{setup: setup{"a damaged file", containerd16, nil}, later: files{configTOML: "version = "}, advice: []string{"reading " + configTOML}},
		{setup: setup{"UTF-16", docker, nil}, later: files{daemonJSON: "\xff\xfe{\x00}\x00"}, advice: []string{"not saved as UTF-8"}},
		{setup: setup{"a flag", docker, files{"/proc/7/cmdline": "dockerd\x00--add-runtime\x00a=b"}},
			advice: []string{"--add-runtime", `set default-runtime to "vendor"`}},
		{setup: setup{"CRI-O", "cri-o://1.30.1", nil}, advice: []string{"crio.conf.d/99-vendor.conf", `runtime_path = "` + program}},
	} {
		c.run(t, func(n *node) {
			n.write(c.later)
			n.unit += c.unit
			n.running.Fragile = true
			untouched, wrapper := n.remember("/etc", "/opt", "/var"), n.wrapper("one")
			configs := n.read(configTOML) + n.read(daemonJSON)
			n.expect(n.check(wrapper), needed, append(c.advice, `"work":"files"`)...)
			// The edit would stop the node if its program were not there.
			n.expect(n.apply(wrapper), kept, c.advice...)
			if !n.Exists(program) || n.read(configTOML)+n.read(daemonJSON) != configs {
				n.t.Fatal("want the program, and no edit")
			}
			n.expect(n.purge(), changed)
			n.wantRestarts(0)
			untouched()
		})
	}
}

func TestNodesWithNoWayBack(t *testing.T) {
	for advice, spoil := range map[string]func(*node){
		"no systemd":                func(n *node) { n.must(n.Remove("/run/systemd/system")) },
		"replaced since it started": func(n *node) { n.must(n.Symlink("/usr/bin/containerd (deleted)", "/proc/7/exe")) },
		"is immutable": func(n *node) {
			chattr := func(flag string) error { return exec.Command("chattr", flag, n.Root+configTOML).Run() }
			if err := chattr("+i"); err != nil {
				n.t.Skip("no file can be made immutable here:", err)
			}
			n.t.Cleanup(func() { n.must(chattr("-i")) })
		},
	} {
		setup{advice, containerd16, files{configTOML: ownConfig}}.run(t, func(n *node) {
			spoil(n)
			n.expect(n.apply(n.wrapper("one")), kept, advice)
			n.wantRestarts(0)
		})
	}
}

func TestFilesThatOthersCouldChangeAreRefused(t *testing.T) {
	for _, name := range []string{"/opt", "/opt/vendor", list} {
		simulate(t, containerd16, files{configTOML: ownConfig, "/opt/vendor/": "", list: "/own"}, func(n *node) {
			n.must(os.Chmod(n.Root+name, 0o775))
			untouched := n.rememberAll()
			n.expect(n.apply(n.wrapper("one")), kept, "chmod go-w "+name+"'")
			untouched()
			n.must(os.Chmod(n.Root+name, 0o755))
			n.expect(n.apply(n.wrapper("one")), changed)
		})
	}
}

func TestEditByHandIsNeverOurs(t *testing.T) {
	simulate(t, containerd16, files{configTOML: "# do not edit\n" + ownConfig}, func(n *node) {
		n.expect(n.apply(n.wrapper("one")), kept)
		n.write(files{configTOML: "# do not edit\n" + ownHandler})
		n.boot()
		n.expect(n.check(n.wrapper("one")), ok)
		n.expect(n.apply(n.wrapper("broken")), failed, "containers start as before")
		n.expect(n.purge(), kept, "take that setting out")
		n.wantRestarts(0)
		if n.Text(program) != "#!one" {
			n.t.Errorf("the program is %q", n.Text(program))
		}
	})
}

func TestBadSteps(t *testing.T) {
	simulate(t, containerd16, files{"/opt/folder/": ""}, func(n *node) {
		for want, spoil := range map[string]func(*protocol.RuntimeStep){
			"neither CDI nor a handler": func(s *protocol.RuntimeStep) { s.Handler = nil },
			"lower-case letters":        func(s *protocol.RuntimeStep) { s.Handler.Name = "a]\n" },
			"must be an absolute path":  func(s *protocol.RuntimeStep) { s.Handler.Program = "/opt/a b%n" },
			"with that platform":        func(s *protocol.RuntimeStep) { s.Files[0].Arch = "other" },
			"is in the way":             func(s *protocol.RuntimeStep) { s.Files[0].Path = "/opt/folder" },
		} {
			untouched, step := n.rememberAll(), n.wrapper("one")
			spoil(&step)
			n.expect(n.apply(step), failed, want)
			untouched()
		}
	})
}
