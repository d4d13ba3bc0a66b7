package recipes

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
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

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/agentbin"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
)

// noNetwork fails the test at any request.
type noNetwork struct{ *testing.T }

func (n noNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	n.Errorf("a request for %s", r.URL)
	return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
}

// publishImages pushes an image for three platforms under each reference.
func publishImages(t *testing.T, registry string, references ...string) {
	t.Helper()
	for _, reference := range references {
		var index v1.ImageIndex = empty.Index
		for _, arch := range []string{"amd64", "arm64", "ppc64le"} {
			image, err := ascend.Base(reference, arch)
			check(t, err)
			platform := &v1.Platform{OS: "linux", Architecture: arch}
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
		}
		tag, err := name.NewTag(registry + "/" + reference)
		check(t, err)
		check(t, remote.WriteIndex(tag, index))
	}
}

// publishVendors stands in for every host that the built-in recipes name. It returns each recipe's values, and the way to the hosts.
func publishVendors(t *testing.T) (map[string]map[string]string, http.RoundTripper) {
	t.Helper()
	key, err := packaging.NewKey()
	check(t, err)
	dir, registry := t.TempDir(), registrytest.Start(t)
	check(t, amd.WriteRepositories(t.Context(), dir, key))
	for _, arch := range []string{"amd64", "arm64"} {
		check(t, key.WriteFlatApt(filepath.Join(dir, "deb", arch), nvidia.Toolkit("deb", arch)))
		check(t, key.WriteYum(filepath.Join(dir, "rpm", protocol.Machine(arch)), nvidia.Toolkit("rpm", arch)))
	}
	check(t, ascend.Inputs{Hollow: true, Runtime: true, Parts: ascend.Parts()}.Write(t.Context(), filepath.Join(dir, "v"+ascend.Newest)))
	publishImages(t, registry, amd.PluginImage, amd.LabellerImage, amd.ExporterImage, nvidia.PluginImage, nvidia.ExporterImage,
		"ubuntu:22.04", "alpine:latest")
	server := httptest.NewTLSServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	site, keyURL := server.URL, server.URL+"/key.asc"
	return map[string]map[string]string{
		"amd": {
			"imageRepository": registry + "/rocm", "amdRepository": site + "/amd", "ubuntuRepository": site + "/ubuntu",
			"elRepository": site + "/el9", "amdKey": keyURL, "ubuntuKey": keyURL, "elKey": keyURL,
		},
		"nvidia": {"imageRepository": registry + "/nvidia", "nvidiaRepository": site, "nvidiaKey": keyURL, "nvidiaKeySHA256": key.SHA256()},
		"ascend": {
			"downloadURL": site, "base": registry + "/ubuntu:22.04", "volcanoBase": registry + "/alpine:latest", "dl": "true", "runtime": "true",
		},
	}, server.Client().Transport
}

// agentsOnly returns two caches that hold nothing but the node agents, which a release has built in.
func agentsOnly(t *testing.T) (first, second string) {
	t.Helper()
	first, second = t.TempDir(), t.TempDir()
	c, err := cache.Open(first)
	check(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		_, err := agentbin.Get(t.Context(), c, arch, nil)
		check(t, err)
	}
	check(t, os.CopyFS(second, os.DirFS(first)))
	return first, second
}

func TestOneFetchedFolderServesEveryVendor(t *testing.T) {
	values, network := publishVendors(t)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	dir := filepath.Join(t.TempDir(), "inputs")
	connectedCache, offlineCache := agentsOnly(t)
	for _, vendor := range slices.Sorted(maps.Keys(values)) {
		source, err := build.LoadBuiltin(vendor)
		check(t, err)
		connected := build.Options{Values: values[vendor], CacheDir: connectedCache, Registry: bundle.RegistryOptions{Transport: network}}
		offline := build.Options{Values: values[vendor], CacheDir: offlineCache, Registry: bundle.RegistryOptions{Transport: noNetwork{t}}}
		before, err := build.Inputs(t.Context(), source, offline)
		if !errors.As(err, new(*build.MissingError)) || before.Missing != len(before.Inputs) {
			t.Fatalf("%s: with no folder, got %+v and the error %v", vendor, before, err)
		}
		fetching := connected
		fetching.Inputs, offline.Inputs = dir, dir
		_, err = build.Fetch(t.Context(), source, fetching)
		check(t, err)

		// An install builds only for the platforms of its nodes.
		for _, platforms := range [][]string{nil, {"linux/amd64"}} {
			connected.Platforms, offline.Platforms = platforms, platforms
			want, err := build.Bundle(t.Context(), source, connected)
			check(t, err)
			got, err := build.Bundle(t.Context(), source, offline)
			check(t, err)
			if got.Digest != want.Digest {
				t.Errorf("%s for %v: the offline build has the digest %s, and the connected one %s", vendor, platforms, got.Digest, want.Digest)
			}
			_, err = mirror.Copy(t.Context(), got, bundle.Location{Path: t.TempDir()}, mirror.Options{})
			check(t, err)
			checkPackageOrigins(t, want, bundle.OriginFetched, vendor == "nvidia")
			checkPackageOrigins(t, got, bundle.OriginSupplied, false)
		}
	}
}

func checkPackageOrigins(t *testing.T, b *bundle.Bundle, how string, pinned bool) {
	t.Helper()
	summary, err := b.Inspect(t.Context())
	check(t, err)
	for _, p := range summary.Packages {
		fetched := how == bundle.OriginFetched
		if p.Origin.How != how || p.Origin.SignedIndex != fetched || strings.HasPrefix(p.Source, "https://") != fetched ||
			p.Origin.Pin == bundle.PinMatched != pinned {
			t.Errorf("%s: want it %s, got %+v", b.Lock.Name, how, p)
		}
	}
}
