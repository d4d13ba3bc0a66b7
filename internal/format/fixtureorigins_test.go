package format_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// readWhole fails unless every key of a fixture is read, and is written again as it was.
func readWhole[T any](t *testing.T, file string) *T {
	t.Helper()
	data, err := os.ReadFile("testdata/format-2/" + file)
	check(t, err)
	stored := new(T)
	check(t, json.Unmarshal(data, stored))
	again, err := json.Marshal(stored)
	check(t, err)
	if !bytes.Equal(again, bytes.TrimSpace(data)) {
		t.Errorf("%s opens as %s", file, again)
	}
	return stored
}

func TestOriginsStayReadable(t *testing.T) {
	readWhole[buildrecord.Record](t, "build-record.json")
	if version := format.Of(readWhole[bundle.Lock](t, "lock-origins.json")); version != 1 {
		t.Errorf("the builder and the pins need version %d, which the first release refuses", version)
	}
}
