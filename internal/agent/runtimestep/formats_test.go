package runtimestep_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
)

const (
	journalFile = journal.Dir + "/journal.json"
	changeFile  = journal.Dir + "/runtime/change.json"
)

// fixture puts what a release has stored in the place of what this one did. Never edit a fixture: add another.
func (n *node) fixture(name, place string) {
	data, err := os.ReadFile("testdata/" + name)
	n.must(err)
	n.write(files{place: string(data)})
}

func TestJournalOfVersion2(t *testing.T) {
	simulate(t, containerd16, files{configTOML: "version = 2\n", program: "#!theirs"}, func(n *node) {
		untouched := n.rememberAll()
		n.expect(n.apply(n.wrapper("one")), changed)
		n.fixture("journal-v2.json", journalFile)
		n.write(files{configTOML: strings.Replace(n.read(configTOML), "  runtime_type", "runtime_type", 1)})
		n.expect(n.purge(), changed)
		untouched()
	})
}

func TestJournalHasVersion2OnlyWhileItMust(t *testing.T) {
	const first = `{"version": 1, "entries": [{"kind": "directory", "name": "/opt", "claims": [{"bundle": "y", "step": "a"}]}]}`
	simulate(t, containerd16, files{journalFile: first}, func(n *node) {
		n.expect(n.apply(n.wrapper("one")), changed)
		with := n.read(journalFile)
		n.expect(n.purge(), changed)
		if without := n.read(journalFile); !strings.Contains(with, `"version": 2`) || !strings.Contains(without, `"version": 1`) {
			n.t.Errorf("the journal was %s, and then %s", with, without)
		}
	})
}

func TestChangeOfVersion1(t *testing.T) {
	simulate(t, containerd16, files{configTOML: ownConfig}, func(n *node) {
		untouched, wrapper := n.remember("/etc", "/opt", "/usr"), n.wrapper("one")
		n.watch = func(line string) {
			if line == "the runtime has read its file" {
				panic(powerCut{})
			}
		}
		survive[powerCut](func() { n.apply(wrapper) })
		n.watch = nil
		n.fixture("change-v1.json", changeFile)
		n.expect(n.check(wrapper), needed, `"busy":true`)
		n.boot()
		untouched()
		n.expect(n.check(wrapper), needed, "the node went down", "containers start as before")
	})
}

func TestUnreadableChangeStopsEveryTask(t *testing.T) {
	for content, want := range map[string]string{`{"version": 2, "stage": 7}`: "has version 2", `{"version": 1, "sta`: "is damaged"} {
		simulate(t, containerd16, nil, func(n *node) {
			n.locked(func(r *runtimestep.Node) {
				n.write(files{changeFile: content})
				if err := r.Settle(n.t.Context()); err == nil || !strings.Contains(err.Error(), want) {
					n.t.Errorf("got %v, want %s", err, want)
				}
			})
			n.expect(n.check(n.wrapper("one")), failed, want)
		})
	}
}
