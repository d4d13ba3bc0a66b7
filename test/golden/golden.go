// Package golden keeps committed files in step with the code that they are generated from.
package golden

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Check fails the test unless the file holds want. With ACCEL_UPDATE set, it writes the file.
// make generate does that for every test whose name starts with TestGenerated.
func Check(t testing.TB, path string, want []byte) {
	t.Helper()
	if os.Getenv("ACCEL_UPDATE") != "" {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; run 'make generate'", err)
	}
	if diff := cmp.Diff(string(got), string(want)); diff != "" {
		t.Errorf("%s is out of date; run 'make generate' (-file +code):\n%s", path, diff)
	}
}
