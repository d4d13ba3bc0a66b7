package runtimestep

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
)

// These fixtures have the keys that only a failed change, or an unusual host, gives the files. Never edit one: add another.
func TestFixturesLoseNoKey(t *testing.T) {
	for name, stored := range map[string]any{"journal-v2-failed.json": new(journal.Journal), "change-v1-failed.json": new(change)} {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		err = json.Unmarshal(data, stored)
		again, _ := json.Marshal(stored)
		var want, got any
		if err != nil || json.Unmarshal(data, &want) != nil || json.Unmarshal(again, &got) != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", name, err, cmp.Diff(want, got))
		}
	}
}
