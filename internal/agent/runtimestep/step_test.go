package runtimestep_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
)

const (
	containerd16 = "containerd://1.6.20"
	containerd17 = "containerd://1.7.27"
	containerd2  = "containerd://2.1.4"
	docker       = "docker://20.10.24"

	ok, needed, changed = protocol.StepOK, protocol.StepNeeded, protocol.StepChanged
	kept, failed        = protocol.StepKept, protocol.StepFailed

	// The vendor's installer leaves one of these three.
	inPlaceOfRunc = ownConfig + "  BinaryName = '" + program + "'\n"
	oldShim       = "version = 2\n[plugins.'io.containerd.runtime.v1.linux']\nruntime = '" + program + "'\n" +
		"[" + cri + ".containerd.runtimes.runc]\nruntime_type = 'io.containerd.runtime.v1.linux'\n"
	ownHandler = ownConfig + "[" + cri + ".containerd]\ndefault_runtime_name = 'vendor'\n[" + cri + ".containerd.runtimes.vendor]\n" +
		"runtime_type = 'io.containerd.runc.v2'\noptions = {BinaryName = '" + program + "', SystemdCgroup = true}\n"
)

type files = hosttest.Files

type setup struct {
	name, runtime string
	files         files
}

func (s setup) run(t *testing.T, test func(*node)) {
	t.Run(s.name, func(t *testing.T) { simulate(t, s.runtime, s.files, test) })
}

func editable() []setup {
	return []setup{
		{"version 2", containerd16, files{configTOML: ownConfig}},
		{"CRLF and no last line end", containerd16, files{configTOML: strings.TrimSpace(strings.ReplaceAll(ownConfig, "\n", "\r\n"))}},
		{"version 1", containerd16, files{configTOML: "[plugins.cri]\nsandbox_image = 'pause:1'\n"}},
		{"version 3 with an import", containerd2, files{
			configTOML:                      "version = 3\nimports = ['conf.d/*.toml']\n",
			"/etc/containerd/conf.d/a.toml": "[plugins.'io.containerd.cri.v1.runtime']\nx = 1",
		}},
		{"an empty file", containerd2, files{configTOML: ""}},
		{"no file", containerd2, nil},
		{"a link", containerd16, files{configTOML: "-> /etc/real/c.toml", "/etc/real/c.toml": ownConfig}},
		{"Docker", docker, files{daemonJSON: "{\n  \"debug\": true\n}\n"}},
		{"Docker with a handler", docker, files{daemonJSON: `{"default-runtime": "runc", "runtimes": {"other": {"path": "other"}}}`}},
		{"Docker with no file", docker, nil},
	}
}

func TestInstallAndPurge(t *testing.T) {
	for _, s := range editable() {
		s.run(t, func(n *node) {
			untouched, wrapper, before := n.rememberAll(), n.wrapper("one"), n.running.Handlers["runc"]
			n.expect(n.check(wrapper), needed, `"work":"re`)
			n.locked(func(r *runtimestep.Node) {
				r.AllowRestart = false
				n.expect(r.Apply(n.t.Context(), "runtime", wrapper), needed)
			})
			untouched()

			n.expect(n.apply(wrapper), changed, `"active":true`)
			before.Program = program
			if got := n.running.Handlers[n.running.Default]; got != before || n.Exists(unitFile) {
				n.t.Fatalf("the default handler is %+v, want %+v, and no unit", got, before)
			}
			installed := n.rememberAll()
			n.expect(n.apply(wrapper), ok)
			n.locked(func(r *runtimestep.Node) {
				r.AllowRestart = false
				n.expect(r.Purge(n.t.Context(), r.Steps())[0], needed)
			})
			installed()
			n.wantRestarts(1)

			n.watch = func(string) {
				if !n.Exists(program) && n.running.Default != "runc" {
					n.t.Fatal("the program went before the runtime let go of it")
				}
			}
			n.expect(n.purge(), changed)
			n.wantRestarts(2)
			untouched()
		})
	}
}

func TestPurgeKeepsLaterEdits(t *testing.T) {
	for _, c := range []struct{ runtime, file, text, old, later string }{
		{containerd16, configTOML, ownConfig, "# ours", "# edited\noom_score = 1"},
		{containerd16, configTOML, "version = 2\n", "version = 2\n", "version = 2\n[debug]\nlevel = 'info'\n"},
		{docker, daemonJSON, `{"debug": true}`, "true", `false, "mtu": 1400`},
	} {
		simulate(t, c.runtime, files{c.file: c.text}, func(n *node) {
			n.expect(n.apply(n.wrapper("one")), changed)
			n.write(files{c.file: strings.Replace(n.read(c.file), c.old, c.later, 1), list: "/lib\n/own"})
			n.expect(n.apply(n.wrapper("two")), changed)
			n.expect(n.purge(), changed, list+" was changed later")
			if got, want := n.read(c.file), strings.Replace(c.text, c.old, c.later, 1); got != want || n.Exists(program) || !n.Exists(list) {
				n.t.Errorf("the purge left %q, want %q, the list and no program", got, want)
			}
		})
	}
}

