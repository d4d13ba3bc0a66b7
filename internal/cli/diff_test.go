package cli

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestNoErrorOfDiffPassesForADifference(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.tar")
	t.Setenv("KUBECONFIG", missing)
	for _, args := range [][]string{{"--nonsense"}, {"--set", "x"}, {missing}, {"-f", missing}, {"--kubeconfig", missing}} {
		if status := wantFailureResult(t, append([]string{"diff", "-o", "json"}, args...)...); status != exitDiffFailed {
			t.Errorf("%q: status %d", args, status)
		}
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	argv := strings.Fields("kubectl-accel diff --server http://127.0.0.1:1")
	if status := Run(interrupted, argv, genericiooptions.NewTestIOStreamsDiscard()); status != exitDiffFailed {
		t.Errorf("an interrupt gives status %d", status)
	}
}
