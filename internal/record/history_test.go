package record

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// historyOf reads revisions from 1 on, each as bundle/state[/selector], or as <N for a rollback.
func historyOf(text string) History {
	var h History
	for i, word := range strings.Fields(text) {
		rev := &Revision{Number: i + 1, State: RevisionDeployed}
		if target, err := strconv.Atoi(strings.TrimPrefix(word, "<")); err == nil {
			rev.Content, rev.RollbackTo = h.Find(target).Content, &target
		} else {
			parts := append(strings.Split(word, "/"), "")
			rev.Content.Digest, rev.State, rev.Settings.Scope.Selector = parts[0], RevisionState(parts[1]), parts[2]
		}
		h = h.With(rev)
	}
	return h
}

func TestWhereARollbackGoes(t *testing.T) {
	for history, want := range map[string]string{
		"v1/deployed":                                "none",
		"v1/deployed v2/deployed":                    "1",
		"v1/deployed v2/failed v3/pending v4/failed": "1",
		"v1/deployed v2/partial v3/failed":           "2",
		"v1/deployed v2/deployed/canary v2/deployed": "1",
		"v1/deployed/canary v1/deployed":             "none",
		"v1/deployed v2/deployed <1":                 "1",
		"v1/deployed v2/deployed <1 v3/failed":       "3",
	} {
		got := "none"
		if rev := historyOf(history).Previous(); rev != nil {
			got = fmt.Sprint(rev.Number)
		}
		if got != want {
			t.Errorf("%s: goes to %s, want %s", history, got, want)
		}
	}
}
