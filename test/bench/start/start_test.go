// Package start measures the size of a release, and how long kubectl accel takes to start.
package start

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// BenchmarkStart makes a release for this machine. It times the release's help, in turns with that of kubectl.
func BenchmarkStart(b *testing.B) {
	const rounds = 51
	kubectl, dir := tools.Need(b, "kubectl"), b.TempDir()
	run(b, "go", "-C", "../../..", "run", "./hack/release", "-version=v0.0.0", "-platforms="+runtime.GOOS+"/"+runtime.GOARCH, "-dir="+dir)
	archive := filepath.Join(dir, "kubectl-accel_v0.0.0_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")
	run(b, "tar", "-xzf", archive, "-C", dir)
	program := filepath.Join(dir, "kubectl-accel")

	var ours, theirs []time.Duration
	var milliseconds []float64
	for i := range rounds {
		ours, theirs = append(ours, run(b, program, "--help")), append(theirs, run(b, kubectl, "--help"))
		milliseconds = append(milliseconds, 1000*ours[i].Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes(b, archive), "archive-MB")
	b.ReportMetric(megabytes(b, program), "program-MB")
	b.ReportMetric(megabytes(b, kubectl), "kubectl-MB")
	ratio.Of(milliseconds).Report(b, "help-ms")
	ratio.Paired(ours, theirs).Report(b, "help/kubectl")
}

// run returns how long a command took.
func run(b *testing.B, name string, args ...string) time.Duration {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), name, args...)
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return time.Since(start)
}

func megabytes(b *testing.B, path string) float64 {
	b.Helper()
	info, err := os.Stat(path)
	if err != nil {
		b.Fatal(err)
	}
	return float64(info.Size()) / 1e6
}
