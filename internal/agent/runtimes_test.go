package agent_test

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

const (
	dockerConfig     = "/etc/docker/daemon.json"
	containerdConfig = "/etc/containerd/config.toml"
)

func TestPurgeLeavesAPackageThatARuntimeUses(t *testing.T) {
	inBothFormats(t, func(t *testing.T, n packageNode) {
		n.expect("changed", task(protocol.Apply, "x", n.step(n.toolkit("1.0"))))
		original := n.preserved
		n.write(hosttest.Files{dockerConfig: `{"default-runtime": "x", "runtimes": {"x": {"path": "/opt/toolkit"}}}`})
		n.preserved = n.remember("/etc/docker", "/etc/cdi")
		contains(t, n.expect("kept", task(protocol.Purge, "x")), "package toolkit is needed by Docker: "+dockerConfig+" names /opt/toolkit")
		n.has("jq=1.7 libjq=1.7 toolkit=1.0")

		n.write(hosttest.Files{dockerConfig: `{"features":{"cdi":true}}`})
		n.preserved = original
		n.expect("changed", task(protocol.Purge, "x"))
		n.has("")
	})
}

func TestPurgeLeavesAFileThatARuntimeUses(t *testing.T) {
	const program = "/usr/bin/containerd-shim-x-v2"
	for name, c := range map[string]struct {
		files hosttest.Files
		state string
	}{
		"Docker, by bare name":  {hosttest.Files{dockerConfig: `{"runtimes":{"x":{"path":"containerd-shim-x-v2"}}}`}, "kept"},
		"Docker's command line": {hosttest.Files{"/proc/9/cmdline": "dockerd\x00--add-runtime\x00x=" + program}, "kept"},
		"Docker's other file": {
			hosttest.Files{"/proc/9/cmdline": "dockerd\x00--config-file=/srv/d.json", "/srv/d.json": `["` + program + `"]`}, "kept",
		},
		"a containerd import": {
			hosttest.Files{containerdConfig: "imports = ['/srv/*.toml']", "/srv/a.toml": "BinaryName = '" + program + "'"}, "kept",
		},
		"a containerd shim":      {hosttest.Files{containerdConfig: `runtime_type = "io.containerd.x.v2"`}, "kept"},
		"a file that is damaged": {hosttest.Files{containerdConfig: "[\nBinaryName = '" + program + "'"}, "kept"},
		"a k3s template": {
			hosttest.Files{"/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl": `{{ template "base" . }} BinaryName = "` + program + `"`},
			"kept",
		},
		"CRI-O, through links": {
			hosttest.Files{"/etc/crio/crio.conf.d/9": `runtime_path = "/opt/x"`, "/opt/x": "-> /bin/containerd-shim-x-v2", "/bin": "-> usr/bin"},
			"kept",
		},
		"a comment":       {hosttest.Files{containerdConfig: "# BinaryName = '" + program + "'"}, "changed"},
		"another program": {hosttest.Files{containerdConfig: "BinaryName = '" + program + "0'", program + "0": "#!"}, "changed"},
	} {
		t.Run(name, func(t *testing.T) {
			step := file("shim", program, "#!")
			step.File.Mode = 0o755
			n := newNode(t, hosttest.Files{"/usr/bin/": ""}, c.files)
			n.expect("changed", task(protocol.Apply, "x", step))
			n.expect(c.state, task(protocol.Purge, "x"))
			if n.Exists(program) != (c.state == "kept") {
				t.Errorf("the step is %s, and the file says otherwise", c.state)
			}
		})
	}
}

func TestUpgradeNeverTakesAwayWhatARuntimeUses(t *testing.T) {
	inBothFormats(t, func(t *testing.T, n packageNode) {
		n.install(n.pkg("jq", "1.6"), n.toolkit("1.0"))
		n.write(hosttest.Files{containerdConfig: "BinaryName = '/opt/toolkit'"})
		n.expect("changed", task(protocol.Apply, "x", n.step(n.toolkit("1.1"))))
		moved := n.toolkit("2.0", func(p *packaging.Package) { p.Files = map[string][]byte{"/opt/moved": nil} })
		contains(t, n.expect("failed", task(protocol.Apply, "x", n.step(moved))), containerdConfig+" names /opt/toolkit")
		n.has("jq=1.6 toolkit=1.1")
	})
}

func TestScriptsChangeNoRuntimeThoughTheRecipeIsSilent(t *testing.T) {
	inBothFormats(t, func(_ *testing.T, n packageNode) {
		n.write(hosttest.Files{containerdConfig: "version = 2"})
		unchanged := n.remember("/etc/containerd", "/etc/docker")
		step := n.step(n.pkg("meddler", "1", func(p *packaging.Package) {
			p.PostInstall, p.PreRemove = "echo edited >>"+containerdConfig, "rm "+dockerConfig
		}))
		step.Packages.Preserve = nil
		n.expect("changed", task(protocol.Apply, "x", step))
		unchanged()
		n.expect("changed", task(protocol.Purge, "x"))
		unchanged()
	})
}

func TestStateThatScriptsMakeIsTheUsersOnceChanged(t *testing.T) {
	const state = "/var/log/tracker"
	inBothFormats(t, func(t *testing.T, n packageNode) {
		apply := func(version string) {
			step := n.step(n.pkg("tracker", version, func(p *packaging.Package) { p.PostInstall, p.PreRemove = "echo off >"+state, "rm -f "+state }))
			step.Packages.Preserve = []string{state}
			n.expect("changed", task(protocol.Apply, "x", step))
		}
		apply("1")
		n.expect("changed", task(protocol.Purge, "x"))
		if n.Exists(state) || n.Exists(journal.Dir) {
			t.Fatal("the purge left state that nobody had changed")
		}
		apply("1")
		n.write(hosttest.Files{state: "on"})
		apply("2")
		contains(t, n.Text(state), "on")
		contains(t, n.expect("kept", task(protocol.Purge, "x")), state+" was changed later")
		contains(t, n.Text(state), "on")
	})
}

func TestNoScriptRunsUnwatchedWhereThereIsSystemd(t *testing.T) {
	n := newPackageNode(t, false)
	// The watcher cannot be installed: this agent has no file of its own, and /usr is read-only.
	n.write(hosttest.Files{"/run/systemd/system/": ""})
	contains(t, n.expect("failed", task(protocol.Apply, "x", n.step(n.toolkit("1.0")))), "no package was changed")
	n.has("")
}

func TestPurgeLeavesAProgramThatStartedRunningContainers(t *testing.T) {
	n := newNode(t, hosttest.Files{
		"/proc/9/comm": "containerd-shim", "/proc/9/cwd": "-> /run/tasks/a", "/run/tasks/a/options.json": `{"binary_name": "/etc/wrapper"}`,
	})
	wrapper := protocol.HostStep{Name: "wrapper", File: &protocol.File{Path: "/etc/wrapper", Content: "#!", Mode: 0o755}}
	n.expect("changed", task(protocol.Apply, "x", wrapper))
	contains(t, n.expect("kept", task(protocol.Purge, "x")), "/etc/wrapper is needed by running containers")
	must(t, n.RemoveAll("/proc/9"))
	n.expect("changed", task(protocol.Purge, "x"))
}
