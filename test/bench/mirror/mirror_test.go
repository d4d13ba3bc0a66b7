// Package mirror_test measures `kubectl accel mirror` beside oras, crane and
// skopeo. docs/performance.md describes the method.
package mirror_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

const (
	ours    = "kubectl-accel"
	latency = 50 * time.Millisecond

	ourCopy  = ours + " mirror {from}:v1 {to}:v1"
	orasCopy = "oras cp --from-plain-http --to-plain-http {from}:v1 {to}:v1"
	// raise gives oras, or kubectl accel, a concurrency of 16.
	raise = " --concurrency 16"
)

func TestMain(m *testing.M) { os.Exit(registrytest.WithoutLogins(m)) }

// Each bundle has two platforms, and the layers are for each.
func fewLarge() packtest.Options  { return packtest.Options{Layers: 5, LayerSize: 366_000_000 / 10} }
func manySmall() packtest.Options { return packtest.Options{Layers: 32, LayerSize: 61_000_000 / 64} }

// betweenRegistries returns kubectl accel, then the three peers as they come, then those at concurrency 16, and the floor.
func betweenRegistries() []*contestant {
	const (
		crane  = "crane copy {from}:v1 {to}:v1"
		skopeo = "skopeo copy --insecure-policy --all --preserve-digests --src-tls-verify=false --dest-tls-verify=false " +
			"docker://{from}:v1 docker://{to}:v1"
	)
	return []*contestant{
		command(string(own), own, ourCopy),
		command("oras", peers, orasCopy),
		command("crane", peers, crane),
		command("skopeo", peers, skopeo),
		command("oras, 16 at once", raisedPeers, orasCopy+raise),
		command("crane, 16 at once", raisedPeers, crane+" --jobs 16"),
		command("skopeo, 16 at once", raisedPeers, skopeo+" --image-parallel-copies 16"),
		bareCopy("bare GETs and PUTs", floor, (*bare).get, (*bare).put),
	}
}

func hashedCopy() *contestant {
	return bareCopy("bare GETs and PUTs, hashed", hashedFloor, withHash((*bare).get), (*bare).put)
}

func BenchmarkLoopback(b *testing.B) {
	all := append(betweenRegistries(), hashedCopy())
	oras := all[1]
	oras.stays = true
	r := newTrack(b, fewLarge(), link{}).race(9, all...)
	var hashing []time.Duration
	for range oras.cpu {
		hashing = append(hashing, hashTime(r.size))
	}
	r.report(peers, r.against(peers, 0.95), r.against(raisedPeers, 1),
		row{"CPU time against oras", ratio.Paired(all[0].cpu, oras.cpu), 1.3},
		row{"SHA-256 of every blob would add", ratio.Paired(hashing, oras.cpu), 0})
}

func BenchmarkLatency(b *testing.B) {
	r := newTrack(b, fewLarge(), link{delay: latency}).race(6, append(betweenRegistries(), hashedCopy())...)
	r.report(peers, r.against(peers, 0.75), r.against(raisedPeers, 0.95))
}

func BenchmarkLatencyManyLayers(b *testing.B) {
	// By default more than 16 small blobs move at once, so this one shows how much of the lead is owed to that.
	limited := command("kubectl accel, 16 at once", "limited", ourCopy+raise)
	limited.aside = true
	r := newTrack(b, manySmall(), link{delay: latency}).race(6, append(betweenRegistries(), limited)...)
	r.report(peers, r.against(peers, 0.35), r.against(raisedPeers, 0.7),
		row{"the same at concurrency 16, against that peer", ratio.Paired(limited.wall, r.fastest(raisedPeers).wall), 0})
}

