package install_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// scenario is a command that changes a cluster, and what comes before it.
type scenario struct {
	name string
	// given readies a world, and returns the command.
	given func(*world) command
	// serving says that a and b have a plugin before the command and after it.
	serving bool
	// gap is how much longer the scheduler may leave a node waiting, if the pod that it goes to has no fence of its own.
	gap time.Duration
}

func scenarios() []scenario {
	adopt := install.Options{Adopt: true}
	return []scenario{
		{name: "install", given: func(w *world) command {
			return w.installEarly("3.0", map[string]string{"licence": "paid-for", "exporter": "true"})
		}},
		{name: "upgrade", serving: true, given: func(w *world) command {
			w.given("1.0", install.Options{})
			return w.install("2.0", install.Options{})
		}},
		{name: "rollback", serving: true, given: func(w *world) command {
			w.given("1.0", install.Options{})
			w.given("2.0", install.Options{})
			return w.rollback(install.RollbackOptions{})
		}},
		{name: "adoption", serving: true, given: func(w *world) command {
			w.givenLegacy()
			return w.install("1.0", adopt)
		}},
		{name: "hand back", serving: true, gap: 5 * time.Minute, given: func(w *world) command {
			w.givenLegacy()
			w.given("1.0", adopt)
			return w.rollback(install.RollbackOptions{Revision: new(0)})
		}},
		{name: "uninstall", given: func(w *world) command {
			w.given("1.0", install.Options{})
			return w.uninstall(install.UninstallOptions{Purge: true})
		}},
	}
}

// breakEachWrite breaks each scenario at each of its writes in turn. The serving nodes
// must keep a plugin with no more help, and a rerun must end as an unbroken run does.
func breakEachWrite(t *testing.T, breakAt func(write int) fault) {
	shelf := newShelf(t)
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			var want state
			var writes int
			shelf.simulate(t, smallFleet(), func(w *world) {
				writes = len(w.run(s.given(w)).succeeds().Writes())
				want = w.state()
			})
			for write := 1; write <= writes; write++ {
				t.Run(fmt.Sprint(write), func(t *testing.T) {
					shelf.simulate(t, smallFleet(), func(w *world) { s.breakAndRerun(w, breakAt(write), want) })
				})
			}
		})
	}
}

func (s scenario) breakAndRerun(w *world, breaking fault, want state) {
	cmd := s.given(w)
	broken := w.run(cmd, breaking)
	w.t.Logf("the broken run wrote %v", broken.Writes())
	time.Sleep(s.gap)
	w.settle()
	for _, node := range []string{"a", "b"} {
		if s.serving && w.serves(node) == "" {
			w.t.Errorf("%s is left with no plugin", node)
		}
	}
	w.run(cmd).succeeds()
	w.wantState(want)
}

func TestARunThatIsKilledAfterAnyWriteIsFinishedByARerun(t *testing.T) {
	breakEachWrite(t, killAfter)
}