func TestInstallersRuntimeIsUpgradedInPlace(t *testing.T) {
	for _, s := range []setup{
		{"in place of runc", containerd16, files{configTOML: inPlaceOfRunc}},
		{"under the old shim", containerd16, files{configTOML: oldShim}},
		{"a handler of its own", containerd2, files{configTOML: ownHandler}},
		{"Docker", docker, files{daemonJSON: `{"default-runtime": "v", "runtimes": {"v": {"path": "` + program + `"}}}`}},
	} {
		s.files[program], s.files[list], s.files["/opt/vendor/info"] = "#!theirs", "/own", "theirs"
		s.run(t, func(n *node) {
			release := func(text string) protocol.RuntimeStep {
				step, info := n.wrapper(text), n.file("/opt/vendor/info", "of "+text, 0o640)
				info.Follows = true
				step.Files = append(step.Files, info)
				return step
			}
			untouched := n.rememberAll()
			n.expect(n.apply(release("theirs")), ok, `"active":true`)
			untouched()
			n.expect(n.check(release("one")), needed, `"work":"programs"`)
			n.expect(n.apply(release("one")), changed)
			n.expect(n.apply(release("two")), changed)
			if n.Text(program) != "#!two" || n.Text(list) != "/own" || n.Text("/opt/vendor/info") != "of two" {
				n.t.Fatal("want the new program and its description, with the old list")
			}
			n.expect(n.purge(), changed)
			n.wantRestarts(0)
			untouched()
		})
	}
}

func TestBadChangesAreTakenBack(t *testing.T) {
	for _, c := range []struct {
		name, wrapper string
		spoil         func(*node)
		restarts      int
		report        string
	}{
		{"no container starts", "broken", func(*node) {}, 2, "no new container starts"},
		{"a container never starts", "slow", func(*node) {}, 2, "no answer within 45s"},
		{"every pod ends at once", "disturbed", func(*node) {}, 2, "stopped at once"},
		{"containerd does not start", "one", func(n *node) { n.refuse = program }, 2, "not ready within 30s"},
		{"containerd refuses the file", "one", func(n *node) { n.invalid = program }, 0, "does not accept"},
		{"the node was broken before", "one", func(n *node) { n.write(files{"/usr/bin/runc": "#!broken"}) }, 0, "Nothing was changed"},
	} {
		setup{c.name, containerd16, files{configTOML: ownConfig}}.run(t, func(n *node) {
			c.spoil(n)
			untouched, wrapper := n.remember("/etc", "/opt", "/usr"), n.wrapper(c.wrapper)
			for range 2 {
				n.locked(func(r *runtimestep.Node) {
					r.Attempt = "same"
					n.expect(r.Apply(n.t.Context(), "runtime", wrapper), failed, c.report)
				})
			}
			if status := n.expect(n.check(wrapper), needed, c.report); status.Active || status.Unproven {
				n.t.Errorf("the survey says %+v", status)
			}
			n.wantRestarts(c.restarts)
			untouched()
			n.expect(n.purge(), changed)
			if n.Exists("/var/lib/kubectl-accel") {
				n.t.Error("the purge left the record of the failure")
			}
		})
	}
}

func TestPodAloneIsProofWhereTheKubeletIsAlwaysQuicker(t *testing.T) {
	simulate(t, containerd16, nil, func(n *node) { n.expect(n.apply(n.wrapper("only the pod")), changed) })
}

func TestHandlerThatIsNotTheDefault(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		untouched := n.rememberAll()
		for _, c := range []struct {
			text  string
			state protocol.StepState
		}{{"broken", failed}, {"one", changed}} {
			step := n.wrapper(c.text)
			step.Handler.Default = false
			n.expect(n.apply(step), c.state)
		}
		if n.running.Default != "runc" || n.running.Handlers["vendor"].Program != program {
			n.t.Fatalf("the runtime has %+v", n.running)
		}
		n.expect(n.purge(), changed)
		untouched()
	})
}

func TestDamagedFileChangesNothing(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		untouched, wrapper := n.remember("/etc", "/opt", "/usr"), n.wrapper("one")
		n.must(os.WriteFile(wrapper.Files[0].Source, []byte("cut"), 0o600))
		n.expect(n.apply(wrapper), failed, "is damaged", "Nothing was changed")
		untouched()
	})
}

func TestNodeThatStaysBrokenIsSaidToBe(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		n.watch = func(line string) {
			if line == "restored the files" {
				n.write(files{"/usr/bin/runc": "#!broken"})
			}
		}
		n.expect(n.apply(n.wrapper("broken")), failed, `"unproven":true`, "journalctl -u containerd.service")
		n.locked(func(r *runtimestep.Node) {
			if r.Reprove(n.t.Context()) == nil {
				n.t.Error("a broken node was proved")
			}
			n.write(files{"/usr/bin/runc": "#!runc"})
			n.must(r.Reprove(n.t.Context()))
		})
		n.expect(n.purge(), changed)
		if n.Exists("/opt/vendor") {
			n.t.Error("the purge left the program")
		}
	})
}

