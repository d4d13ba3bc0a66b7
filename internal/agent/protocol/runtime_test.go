package protocol_test

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// An agent travels in its bundle, so each key of these fixtures must still be read. Never edit one: add another.
func TestFixturesLoseNothing(t *testing.T) {
	task := func(data []byte) (any, error) { return protocol.DecodeTask(base64.RawURLEncoding.EncodeToString(data)) }
	summary := func(data []byte) (any, error) { return protocol.DecodeSummary(string(data)) }
	for name, decode := range map[string]func([]byte) (any, error){
		"runtime-task-v1.json": task, "runtime-summary-v1.json": summary,
		"later-task-v1.json": task, "later-summary-v1.json": summary,
	} {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := decode(data)
		again, _ := json.Marshal(decoded)
		var want, got any
		if err != nil || json.Unmarshal(data, &want) != nil || json.Unmarshal(again, &got) != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", name, err, cmp.Diff(want, got))
		}
	}
}

func TestRuntimeStatusIsUntrusted(t *testing.T) {
	const head = `{"version": 1, "steps": [{"name": "a", "state": "ok", "runtime": `
	if _, err := protocol.DecodeSummary(head + `{"work": "reboot"}}]}`); err == nil {
		t.Error("unknown work was taken")
	}
	summary, err := protocol.DecodeSummary(head + `{"manual": "a\u001b\nb", "failure": "c\rd"}}]}`)
	if err != nil || *summary.Steps[0].Runtime != (protocol.RuntimeStatus{Manual: "a b", Failure: "c d"}) {
		t.Errorf("got %+v, %v", summary, err)
	}
}
