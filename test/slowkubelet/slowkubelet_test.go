// Package slowkubelet upgrades nodes whose kubelets report once a minute, as under OpenShift's high-latency profile.
package slowkubelet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

const (
	plainHTTP = "--registry-plain-http"
	cards     = 4
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m.Run)) }

func install(t *testing.T, l *lab.Lab, release example.Options, status int) string {
	t.Helper()
	dir, reference := l.TempDir(), lab.Registry+"/accel/example:"+release.Version
	if err := example.Recipe(t.Context(), dir, release); err != nil {
		t.Fatal(err)
	}
	l.Accel("build", dir, "--to", reference, plainHTTP).OK()
	// The timeout is shorter than the kubelet's delay, for which no plugin may be blamed.
	run := l.Accel("install", reference, plainHTTP, "--timeout=45s").Exits(status)
	if got := l.Allocatable("a", example.Resource); got != cards {
		t.Fatalf("the node ends with %d devices:\n%s%s", got, run.Stdout, run.Stderr)
	}
	return run.Stdout + run.Stderr
}

func TestVerdictIsTheKubelets(t *testing.T) {
	for _, tc := range []struct {
		name   string
		oldest bool
	}{{"asked on the node", false}, {"asked for a report, on the oldest Kubernetes", true}} {
		t.Run(tc.name, func(t *testing.T) {
			l := lab.Start(t, lab.Spec{Oldest: tc.oldest, StatusEvery: time.Minute,
				Nodes: []lab.Node{{Name: "a", Card: lab.ExampleX1, Count: cards}}})
			for _, version := range []string{"1.0.0", "1.1.0"} {
				if output := install(t, l, example.Options{Version: version}, 0); strings.Contains(output, "restarted") {
					t.Fatalf("a sound plugin was restarted:\n%s", output)
				}
			}
			output := install(t, l, example.Options{Version: "2.0.0", NeverRegister: true}, 1)
			for _, want := range []string{"0 of " + example.Resource + " are allocatable", "node was moved back"} {
				if !strings.Contains(output, want) {
					t.Errorf("%q is missing from:\n%s", want, output)
				}
			}
			askedForReports := false
			for _, request := range l.Requests() {
				askedForReports = askedForReports || request.Writes() && request.Resource == "nodes" && request.Subresource == "status"
			}
			if askedForReports != tc.oldest {
				t.Errorf("asked for reports: %t, want %t", askedForReports, tc.oldest)
			}
		})
	}
}
