package nodes

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/podresources"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

// reportPeriod is the mean time between a kubelet's reports: 10 s, and a jitter of up to 4%.
const reportPeriod = 10200 * time.Millisecond

// sweep holds the points between two reports at which one side's rounds have yet to start.
type sweep []time.Duration

func newSweep() *sweep {
	s := make(sweep, *rounds)
	for i := range s {
		s[i] = reportPeriod * time.Duration(i) / time.Duration(len(s))
	}
	return &s
}

// awaitTurn sleeps until the nearest point of the sweep, and uses it up.
func (r *rig) awaitTurn(s *sweep) {
	phase := time.Since(health.ReportTime(r.view.State(r.carded[0]).Node)) % reportPeriod
	until := func(point time.Duration) time.Duration { return (point - phase + reportPeriod) % reportPeriod }
	next := slices.MinFunc(*s, func(a, b time.Duration) int { return cmp.Compare(until(a), until(b)) })
	*s = slices.DeleteFunc(*s, func(point time.Duration) bool { return point == next })
	time.Sleep(until(next))
}

// offers reports whether the node's status has devices.
func (r *rig) offers(state cluster.NodeState) bool {
	return record.Total(state.Node.Status.Allocatable, []string{r.resource}) > 0
}

// registered reports whether the node's kubelet has devices, which its next report will show.
func (r *rig) registered(node string) bool {
	counts, err := podresources.Allocatable(r.b.Context(), r.Node(node).Reach("/var/lib/kubelet/"+podresources.Socket))
	r.check(err)
	return counts[r.resource] > 0
}

// awaitRegistered waits until the kubelets of all nodes with cards have devices. It gives up if the process fails.
func (r *rig) awaitRegistered(process *lab.Process) {
	began := time.Now()
	for _, node := range r.carded {
		for !r.registered(node) {
			if process.Done() {
				process.Wait().OK()
			}
			if time.Since(began) > patience {
				r.b.Fatalf("no device plugin has registered on %s:\n%s", node, process.Stderr())
			}
			time.Sleep(40 * time.Millisecond)
		}
	}
}

// timings are the times from command to allocatable of one side's rounds.
type timings struct {
	// seen is what the clock showed. In even, the last wait for a report counts as half a period. That wait
	// depends only on when the command started, and half a period is its mean over all starts.
	seen, even []time.Duration
	// ended is when both the devices were allocatable and the command had ended.
	ended []time.Duration
}

// toAllocatable runs a command, and times it until all nodes with cards offer devices.
func (r *rig) toAllocatable(t *timings, cmd *exec.Cmd) {
	began := time.Now()
	process := r.Background(cmd)
	r.awaitRegistered(process)
	t.even = append(t.even, time.Since(began)+reportPeriod/2)
	r.await(r.carded, r.offers)
	t.seen = append(t.seen, time.Since(began))
	r.finish(process)
	t.ended = append(t.ended, time.Since(began))
}

func mean(times []time.Duration) float64 {
	var sum time.Duration
	for _, t := range times {
		sum += t
	}
	return sum.Seconds() / float64(len(times))
}

// compare prints and reports the ratio of two sides' times, with its spread.
func (r *rig) compare(unit string, ours, theirs []time.Duration) {
	estimate := ratio.Paired(ours, theirs)
	fmt.Printf("%-28s %s: %s s against %s s; of the means %.2f: %.2f s against %.2f s; %d rounds\n", unit, estimate,
		ratio.Seconds(ours), ratio.Seconds(theirs), mean(ours)/mean(theirs), mean(ours), mean(theirs), estimate.Rounds)
	r.b.ReportMetric(estimate.Median, unit)
}
