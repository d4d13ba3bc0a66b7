package cli

import (
	"strings"
	"testing"
)

func TestWatchRefusesWhatWouldChangeTheInstall(t *testing.T) {
	for line, want := range map[string]string{
		"--watch amd.tar":                                      "--watch takes no BUNDLE",
		"--watch -f fleet.yaml":                                "--watch does not take --filename",
		"--watch --set a=b --dry-run":                          "--watch does not take --dry-run, --set",
		"--watch -l rack=a":                                    "--watch does not take --selector",
		"--watch --timeout 0":                                  "--timeout must be above zero",
		"--watch --listen 9740":                                "write it as HOST:PORT",
		"--watch --startup-taint a=b:NoSchedule":               "with no value and no effect",
		"--watch --startup-taint node.kubernetes.io/not-ready": "has a meaning of its own",
		"--startup-taint a":                                    "--startup-taint needs --watch",
		"--listen :9740":                                       "--listen needs --watch",
	} {
		_, stderr, status := invoke(t, strings.Fields("kubectl-accel install --kubeconfig absent "+line)...)
		if status != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d and %q; want status 2 and %q", line, status, stderr, want)
		}
	}
}
