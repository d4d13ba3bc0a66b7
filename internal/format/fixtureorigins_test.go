package format_test

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func TestOriginsStayReadable(t *testing.T) {
	readWhole[buildrecord.Record](t, "build-record.json")
	if version := format.Of(readWhole[bundle.Lock](t, "lock-origins.json")); version != 1 {
		t.Errorf("the builder and the pins need version %d, which the first release refuses", version)
	}
}
