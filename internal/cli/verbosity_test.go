package cli

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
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
