package cdi

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

const (
	ok      = protocol.StepOK
	needed  = protocol.StepNeeded
	changed = protocol.StepChanged
	kept    = protocol.StepKept
	failed  = protocol.StepFailed

	serviceFile = step.UnitDir + "/kubectl-accel-amd-cdi.service"
)

func TestApplyRerunAndPurge(t *testing.T) {
	n := newNode(t, 2)
	before := n.snapshot()
	n.check(needed, "is missing")
	n.apply(changed, "at cdiVersion 0.5.0")
	if text := n.Host.Text(specPath); strings.Contains(text, "major") || !strings.Contains(text, "renderD129") {
		t.Errorf("want a spec with both GPUs and no device numbers, got %s", text)
	}
	if slices.ContainsFunc(n.commands, func(c string) bool { return strings.Contains(c, specPath) }) {
		t.Errorf("the generator was let at the live spec: %q", n.commands)
	}

	n.commands = nil
	n.mknod("/dev/kfd", 62, 0)
	n.apply(ok, "")
	if slices.ContainsFunc(n.commands, func(c string) bool { return !strings.Contains(c, "is-active") }) {
		t.Errorf("a new major for /dev/kfd needs no work, but got %q", n.commands)
	}

	n.locked(func() { step.Purge(t.Context(), n.Env) })
	if after := n.snapshot(); !maps.Equal(before, after) {
		t.Errorf("after the purge the node has %v, want %v", after, before)
	}
}

func TestStaleSpecsAreFoundAndMended(t *testing.T) {
	vendors := func(n *testNode) { n.write(hosttest.Files{specPath: n.vendorSpec()}) }
	text := func(s string) func(*testNode) { return func(n *testNode) { n.write(hosttest.Files{specPath: s}) } }
	tests := []struct {
		name, want string
		drift      func(*testNode)
	}{
		{"a GPU came", "lacks 1 of the node's 3 devices", func(n *testNode) { n.setGPUs(3) }},
		{"a GPU went", "its device 1 matches none", func(n *testNode) { n.setGPUs(1) }},
		{"frozen numbers", "it has /dev/kfd as 60:0, and the node as 62:0", func(n *testNode) { vendors(n); n.mknod("/dev/kfd", 62, 0) }},
		{"another mode", "the mode 0600, and the node 0660", func(n *testNode) { must(n.t, os.Chmod(n.Host.Root+"/dev/kfd", 0o660)) }},
		{"another group", "and the node 44", func(n *testNode) { must(n.t, os.Chown(n.Host.Root+"/dev/kfd", 0, 44)) }},
		{"too new for the runtime", "reads up to 0.5.0", func(n *testNode) { vendors(n); n.Facts.Runtime.CDIVersion = "0.5.0" }},
		{"cut short", "is not valid", text(`{"cdiVersion": "0.6.0", "kind`)},
		{"empty", "is not valid", text("")},
		{"an unknown field", "is not valid", text(`{"cdiVersion": "0.6.0", "kind": "amd.com/gpu", "x": 1}`)},
		{
			"a null node", "is not valid",
			text(`{"cdiVersion": "0.6.0", "kind": "amd.com/gpu", "devices": [{"name": "0", "containerEdits": {"deviceNodes": [null]}}]}`),
		},
		{"the watch was disabled", "cdi.path is not enabled", func(n *testNode) {
			must(n.t, n.Host.Remove(step.UnitDir+"/multi-user.target.wants/kubectl-accel-amd-cdi.path"))
		}},
		{"the watch was stopped", "cdi.path is not running", func(n *testNode) { n.watch = "inactive" }},
		{"a newer agent", "from another release", func(n *testNode) { n.write(hosttest.Files{"/agent": "release 2"}) }},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t, 2)
			n.apply(changed, "")
			test.drift(n)
			n.check(needed, test.want)
			n.apply(changed, "")
			n.check(ok, "")
		})
	}
}

