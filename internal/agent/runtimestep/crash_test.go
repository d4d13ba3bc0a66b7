package runtimestep_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
)

// TestInterruptionAtEachStage ends the work at each line that it logs: by a power cut, and by a kill of the unit alone.
func TestInterruptionAtEachStage(t *testing.T) {
	cut, both := []any{powerCut{}}, []any{powerCut{}, killed{}}
	theirs := files{configTOML: inPlaceOfRunc, program: "#!theirs"}
	for _, c := range []struct {
		setup
		wrapper string
		purge   bool
		ends    []any
	}{
		{setup{"install", containerd16, files{configTOML: ownConfig}}, "one", false, both},
		{setup{"the way back", containerd2, nil}, "broken", false, cut},
		{setup{"the way back under Docker", docker, files{daemonJSON: "{}"}}, "broken", false, both},
		{setup{"a bad upgrade", containerd16, theirs}, "broken", false, cut},
		{setup{"purge", containerd16, files{configTOML: ownConfig}}, "one", true, cut},
		{setup{"purge under Docker", docker, nil}, "one", true, cut},
		{setup{"purge of an upgrade", containerd16, theirs}, "one", true, cut},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for _, end := range c.ends {
				for at, reached := 1, true; reached; at++ {
					simulate(t, c.runtime, maps.Clone(c.files), func(n *node) { reached = n.interrupt(c.wrapper, c.purge, at, end) })
					if !reached && at < 8 {
						t.Fatalf("the work has only %d stages", at)
					}
				}
			}
		})
	}
}

func TestTheWayBackGoesByWhatTheRuntimeHasLoaded(t *testing.T) {
	own := func() files { return files{configTOML: ownConfig} }
	for _, c := range []struct {
		setup
		wrapper, refuse string
		loads           bool
		restarts        int
	}{
		{setup{"it has not read the new file", containerd16, own()}, "one", "\x00", false, 0},
		{setup{"it runs a broken wrapper", containerd16, own()}, "broken", "\x00", true, 1},
		{setup{"it runs a wrapper that works", containerd2, nil}, "one", "\x00", true, 1},
		{setup{"it has failed on the new file", containerd16, own()}, "one", "vendor", true, 1},
		{setup{"Docker", docker, files{daemonJSON: "{}"}}, "broken", "\x00", true, 1},
	} {
		c.run(t, func(n *node) {
			untouched := n.remember("/etc", "/opt")
			n.refuse = c.refuse
			n.watch = func(line string) {
				if strings.HasSuffix(line, "replaced "+configTOML) || strings.HasSuffix(line, "replaced "+daemonJSON) {
					if c.loads {
						n.load()
					}
					panic(killed{})
				}
			}
			n.expect(n.apply(n.wrapper(c.wrapper)), failed, "containers start as before")
			n.wantRestarts(c.restarts)
			n.must(n.Prove(n.t.Context(), daemon.Proof{}))
			untouched()
		})
	}
}

// interrupt ends an install or a purge at a line of its log, and reports whether there was such a line.
func (n *node) interrupt(text string, purge bool, at int, end any) (reached bool) {
	untouched, wrapper := n.rememberAll(), n.wrapper(text)
	work := func() { n.apply(wrapper) }
	if purge {
		work()
		work = func() { n.purge() }
	}
	n.watch = func(line string) {
		at--
		if at == 0 {
			reached = true
			n.t.Log(fmt.Sprintf("%T after:", end), line)
			n.watch = nil
			panic(end)
		}
	}
	if survive[powerCut](func() { survive[killed](work) }) {
		n.boot()
	}
	n.watch = nil
	// The node works before any other task comes to it.
	if err := n.Prove(n.t.Context(), daemon.Proof{}); err != nil {
		n.t.Fatalf("no container starts: %v", err)
	}
	if result := n.survey(wrapper); result.State == failed || result.Runtime.Unproven {
		n.t.Fatalf("the survey says %+v", result)
	}
	n.locked(func(r *runtimestep.Node) { n.must(r.Reprove(n.t.Context())) })
	if !purge && !strings.Contains(text, "broken") {
		n.apply(wrapper)
		n.expect(n.survey(wrapper), ok)
	}
	n.purge()
	untouched()
	return reached
}
