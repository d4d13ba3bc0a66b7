// Package store measures the traffic of an install with no registry, beside copying each image to each node.
package store

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/link"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return // There are only benchmarks here, so nothing needs building.
	}
	os.Exit(lab.Main(m.Run))
}

const ballast = 100_000_000

// BenchmarkTraffic counts the bytes that `install FILE` sends. The baseline is
// stated, not run: one copy of each workload image, compressed, for each node.
func BenchmarkTraffic(b *testing.B) {
	for _, size := range []int{3, 8} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			var spec lab.Spec
			for i := range size {
				spec.Nodes = append(spec.Nodes, lab.Node{Name: fmt.Sprint("node-", i), Card: lab.ExampleX1})
			}
			l := lab.Start(b, spec)
			l.Daemon(lab.RegistryDaemon).Stop()
			archive := buildArchive(b, l)
			l.Wait("a node to list its images", func() bool {
				return l.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.images}").OK() != ""
			})
			wire := link.Start(l)
			var sent int64
			for b.Loop() {
				l.Accel("install", archive, wire.Flag).OK()
				sent = wire.Take()
				l.Accel("uninstall", example.Name).OK()
			}
			baseline := imageSize(b, archive) * int64(size)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(sent)/1e6, "MB-sent")
			b.ReportMetric(float64(baseline)/1e6, "MB-baseline")
			b.ReportMetric(float64(sent)/float64(baseline), "ratio")
		})
	}
}

func buildArchive(b *testing.B, l *lab.Lab) string {
	dir := l.TempDir()
	if err := example.Recipe(b.Context(), dir, example.Options{}); err != nil {
		b.Fatal(err)
	}
	if err := example.AddBallast(dir, ballast); err != nil {
		b.Fatal(err)
	}
	archive := filepath.Join(dir, "example.tar")
	l.Accel("build", dir, "--to", archive).OK()
	return archive
}

// imageSize is the size of the workloads' images, which are built for the nodes' platform alone.
func imageSize(b *testing.B, archive string) (size int64) {
	opened, err := bundle.Open(b.Context(), bundle.Location{Path: archive}, bundle.OpenOptions{})
	if err != nil {
		b.Fatal(err)
	}
	defer opened.Close()
	for _, image := range opened.Lock.Images {
		if image.Name != bundle.AgentImage {
			size += image.Platforms[0].Size
		}
	}
	return size
}