func TestBorrowedAgentOfAnotherReleaseFindsOnlyRealDrift(t *testing.T) {
	n := newNode(t, 2)
	n.apply(changed, "")
	n.write(hosttest.Files{"/agent": "release 2"})
	n.Borrowed = true
	n.check(ok, "")
	n.write(hosttest.Files{step.AgentOnHost: "damaged"})
	n.check(needed, "was changed")
}

func TestWrongOutputIsNeverPutInPlace(t *testing.T) {
	fault := func(f func(*specs.Spec)) func(*testNode) { return func(n *testNode) { n.fault = f } }
	tests := []struct {
		name, want string
		harm       func(*testNode)
	}{
		{"no GPU found", "lacks 2 of the node's 2 devices", func(n *testNode) { n.gpus = 0 }},
		{"a GPU dropped", "lacks 1 of", func(n *testNode) { n.gpus = 1 }},
		{
			"device nodes missing", "names /dev/dri/card1, which the node does not have",
			func(n *testNode) { must(n.t, n.Host.Remove("/dev/dri/card1")) },
		},
		{"a plain file for a node", "not the device node", func(n *testNode) {
			must(n.t, n.Host.Remove("/dev/kfd"))
			n.write(hosttest.Files{"/dev/kfd": ""})
		}},
		{"no stat on the node", "the mode 0", fault(func(s *specs.Spec) {
			for _, d := range deviceNodes(s) {
				d.Major, d.Minor, *d.FileMode = 0, 0, 0
			}
		})},
		{"one GPU opens another", "lacks 1 of", fault(func(s *specs.Spec) { s.Devices[0].ContainerEdits = s.Devices[2].ContainerEdits })},
		{"another kind", "its kind is", fault(func(s *specs.Spec) { s.Kind = "example.com/gpu" })},
		{"invalid, with status 0", `says "CDI spec is invalid"`, func(n *testNode) { n.verdict = "CDI spec is invalid\n" }},
		{"features that the runtime lacks", "needs cdiVersion 0.6.0", func(n *testNode) {
			n.Facts.Runtime.CDIVersion = "0.5.0"
			n.fault = func(s *specs.Spec) { s.Annotations = map[string]string{"a": "b"} }
		}},
		{"no generator", "the node has no amd-ctk", func(n *testNode) { n.Host.Runner = nil }},
		{
			"a second spec beside it", "/etc/cdi/amd.yaml also defines amd.com/gpu=0",
			func(n *testNode) { n.write(hosttest.Files{"/etc/cdi/amd.yaml": n.vendorSpec()}) },
		},
		{
			"a second spec that overrides it", "/var/run/cdi/amd.json also defines",
			func(n *testNode) { n.write(hosttest.Files{"/run/cdi/amd.json": n.vendorSpec()}) },
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t, 2)
			n.write(hosttest.Files{specPath: "the old spec"})
			test.harm(n)
			before := n.snapshot()
			n.apply(failed, test.want)
			if after := n.snapshot(); !maps.Equal(before, after) {
				t.Errorf("the node has %v, want %v", after, before)
			}
		})
	}
}

func TestOtherSpecs(t *testing.T) {
	n := newNode(t, 1)
	n.write(hosttest.Files{
		"/etc/cdi/nvidia.json":  strings.Replace(n.vendorSpec(), "amd.com", "nvidia.com", 1),
		"/etc/cdi/by-uuid.json": strings.ReplaceAll(n.vendorSpec(), `"name":"`, `"name":"uuid-`),
		"/etc/cdi/amd.json.bak": n.vendorSpec(),
		"/etc/cdi/broken.yaml":  "kind: amd.com/gpu",
	})
	n.apply(changed, "")
	n.write(hosttest.Files{"/etc/cdi/copy.json": n.vendorSpec()})
	n.check(failed, "/etc/cdi/copy.json also defines")
}

