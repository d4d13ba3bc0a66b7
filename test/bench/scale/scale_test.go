// Package scale measures installs: on a real control plane with many simulated nodes, and on three real nodes.
package scale

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

const plainHTTP = "--registry-plain-http"

func TestMain(m *testing.M) {
	flag.String("nodes", "50,500", "the sizes of cluster to simulate")
	flag.Int("rounds", 0, "how often to install at each size (default 9 at 50 nodes, 3 at 500 and 1 at 5,000)")
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return // There are only benchmarks here, so nothing needs building.
	}
	os.Exit(lab.Main(m.Run))
}

// BenchmarkScale installs both built-in bundles, one after the other, on a cluster that has never had them.
// As the baseline, another fresh cluster is given the same work without kubectl accel. The two take turns.
func BenchmarkScale(b *testing.B) {
	archives := archives{dir: b.TempDir()}
	for _, size := range sizes(b) {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			var works []*work
			var installs, baselines []time.Duration
			install := func(t lab.T) {
				f := startFleet(t, size)
				works = recordInstalls(b, f, archives)
				var elapsed time.Duration
				for _, w := range works {
					elapsed += w.elapsed
				}
				if installs = append(installs, elapsed); len(installs) == 1 {
					reportCosts(b, f, works)
					measureStatus(b, f)
					measureIdleRun(b, f, works[len(works)-1])
				}
			}
			baseline := func(t lab.T) {
				f := startFleet(t, size)
				var elapsed time.Duration
				for _, w := range works {
					elapsed += f.replay(w)
				}
				baselines = append(baselines, elapsed)
			}
			turns := []func(lab.T){install, baseline}
			for range roundsAt(b, size) {
				for _, turn := range turns {
					inScope(b, turn)
				}
				slices.Reverse(turns)
			}
			b.Logf("the installs took %v, and the baselines %v", installs, baselines)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratio.Seconds(installs).Median, "install-s")
			b.ReportMetric(ratio.Seconds(baselines).Median, "baseline-s")
			ratio.Paired(installs, baselines).Report(b, "install/baseline")
		})
	}
}

// roundsAt returns how many rounds to run. By default a large cluster gets fewer, since its rounds are longer and vary less.
func roundsAt(b *testing.B, size int) int {
	rounds, err := strconv.Atoi(flag.Lookup("rounds").Value.String())
	check(b, err)
	return cmp.Or(rounds, min(max(1, 1500/size), 9))
}

func sizes(b *testing.B) (all []int) {
	for text := range strings.SplitSeq(flag.Lookup("nodes").Value.String(), ",") {
		size, err := strconv.Atoi(text)
		check(b, err)
		all = append(all, size)
	}
	return all
}

// recordInstalls installs both built-in bundles.
func recordInstalls(b *testing.B, f *fleet, archives archives) (works []*work) {
	for _, bundle := range []string{"ascend", "amd"} {
		w := f.record(bundle, archives.push(f.Lab, bundle))
		if have, want := f.serving(bundle); have != want {
			b.Fatalf("%d of the %d nodes for %s offer their devices", have, want, bundle)
		}
		if testing.Verbose() {
			b.Logf("the requests for %s:\n%s", bundle, w.timeline())
		}
		works = append(works, w)
	}
	return works
}

// reportCosts reports what the installs cost apart from time.
func reportCosts(b *testing.B, f *fleet, works []*work) {
	var cpu time.Duration
	var peak float64
	var perAccelerator, perOther, shared, reads int
	for _, w := range works {
		cpu, peak = cpu+w.cpu, max(peak, w.peakMB)
		for node, count := range w.writes() {
			switch {
			case node == "":
				shared = max(shared, count)
			case f.hardware[node].bundle == w.bundle:
				perAccelerator = max(perAccelerator, count)
			default:
				perOther = max(perOther, count)
			}
		}
		reads = max(reads, len(slices.DeleteFunc(slices.Clone(w.requests), lab.Request.Writes)))
	}
	// Each count is the highest of any one node in any one install.
	b.ReportMetric(float64(perAccelerator), "writes/accelerator-node")
	b.ReportMetric(float64(perOther), "writes/other-node")
	b.ReportMetric(float64(shared), "other-writes")
	b.ReportMetric(float64(reads), "reads")
	b.ReportMetric(cpu.Seconds(), "install-cpu-s")
	b.ReportMetric(peak, "install-MB")
}

