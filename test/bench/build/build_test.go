//go:build unix

// Package build measures the build command, as a process and against a real registry.
package build

import (
	"archive/tar"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

const (
	filesSize = 157e6
	blobSize  = 5e9
	turns     = 9
)

// BenchmarkTwoImages builds two images from 157 MB of files and pushes their
// index: with crane, with an empty layer cache, and once more with nothing changed. Our builds also make the SBOM.
func BenchmarkTwoImages(b *testing.B) {
	crane, w := tools.Need(b, "crane"), newWorkshop(b)
	archs := []string{"amd64", "arm64"}
	for _, arch := range archs {
		w.writePrograms(filepath.Join("inputs", arch), filesSize/2, arch)
		w.writeTar(arch+".tar", filepath.Join("inputs", arch))
		base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}})
		w.must(err)
		w.must(remote.Write(w.reference(w.registry+"/base:"+arch), base))
	}
	w.recipe("base: '" + w.registry + "/base:${arch}', files: [{path: './${arch}', to: /opt, foreign: true}]")

	var peer, first, again runs
	for turn := range turns {
		// A new repository makes each tool upload all of its layers.
		theirs, ours := fmt.Sprintf("%s/crane-%d", w.registry, turn), fmt.Sprintf("%s/accel-%d:1", w.registry, turn)
		var total usage
		for _, arch := range archs {
			total.add(w.run(crane, "append", "--base", w.registry+"/base:"+arch, "--new_layer", arch+".tar", "--new_tag", theirs+":"+arch))
		}
		total.add(w.run(crane, "index", "append", "--manifest", theirs+":amd64", "--manifest", theirs+":arm64", "--tag", theirs+":1"))
		peer.add(total)

		w.resetCache()
		first.add(w.run(w.plugin, "build", ".", "--inputs", "inputs", "--to", ours))
		again.add(w.run(w.plugin, "build", ".", "--inputs", "inputs", "--to", ours))
	}

	location, err := bundle.ParseLocation(w.registry + "/accel-0:1")
	w.must(err)
	built, err := bundle.Open(b.Context(), location, bundle.OpenOptions{})
	w.must(err)
	defer built.Close()
	if !strings.Contains(w.output(w.plugin, "sbom", location.String()), `"packageFileName":"/opt/amd64-0"`) {
		b.Fatal("the SBOM lacks the programs")
	}
	var ourBytes, theirBytes int64
	for i, arch := range archs {
		ourBytes += w.layerBytes(w.registry + "/accel-0@" + built.Lock.Images[0].Platforms[i].Digest.String())
		theirBytes += w.layerBytes(w.registry + "/crane-0:" + arch)
	}

	b.ReportMetric(0, "ns/op")
	for kind, runs := range map[string]runs{"crane": peer, "build": first, "again": again} {
		b.ReportMetric(ratio.Seconds(runs.wall).Median, kind+"-s")
		b.ReportMetric(ratio.Seconds(runs.cpu).Median, kind+"-cpu-s")
	}
	ratio.Paired(first.wall, peer.wall).Report(b, "build/crane")
	ratio.Paired(again.wall, first.wall).Report(b, "again/build")
	b.ReportMetric(float64(ourBytes)/float64(theirBytes), "layers/crane")
}

// BenchmarkLargeBlob gives the peak memory of building a 5 GB layer into an
// archive, and of mirroring that to a registry. It needs 15 GB of disk.
func BenchmarkLargeBlob(b *testing.B) {
	w := newWorkshop(b)
	w.write("inputs/blob", io.LimitReader(rand.NewChaCha8([32]byte{}), blobSize))
	w.recipe("base: scratch, platforms: amd64, files: [{path: blob, to: /blob}]")
	w.resetCache()
	built := w.run(w.plugin, "build", ".", "--inputs", "inputs", "--to", "bundle.tar")
	w.must(os.RemoveAll(w.path("inputs")))
	w.resetCache()
	mirrored := w.run(w.plugin, "mirror", "bundle.tar", w.registry+"/large")

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(built.wall.Seconds(), "build-s")
	b.ReportMetric(float64(built.peak)/1e6, "build-MB")
	b.ReportMetric(mirrored.wall.Seconds(), "mirror-s")
	b.ReportMetric(float64(mirrored.peak)/1e6, "mirror-MB")
}

func (w *workshop) recipe(image string) {
	buildtest.Write(w.B, w.dir, "bundle.yaml", header+"images: [{name: payload, "+image+"}]")
}

// writePrograms fills dir with size bytes of real programs, which is what images hold: the Go toolchain's, and the plugin.
func (w *workshop) writePrograms(dir string, size int64, arch string) {
	toolDir := strings.TrimSpace(w.output("go", "env", "GOTOOLDIR"))
	programs, err := filepath.Glob(filepath.Join(toolDir, "*"))
	w.must(err)
	programs = append(programs, w.plugin)
	if arch == "arm64" {
		slices.Reverse(programs)
	}
	for i := 0; size > 0; i++ {
		f, err := os.Open(programs[i%len(programs)])
		w.must(err)
		size -= w.write(filepath.Join(dir, fmt.Sprintf("%s-%d", arch, i)), io.LimitReader(f, size))
		w.must(f.Close())
	}
}

// writeTar packs dir beforehand, since crane takes only a tar. That time is not counted against it.
func (w *workshop) writeTar(file, dir string) {
	f, err := os.Create(w.path(file))
	w.must(err)
	out := tar.NewWriter(f)
	w.must(out.AddFS(os.DirFS(w.path(dir))))
	w.must(out.Close())
	w.must(f.Close())
}

func (w *workshop) layerBytes(reference string) (size int64) {
	image, err := remote.Image(w.reference(reference))
	w.must(err)
	manifest, err := image.Manifest()
	w.must(err)
	for _, layer := range manifest.Layers {
		size += layer.Size
	}
	return size
}

func (w *workshop) reference(text string) name.Reference {
	reference, err := name.ParseReference(text)
	w.must(err)
	return reference
}
