package cli

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// wantFailureResult runs a command that must fail, and print just one JSON value that says so.
func wantFailureResult(t *testing.T, args ...string) (status int) {
	t.Helper()
	stdout, stderr, status := invoke(t, append([]string{"kubectl-accel"}, args...)...)
	var result failureResult
	if err := json.Unmarshal([]byte(stdout), &result); err != nil {
		t.Errorf("%q printed %q: %v", args, stdout, err)
	}
	if got := result.Error; status == exitDone || got.ExitStatus != status || got.Message == "" || !strings.Contains(stderr, got.Message) {
		t.Errorf("%q: status %d and %q, but the result is %+v", args, status, stderr, got)
	}
	return status
}

func TestEveryCommandPrintsJSONWhenItFailsEarly(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.tar")
	t.Setenv("KUBECONFIG", missing)
	walk(newRootCommand(genericiooptions.NewTestIOStreamsDiscard()), func(cmd *cobra.Command) {
		words := strings.Fields(cmd.CommandPath())[2:]
		for _, mistake := range []string{
			"--nonsense -o json", "-ojson --nonsense", "-v=many --output=json", "---x --output json", "-o yaml -Z -o=json",
		} {
			if status := wantFailureResult(t, slices.Concat(words, strings.Fields(mistake))...); status != exitUsage {
				t.Errorf("%s %s: status %d", cmd.CommandPath(), mistake, status)
			}
		}
		if cmd.Flags().Lookup("output") != nil {
			wantFailureResult(t, slices.Concat(words, []string{missing, "-o", "json"})...)
		}
		if cmd.Flags().Lookup("kubeconfig") != nil {
			wantFailureResult(t, slices.Concat(words, []string{"--kubeconfig", missing, "-o", "json"})...)
		}
	})
	wantFailureResult(t, "instal", "-o", "json")
}

func TestAFailureIsPrintedOnlyInTheFormatAskedFor(t *testing.T) {
	for line, want := range map[string]string{
		"version extra -o yaml":    "error:\n  exitStatus: 2\n  message: unexpected argument \"extra\"\n",
		"version extra":            "",
		"status a b -o wide":       "",
		"version extra -- -o json": "",
	} {
		if stdout, _, _ := invoke(t, strings.Fields("kubectl-accel "+line)...); stdout != want {
			t.Errorf("%s printed %q, want %q", line, stdout, want)
		}
	}
}
