package catalog

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

func TestASlowReadIsAnErrorAndNotANote(t *testing.T) {
	// Opening a pipe that has no writer never ends.
	endless := filepath.Join(t.TempDir(), rpmBerkeley)
	buildtest.Must(t, syscall.Mkfifo(endless, 0o600))
	_, err := readRPMDatabase(t.Context(), rpmJob{endless, rpmBerkeley}, time.Millisecond)
	buildtest.WantError(t, err, "took more than 1ms")
}
