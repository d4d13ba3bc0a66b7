package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// nodesOf reads names such as a1: the letter is the node's kind. A trailing !
// makes it fail, ? makes it short of a device, + makes it serve nothing yet, and ~ makes it wait for a report.
func nodesOf(names string) []*plan.Node {
	var nodes []*plan.Node
	for name := range strings.FieldsSeq(names) {
		nodes = append(nodes, &plan.Node{
			Name: name, Kind: name[:1], Work: true, To: record.Placement{"k": "v"}, Before: 1,
			Short: strings.Contains(name, "?"), Serving: !strings.Contains(name, "+"),
		})
	}
	return nodes
}

func TestOrder(t *testing.T) {
	for _, test := range []struct {
		name, nodes string
		policy      Policy
		// waves lists the nodes that start together, and held those that never do.
		waves, held string
	}{
		{"one canary of each kind, then batches", "a1 a2 a3 a4 b1 b2", Policy{MaxParallel: 3}, "a1 b1 | a2 a3 a4 | b2", ""},
		{"canaries keep to the limit too", "a1 b1 c1", Policy{MaxParallel: 2}, "a1 b1 | c1", ""},
		{"a serving canary's failure stops every kind", "a1! a2 b1 b2", Policy{}, "a1! b1", "a2 b2"},
		{"within the budget the next node is the canary", "a1! a2 a3 a4", Policy{MaxFailures: new(1)}, "a1! | a2 | a3 a4", ""},
		{"a failure in a batch stops the next", "a1 a2! a3 a4", Policy{MaxParallel: 1}, "a1 | a2!", "a3 a4"},
		{"a bad new node does not stop the others", "a1+! a2+ a3+! a4+", Policy{}, "a1+! | a2+ | a3+! a4+", ""},
		{"unless a budget is given", "a1+! a2+", Policy{MaxFailures: new(0)}, "a1+!", "a2+"},
		{"a kind that always fails is given up", "a1+! a2+! a3+! a4+ b1+ b2+", Policy{}, "a1+! b1+ | a2+! | a3+! | b2+", "a4+"},
		{"a canary keeps its place until its report", "a1~ a2 a3 a4 a5", Policy{MaxParallel: 3}, "a1~ | a2 a3 | a4 a5", ""},
		{"a canary that fails after all stops the rest", "a1~! a2 a3 a4", Policy{MaxParallel: 2}, "a1~! | a2 | a3", "a4"},
		{"a kind whose canaries all fail late is given up", "a1+~! a2+~! a3+~! a4+~! a5+~! a6+~! a7+~! a8+~!", Policy{MaxParallel: 2},
			"a1+~! | a2+~! | a3+~! | a4+~! | a5+~! | a6+~!", "a7+~! a8+~!"},
		{"a short node is never the canary", "a1? a2 a3", Policy{}, "a2 | a1? a3", ""},
		{"short nodes with no canary go last and singly", "a1? a2? b1", Policy{}, "b1 | a1? | a2?", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				waves, start := map[time.Duration][]string{}, time.Now()
				held := Run(t.Context(), nodesOf(test.nodes), test.policy, func(n *plan.Node, proven func()) bool {
					mu.Lock()
					waves[time.Since(start)] = append(waves[time.Since(start)], n.Name)
					mu.Unlock()
					time.Sleep(time.Minute)
					if strings.Contains(n.Name, "~") {
						if proven != nil {
							proven()
						}
						time.Sleep(90 * time.Second)
					}
					return !strings.Contains(n.Name, "!")
				})
				var got []string
				for _, at := range slices.Sorted(maps.Keys(waves)) {
					got = append(got, strings.Join(slices.Sorted(slices.Values(waves[at])), " "))
				}
				if got := strings.Join(got, " | "); got != test.waves {
					t.Errorf("started %q, want %q", got, test.waves)
				}
				if got := strings.Join(slices.Sorted(maps.Keys(held)), " "); got != test.held {
					t.Errorf("held back %q, want %q", got, test.held)
				}
			})
		})
	}
}

func TestACancelledRunStartsNoMoreNodes(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	held := Run(ctx, nodesOf("a1 a2 a3"), Policy{}, func(*plan.Node, func()) bool { cancel(); return true })
	if got := fmt.Sprint(slices.Sorted(maps.Keys(held))); got != "[a2 a3]" {
		t.Errorf("held back %s", got)
	}
}