// BenchmarkSigned copies a signed bundle over TLS, with token logins. `oras cp -r` takes the referrers, such as the SBOM,
// and leaves the signatures, which are found by tag. The target is for that smaller job all the same.
func BenchmarkSigned(b *testing.B) {
	const oras = "oras cp --from-ca-file {ca} --to-ca-file {ca} "
	const recursive = oras + "-r {from}:v1 {to}:v1"
	t := newTrack(b, fewLarge(), link{delay: latency})
	t.secure()
	self := command(string(own), own, ourCopy+" --registry-ca-file {ca}")
	self.copiesSignatures = true
	// The same job takes one more command for each signature. They all run at once, and are told their tags.
	whole := &contestant{name: "oras cp -r, 16 at once, then each signature", class: "whole", copiesSignatures: true, aside: true}
	whole.run = func(ctx context.Context, t *track, l lap) (time.Duration, error) {
		first, err := t.execute(ctx, l, recursive+raise)
		var rest atomic.Int64
		var group errgroup.Group
		for _, tag := range t.signatures {
			group.Go(func() error {
				cpu, err := t.execute(ctx, l, oras+"{from}:"+tag+" {to}:"+tag)
				rest.Add(int64(cpu))
				return err
			})
		}
		err = cmp.Or(err, group.Wait())
		return first + time.Duration(rest.Load()), err
	}
	r := t.race(6, self, command("oras cp -r", "oras cp -r", recursive), whole,
		bareCopy("bare GETs and PUTs", floor, (*bare).get, (*bare).put))
	r.report("oras cp -r", r.against("oras cp -r", 0.7),
		row{"against " + whole.name, ratio.Paired(self.wall, whole.wall), 0})
}

func BenchmarkArchiveToRegistry(b *testing.B) {
	const oras = "oras cp --from-oci-layout --to-plain-http {archive}@{digest} {to}:v1"
	t := newTrack(b, fewLarge(), link{})
	t.save()
	r := t.race(6, command(string(own), own, ours+" mirror {archive} {to}:v1"),
		command("oras", "oras", oras), bareCopy("bare PUTs", floor, (*bare).readFile, (*bare).put),
		bareCopy("bare PUTs, hashed", hashedFloor, withHash((*bare).readFile), (*bare).put))
	r.report("oras", r.against("oras", 1))
}

// BenchmarkRegistryToArchive has oras write a folder, which tar then packs: this oras writes no archive.
func BenchmarkRegistryToArchive(b *testing.B) {
	const oras = "oras cp --from-plain-http --to-oci-layout {from}:v1 {home}/out:v1"
	self := command(string(own), own, ours+" mirror {from}:v1 {home}/out.tar")
	packed := command("oras and tar", "oras and tar", oras, "tar -cf {home}/out.tar -C {home}/out .")
	unpacked := command("oras to a folder", "oras to a folder", oras)
	self.writes, packed.writes, unpacked.writes = "out.tar", "out.tar", "out"
	r := newTrack(b, fewLarge(), link{}).race(6, self, packed, unpacked,
		bareCopy("bare GETs and fsync", floor, (*bare).get, (*bare).writeFile))
	r.report(packed.class, r.against(packed.class, 1), r.against(unpacked.class, 0))
}

// BenchmarkCutConnections ends each connection to the source after 20 MB.
func BenchmarkCutConnections(b *testing.B) {
	track := newTrack(b, fewLarge(), link{cutAfter: 20_000_000})
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%s\nTOOL\tFINISHED\tSECONDS\tREAD/SIZE\n", b.Name())
	for _, c := range betweenRegistries() {
		if c.class != own && c.class != peers {
			continue
		}
		dest, stop := track.emptyRegistry()
		spent, err := track.copy(c, dest)
		stop()
		share := float64(spent.source.sent.Load()) / float64(track.size)
		fmt.Fprintf(table, "%s\t%t\t%.2f\t%.3f\n", c.name, err == nil, spent.wall.Seconds(), share)
		if c.class == own {
			track.must(err)
			b.ReportMetric(share, "read/size")
		}
	}
	track.must(table.Flush())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1.1, "target")
}

// BenchmarkAgain mirrors a bundle that the destination has.
func BenchmarkAgain(b *testing.B) {
	track := newTrack(b, fewLarge(), link{delay: time.Nanosecond}) // a link, so that requests are counted
	dest, stop := track.emptyRegistry()
	defer stop()
	var again cost
	var times []time.Duration
	for range 1 + cmp.Or(*rounds, 9) {
		var err error
		again, err = track.copy(betweenRegistries()[0], dest)
		track.must(err)
		times = append(times, again.wall)
	}
	b.ReportMetric(0, "ns/op")
	ratio.Seconds(times[1:]).Report(b, "seconds")
	b.ReportMetric(float64(again.source.requests.Load()+again.dest.requests.Load()), "requests")
	b.ReportMetric(float64(again.source.writes.Load()+again.dest.writes.Load()), "writes")
	b.ReportMetric(float64(again.source.blobReads.Load()+again.dest.blobReads.Load()), "blob-reads")
}