// measureIdleRun times an install that has nothing to do, in turns with the pods of its survey alone.
func measureIdleRun(b *testing.B, f *fleet, installed *work) {
	var runs, surveys []time.Duration
	for range min(2*roundsAt(b, len(f.hardware)), 9) {
		w := f.record(installed.bundle, installed.reference)
		if len(w.jobs) > 0 || slices.ContainsFunc(w.requests, func(r lab.Request) bool { return r.Writes() && r.Resource == "nodes" }) {
			b.Fatalf("the run had something to do:\n%s", w.timeline())
		}
		if testing.Verbose() && runs == nil {
			b.Logf("the requests with nothing to do:\n%s", w.timeline())
		}
		runs, surveys = append(runs, w.elapsed), append(surveys, f.replaySurvey(w))
	}
	b.Logf("with nothing to do, the runs took %v, and the surveys alone %v", runs, surveys)
	b.ReportMetric(ratio.Seconds(runs).Median, "idle-s")
	ratio.Paired(runs, surveys).Report(b, "idle/survey")
}

// measureStatus takes the best of several turns, since the first may fall before the cluster has settled.
func measureStatus(b *testing.B, f *fleet) {
	var status, kubectl []time.Duration
	var peak float64
	for range 5 {
		cost := measure(f.Lab, f.AccelCommand("status"))
		status, peak = append(status, cost.elapsed), max(peak, cost.peakMB)
		kubectl = append(kubectl, measure(f.Lab, f.Command("kubectl", "get", "nodes,pods", "--all-namespaces")).elapsed)
	}
	b.ReportMetric(slices.Min(status).Seconds(), "status-s")
	b.ReportMetric(slices.Min(status).Seconds()/slices.Min(kubectl).Seconds(), "status/kubectl")
	b.ReportMetric(peak, "status-MB")
}

// build puts a built-in bundle into the lab's registry.
func build(l *lab.Lab, bundle string) string {
	buildTo(l, bundle, referenceOf(bundle))
	return referenceOf(bundle)
}

func referenceOf(bundle string) string { return lab.Registry + "/accel/" + bundle + ":1" }

// archives keeps the built-in bundles from one lab to the next.
type archives struct{ dir string }

// push is [build], but builds each bundle only once.
func (a archives) push(l *lab.Lab, bundle string) string {
	archive := filepath.Join(a.dir, bundle+".tar")
	if _, err := os.Stat(archive); err != nil {
		buildTo(l, bundle, archive)
	}
	l.Accel("mirror", archive, referenceOf(bundle), plainHTTP).OK()
	return referenceOf(bundle)
}

func buildTo(l *lab.Lab, bundle, destination string) {
	t, dir := l.T(), l.TempDir()
	flags := []string{"--inputs", dir}
	var err error
	if bundle == "amd" {
		flags, err = amd.Inputs(t.Context(), dir, lab.Registry)
	} else {
		err = ascend.Inputs{Hollow: true}.Write(t.Context(), dir)
	}
	check(t, err)
	l.Accel(append([]string{"build", bundle, "--to", destination, plainHTTP}, flags...)...).OK()
}

type cost struct {
	elapsed, cpu time.Duration
	peakMB       float64
}

// measure runs cmd. It samples the peak memory from /proc, because the figure
// that wait returns is never less than the size of the parent.
func measure(l *lab.Lab, cmd *exec.Cmd) cost {
	var c cost
	cmd.Env = append(cmd.Env, "GOGC=", "GOMEMLIMIT=")
	start := time.Now()
	process := l.Background(cmd)
	for ; !process.Done(); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes float64
		if _, err := fmt.Sscan(rest, &kilobytes); err == nil {
			c.peakMB = kilobytes * 1024 / 1e6
		}
	}
	process.Wait().OK()
	c.elapsed, c.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	return c
}

// scope has clean-ups of its own, so that one benchmark can hold one lab after another.
type scope struct {
	*testing.B
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func inScope(b *testing.B, run func(lab.T)) {
	s := &scope{B: b}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	run(s)
}