func TestEditDuringAChangeIsNotLost(t *testing.T) {
	for moment, where := range map[string]string{
		"starting a container": configTOML, "the runtime has read its file": configTOML + ".rejected",
	} {
		simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
			n.watch = func(line string) {
				if line == moment {
					n.watch = nil
					n.write(files{configTOML: n.read(configTOML) + "# meanwhile\n"})
				}
			}
			n.expect(n.apply(n.wrapper("broken")), failed, where)
			if !strings.Contains(n.read(where), "meanwhile") || strings.Contains(n.read(configTOML), program) {
				n.t.Errorf("want the edit in %s, and ours gone", where)
			}
		})
	}
}

func TestRunningRuntimeDecides(t *testing.T) {
	for _, edited := range []string{inPlaceOfRunc, ownHandler} {
		simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
			n.write(files{configTOML: edited, program: "#!broken"})
			n.expect(n.check(n.wrapper("broken")), needed, `"work":"restart"`)
			// The file as it was found would start no container either.
			n.expect(n.apply(n.wrapper("broken")), failed, "containers start as before", "put back in")
			n.write(files{configTOML: edited})
			n.expect(n.apply(n.wrapper("one")), changed)
			if n.read(configTOML) != edited {
				n.t.Error("a file that was right was edited")
			}
		})
	}
}

func TestVanishedEntry(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		untouched, wrapper := n.rememberAll(), n.wrapper("one")
		n.expect(n.apply(wrapper), changed)
		n.write(files{configTOML: ownConfig})
		n.expect(n.check(wrapper), needed, `"vanished":true`, `"active":true`, `"work":"edit"`)
		n.expect(n.apply(wrapper), changed)
		n.wantRestarts(1)

		n.write(files{configTOML: strings.Replace(n.read(configTOML), `default_runtime_name = "vendor"`, "", 1)})
		n.boot()
		n.expect(n.check(wrapper), needed, `"vanished":true`, `"work":"restart"`)
		n.expect(n.apply(wrapper), changed)
		n.write(files{configTOML: ownConfig})
		n.expect(n.purge(), changed, "restarted")
		untouched()
	})
}

func TestCDIOrHandler(t *testing.T) {
	const installed = "/usr/bin/vendor-runtime"
	step := protocol.RuntimeStep{CDI: true, Handler: &protocol.RuntimeHandler{Name: "vendor", Program: installed, Default: true}}
	const v3 = "version = 3\n[plugins.'io.containerd.cri.v1.runtime']\nenable_cdi = false\n"
	for _, c := range []struct {
		setup
		state protocol.StepState
		via   string
	}{
		{setup{"on already", containerd2, files{}}, ok, "cdi"},
		{setup{"turned off", containerd2, files{configTOML: v3}}, changed, "cdi"},
		{setup{"off by default", containerd17, files{configTOML: ownConfig}}, changed, "cdi"},
		{setup{"a handler from elsewhere", containerd17, files{configTOML: ownConfig + "BinaryName = '/opt/vendor-runtime'"}}, ok, "handler"},
		{setup{"too old", containerd16, files{configTOML: ownConfig}}, changed, "handler"},
		{setup{"Docker", docker, files{}}, changed, "handler"},
		{setup{"CRI-O", "cri-o://1.30.1", files{}}, ok, "cdi"},
	} {
		c.files[installed] = "#!vendor"
		c.run(t, func(n *node) {
			untouched := n.rememberAll()
			n.expect(n.apply(step), c.state, `"active":true`, `"via":"`+c.via)
			n.purge()
			untouched()
		})
	}
	simulate(t, containerd16, nil, func(n *node) {
		n.expect(n.apply(protocol.RuntimeStep{CDI: true}), kept, "upgrade containerd")
		n.expect(n.apply(step), failed, "has no "+installed)
		n.wantRestarts(0)
	})
}

func TestProgramStaysWhileItIsNeeded(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		n.expect(n.apply(n.wrapper("one")), changed)
		n.write(files{daemonJSON: `{"runtimes": {"v": {"path": "` + program + `"}}}`})
		n.expect(n.purge(), kept, daemonJSON+" names "+program)
		n.must(n.Remove(daemonJSON))

		n.write(files{"/proc/9/comm": "containerd-shim", "/proc/9/cwd": "-> /run/tasks/a"})
		n.write(files{"/run/tasks/b/options.json": `{"binary_name":"` + program + `"}`})
		n.expect(n.purge(), changed, "until the next boot")
		if !strings.HasSuffix(n.Text(program), `exec /usr/bin/runc "$@"`) || len(n.Glob("/etc/systemd/system/*/*-sweep-*")) != 1 {
			n.t.Fatalf("want a script that runs runc and a unit that removes it, got %q", n.Text(program))
		}
		n.expect(n.apply(n.wrapper("one")), changed)
		n.must(n.RemoveAll("/proc/9"))
		n.expect(n.purge(), changed)
		if n.Exists(program) {
			n.t.Error("the script was taken for someone else's program")
		}
	})
}
