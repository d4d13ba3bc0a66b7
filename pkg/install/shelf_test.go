package install_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// The bundles on a shelf. The other one is the example under another vendor's names.
const (
	example = "example"
	other   = "other"
	// detector lends its agent to a detection.
	detector = "detector"
)

// dockerRelease is the version whose device plugin has an image in Docker's format.
const dockerRelease = "1.0-docker"

func vendorOf(name string) string {
	return map[string]string{example: "1234", other: "5678", detector: "0000"}[name]
}

func resourceOf(name string) string { return name + ".com/x1" }

// shelf is a registry that gets each release when it is first asked for. Worlds that run one after another may share it.
type shelf struct {
	registry bundle.RegistryOptions
	releases map[string]bundle.Location
}

func newShelf(t *testing.T) *shelf {
	logins := filepath.Join(t.TempDir(), "config.json")
	check(t, os.WriteFile(logins, []byte(`{"auths": {"registry.test": {"username": "pusher", "password": "push-password"}}}`), 0o600))
	return &shelf{
		registry: bundle.RegistryOptions{Transport: memcluster.NewRegistry(), ConfigFile: logins},
		releases: map[string]bundle.Location{},
	}
}

// through returns the options for a registry that is reached another way.
func (s *shelf) through(transport http.RoundTripper) bundle.RegistryOptions {
	opts := s.registry
	opts.Transport = transport
	return opts
}

func (s *shelf) release(t *testing.T, name, version string) bundle.Location {
	t.Helper()
	return s.publish(t, name, version, exampleFiles(t, name, version))
}

// publish is release for any recipe, whose files read returns.
func (s *shelf) publish(t *testing.T, name, version string, read func(file string) []byte) bundle.Location {
	t.Helper()
	reference := "oci://registry.test/accel/" + name + ":" + version
	if _, ok := s.releases[reference]; !ok {
		at, err := bundle.ParseLocation(reference)
		check(t, err)
		_, err = mirror.Copy(t.Context(), packFiles(t, name, version, read), at, mirror.Options{Registry: s.registry})
		check(t, err)
		s.releases[reference] = at
	}
	return s.releases[reference]
}

func packRelease(t *testing.T, name, version string) *bundle.Bundle {
	t.Helper()
	return packFiles(t, name, version, exampleFiles(t, name, version))
}

func exampleFiles(t *testing.T, name, version string) func(file string) []byte {
	return func(file string) []byte {
		renamed := strings.NewReplacer(example, name, vendorOf(example), vendorOf(name), "VERSION", version)
		return []byte(renamed.Replace(testdata(t, "example/"+file)))
	}
}

func packFiles(t *testing.T, name, version string, read func(file string) []byte) *bundle.Bundle {
	t.Helper()
	opts := packtest.Options{Name: name, Version: version, LayerSize: 100, Docker: version == dockerRelease}
	contents, err := packtest.Contents(opts)
	check(t, err)
	// A build gives an OCI index to an image that came as a single manifest.
	contents.Images[0].Index = mutate.IndexMediaType(contents.Images[0].Index, types.OCIImageIndex)
	contents.Recipe, err = recipe.Parse("bundle.yaml", read("bundle.yaml"))
	check(t, err)
	contents.Recipe.Version = version
	agent := slices.IndexFunc(contents.Images, func(image pack.Image) bool { return image.Name == bundle.AgentImage })
	contents.Images[agent].Index = agentImage(t)
	for _, workload := range contents.Recipe.Workloads {
		contents.Manifests[workload.Name] = read(strings.TrimSuffix(workload.Manifests, ".yaml") + ".yaml")
	}
	b, err := pack.Bundle(t.Context(), contents)
	check(t, err)
	return b
}

// agentImage has a file in the agent's place, which a run with no registry takes out of it.
func agentImage(t *testing.T) v1.ImageIndex {
	t.Helper()
	var layer bytes.Buffer
	zip := gzip.NewWriter(&layer)
	archive := tar.NewWriter(zip)
	check(t, errors.Join(archive.WriteHeader(&tar.Header{Name: path.Base(protocol.AgentPath)}), archive.Close(), zip.Close()))
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		config := &v1.ConfigFile{OS: "linux", Architecture: arch, Config: v1.Config{Labels: map[string]string{protocol.StoreTLSLabel: "true"}}}
		image, err := mutate.ConfigFile(empty.Image, config)
		check(t, err)
		image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.DockerLayer))
		check(t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index
}

func testdata(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", file))
	check(t, err)
	return string(data)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
