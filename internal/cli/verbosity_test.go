package cli

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func TestVerbosityNeedsNoLevel(t *testing.T) {
	root := newRootCommand(genericiooptions.NewTestIOStreamsDiscard())
	for given, want := range map[string]string{
		"mirror -v a b":           "mirror -v=1 a b",
		"mirror a b -v":           "mirror a b -v=1",
		"-v mirror a b":           "-v=1 mirror a b",
		"mirror --recheck -v a b": "mirror --recheck -v=1 a b",
		"mirror -v 6 a b":         "mirror -v 6 a b",
		"mirror --since -v a b":   "mirror --since -v a b",
		"mirror -- -v b":          "mirror -- -v b",
	} {
		if got := strings.Join(withVerbosityLevel(root, strings.Fields(given)), " "); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestMirrorPrintsTheTimeOfEachStep(t *testing.T) {
	d, from, to := newDesk(t), registrytest.Start(t)+"/example:v1", registrytest.Start(t)+"/example:v1"
	contents, err := packtest.Contents(packtest.Options{Layers: 1, Platforms: []string{"linux/amd64"}})
	d.must(err)
	d.pack("a.tar", contents)
	d.run("mirror a.tar "+from, 0)
	d.run("mirror -v "+from+" "+to, 0, "time: open the source", "time: read manifests and signatures",
		"time: look at the destination", "time: copy the images", "time: copy the bundle", "time: write the tag")
}
