package plan_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestWhatAnUnattendedRunChooses(t *testing.T) {
	type rev = record.Revision
	const deployed, partial, failed = record.RevisionDeployed, record.RevisionPartial, record.RevisionFailed
	at := func(revision int, state record.State) record.Node {
		return record.Node{Revision: revision, Boot: "now", Outcome: record.Outcome{State: state}}
	}
	rebooted, retried, moving := at(1, record.Failed), at(0, record.Failed), at(1, record.Pending)
	rebooted.Boot, retried.Unattended, moving.Move = "before", true, &record.Move{}
	good := rev{State: deployed}
	elsewhere := rev{State: deployed, Settings: record.Settings{Scope: record.Scope{Selector: "rack=b"}}}
	listed := rev{State: deployed, Settings: record.Settings{Scope: record.Scope{Inventory: "x"}}}
	back, keyed := rev{State: deployed, RollbackTo: new(1)}, rev{State: failed, Settings: record.Settings{Key: "new"}}
	for name, test := range map[string]struct {
		history []rev
		node    record.Node
		// unused says that no node runs revision 1.
		unused bool
		want   string
	}{
		"a new node gets the latest":    {history: []rev{good, good}, want: "gets 2"},
		"a node keeps its own":          {history: []rev{good, good}, node: at(1, record.Ready), want: "gets 1"},
		"a node with no card has none":  {history: []rev{good, good}, node: at(1, record.NoDevice), want: "gets 2"},
		"a rollout that ran through":    {history: []rev{good, {State: partial, RanThrough: true}}, want: "gets 2"},
		"a rollout that halted":         {history: []rev{good, {State: partial}}, want: "gets 1"},
		"an earlier one that is unused": {history: []rev{good, {State: failed}}, unused: true, want: "revision 2 is failed"},
		"outside a canary's scope":      {history: []rev{good, elsewhere}, want: "gets 1"},
		"outside every scope":           {history: []rev{elsewhere}, want: "outside"},
		"not on the inventory":          {history: []rev{listed}, want: "outside"},
		"failed in a person's rollout":  {history: []rev{good, {State: partial}}, node: at(1, record.Failed), want: "did not finish"},
		"and booted since":              {history: []rev{good, {State: partial}}, node: rebooted, want: "gets 1"},
		"between two revisions":         {history: []rev{good, good}, node: moving, want: "did not finish"},
		"failed with no rollout":        {history: []rev{good}, node: at(0, record.Failed), want: "gets 1"},
		"failed under the watcher":      {history: []rev{{State: partial, RanThrough: true}}, node: retried, want: "gets 1"},
		"on a revision that was fled":   {history: []rev{good, good, back}, node: at(2, record.Ready), want: "current revision"},
		"during a rollback":             {history: []rev{good, good, {State: failed, RollbackTo: new(1)}}, want: "the rollback"},
		"handed back":                   {history: []rev{good, {State: deployed, RollbackTo: new(0)}}, want: "handed back"},
		"during an uninstall":           {history: []rev{{State: deployed, Removing: true}}, node: at(1, record.Ready), want: "uninstall"},
		"from before the key":           {history: []rev{good, keyed}, want: "revision 2 is failed"},
	} {
		var history record.History
		for i, r := range test.history {
			r.Number, r.Content.Recipe.Name = i+1, "example"
			history = append(history, &r)
		}
		node := new(corev1.Node)
		node.Status.NodeInfo.BootID = "now"
		if test.node.Revision > 0 && test.node.State != record.NoDevice {
			node.Labels = map[string]string{record.RunLabel("example", "plugin"): "hash"}
		}
		choice := plan.Choose(history, map[int]bool{1: !test.unused}, node, &test.node)
		got := choice.Held
		if choice.Outside {
			got = "outside"
		} else if choice.Revision != nil {
			got = fmt.Sprint("gets ", choice.Revision.Number)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