func TestEarlierSpecIsKeptWhileTrueAndComesBack(t *testing.T) {
	n := newNode(t, 1)
	earlier := n.vendorSpec()
	n.write(hosttest.Files{specPath: earlier})
	n.apply(changed, "is in place")
	if n.Host.Text(specPath) != earlier {
		t.Error("a true spec was replaced")
	}
	n.setGPUs(2)
	n.apply(changed, "wrote")
	n.locked(func() { step.Purge(t.Context(), n.Env) })
	if n.Host.Text(specPath) != earlier {
		t.Error("the purge did not bring the earlier spec back")
	}
}

func TestUnitFollowsTheDriver(t *testing.T) {
	n := newNode(t, 2)
	n.apply(changed, "")
	start := regexp.MustCompile(`ExecStart=` + step.AgentOnHost + ` (\S+)`).FindStringSubmatch(n.Host.Text(serviceFile))
	task, err := protocol.DecodeTask(start[1])
	must(t, err)
	if !task.OnHost || task.Action != protocol.Apply || task.Bundle != "amd" {
		t.Fatalf("the unit runs the task %+v", task)
	}
	n.step, n.commands = Handler{Name: task.Steps[0].Name, CDI: *task.Steps[0].CDI}, nil

	n.setGPUs(0)
	n.apply(kept, "no usable device")
	if n.Host.Exists(specPath) {
		t.Error("the spec outlived the driver")
	}
	n.setGPUs(3)
	n.apply(changed, "wrote")
	if slices.ContainsFunc(n.commands, func(c string) bool { return strings.HasPrefix(c, "systemctl") }) {
		t.Errorf("the unit manages units: %q", n.commands)
	}
}

func TestUnitStaysOutOfTheWay(t *testing.T) {
	n := newNode(t, 1)
	n.apply(changed, "")
	lines := strings.Split(n.Host.Text(serviceFile), "\n")
	// With the last two equal, systemd's "Starting" and "Finished" are dropped and the agent's errors are not.
	for _, want := range []string{"Nice=19", "StandardOutput=null", "StandardError=journal", "SyslogLevel=notice", "LogLevelMax=notice"} {
		if !slices.Contains(lines, want) {
			t.Errorf("the service lacks %s", want)
		}
	}
}

func TestWithoutSystemd(t *testing.T) {
	n := newNode(t, 1)
	must(t, n.Host.RemoveAll("/run/systemd"))
	n.apply(kept, "no systemd")
	if !n.Host.Exists(specPath) || n.Host.Exists(serviceFile) {
		t.Errorf("want a spec and no unit, got %v", n.snapshot())
	}
}

func TestWithoutProbe(t *testing.T) {
	n := newNode(t, 2)
	n.step.Probe, n.gpus = "", 1
	n.apply(changed, "wrote")
	must(t, n.Host.Remove("/dev/dri/card0"))
	n.check(needed, "which the node does not have")
}

func FuzzSpec(f *testing.F) {
	f.Add(`{"cdiVersion":"0.6.0","kind":"a.b/c","devices":[{"name":"0","containerEdits":{"deviceNodes":[{"path":"/dev/x","major":1}]}}]}`)
	f.Add("cdiVersion: 0.3.0\nkind: a.b/c\ndevices: [{name: a, containerEdits: {env: [A=b], mounts: [null]}}]")
	h := hosttest.New(f)
	f.Fuzz(func(t *testing.T, text string) {
		hosttest.Write(t, h, hosttest.Files{"/spec.json": " " + text})
		spec, err := read(h, "/spec.json")
		if err != nil {
			return
		}
		if (node{host: h, kind: spec.Kind, probed: true, devices: [][]string{{"/dev/x"}}}).matches(spec) == nil {
			t.Error("a spec matches a node that lacks its device")
		}
		was := spec.Version
		must(t, makePortable(spec))
		if slices.Compare(numbers(spec.Version), numbers(was)) > 0 && was > "0.3.0" {
			t.Errorf("cdiVersion rose from %s to %s", was, spec.Version)
		}
	})
}
