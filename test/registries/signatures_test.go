package registries_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

func TestCosignAcceptsTheSubstitutesThatPodsName(t *testing.T) {
	t.Parallel()
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, front.Zot())
	if warning := put(t, b, dst).Warning; !strings.Contains(warning, "run `kubectl accel sign`") {
		t.Errorf("the warning is %q", warning)
	}
	site := sign(t, dst)

	// The publisher's signatures come through a registry that holds no substitute, and do not replace the site's.
	file := put(t, b, archive(t)).Location
	publisher := sign(t, file)
	src := open(t, put(t, open(t, file), behind(t)).Location)
	put(t, src, dst)
	wantIdle(t, src, dst)

	manifest := b.Lock.Images[0].Platforms[0].Digest
	found, err := blobstore.FindSubstitutes(t.Context(), blobstore.Location(dst), registry.Options{}, []digest.Digest{manifest})
	must(t, err)
	substitute, original := dst.Name()+"@"+found[manifest].String(), src.Location.Name()+"@"+manifest.String()
	for key, images := range map[string][]string{string(site): {substitute}, string(publisher): {substitute, original}} {
		cmd := exec.CommandContext(t.Context(), tools.Need(t, "cosign"), append([]string{
			"verify", "--key", registrytest.WriteFile(t, "cosign.pub", []byte(key)), "--insecure-ignore-tlog", "--new-bundle-format=false",
		}, images...)...)
		cmd.Env = registrytest.PeerEnv(t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	}
}
