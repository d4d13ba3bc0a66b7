package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// packWithSBOM writes a bundle, and returns its SBOM.
func (d desk) packWithSBOM(path string) string {
	scratch, err := cache.Open(d.TempDir())
	d.must(err)
	contents := d.contents("1.0")
	contents.Scanner = catalog.NewScanner(scratch, "")
	d.pack(path, contents)
	return d.run("sbom "+path, exitDone, `"spdxVersion":"SPDX-2.3"`, "Not read in image plugin for linux/amd64")
}

func TestSBOMIsWorkedOutWhereThereIsNone(t *testing.T) {
	d, host := newDesk(t), registrytest.Start(t)
	stored := d.packWithSBOM("a.tar")
	d.run("mirror a.tar "+host+"/whole:1", exitDone)
	d.must(crane.Copy(host+"/whole:1", host+"/plain:1"))
	if got := d.run("sbom -o spdx-json "+host+"/plain:1", exitDone, "lacks its SBOM"); got != stored {
		t.Errorf("the SBOM that was worked out is\n%s\nand the stored one is\n%s", got, stored)
	}
	d.pack("old.tar", d.contents("1.0"))
	if got := d.run("sbom old.tar -o json", exitDone, "built without an SBOM"); got != stored {
		t.Errorf("the SBOM of a bundle that has none is\n%s", got)
	}
}

func TestSBOMThatWasChangedOrReplacedIsRefused(t *testing.T) {
	d := newDesk(t)
	stored := d.packWithSBOM("./a")
	forged := strings.Replace(stored, "plugin", "forged", 1)

	var index ocispec.Index
	data, err := os.ReadFile("a/index.json")
	d.must(err)
	d.must(json.Unmarshal(data, &index))
	layout, err := oci.New("a")
	d.must(err)
	layer, err := oras.PushBytes(t.Context(), layout, graph.MediaTypeSBOM, []byte(forged))
	d.must(err)
	_, err = oras.PackManifest(t.Context(), layout, oras.PackManifestVersion1_1, graph.MediaTypeSBOM,
		oras.PackManifestOptions{Subject: &index.Manifests[0], Layers: []ocispec.Descriptor{layer}})
	d.must(err)
	if d.run("sbom ./a", exitDone) != stored {
		t.Error("a second referrer changes what is printed")
	}

	blob := "a/blobs/sha256/" + digest.FromString(stored).Encoded()
	d.must(os.Remove(blob))
	d.run("sbom ./a -o spdx-json", exitFailed, "holds another one", `"exitStatus": 1`)
	d.write(blob, []byte(forged))
	if out := d.run("sbom ./a", exitFailed, "is not the one that its lock names"); out != "" {
		t.Errorf("it prints %s", out)
	}
	d.run("verify ./a", exitFailed, "sbom.spdx.json")

	d.must(layout.Delete(t.Context(), index.Manifests[1]))
	d.run("verify ./a", exitFailed, "holds another one")
	d.packWithSBOM("./a")
	d.run("verify ./a", exitDone)
}

func TestSBOMChecksTheKeyAndItsArguments(t *testing.T) {
	d := newDesk(t)
	d.packWithSBOM("a.tar")
	private, public := registrytest.SigningKeys(t)
	d.write("private.key", private)
	d.write("public.key", public)
	d.run("sbom a.tar --key public.key -o json", exitFailed, `"exitStatus": 1`)
	d.run("sign a.tar --key private.key", exitDone)
	d.run("sbom a.tar --key public.key", exitDone, "SPDX-2.3")
	d.run("sbom amd", exitUsage, "only a bundle has an SBOM")
	d.run("sbom a.tar -o cyclonedx", exitUsage, "use one of spdx-json, json")
}
