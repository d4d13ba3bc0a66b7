package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A watch is recorded when it starts and again when it ends; Requests keeps the first.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, users: [` + string(PluginUser) + `, ` + string(LimitedUser) + `]}
`

// Request is one request that the plugin sent to the API server.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is empty for discovery and other requests about no object.
	Resource, Subresource string
	Namespace, Name       string
	Code                  int
	DryRun                bool
	Time                  time.Time
}

// Writes reports whether the request asked for a change that the cluster stores.
func (r Request) Writes() bool {
	return !r.DryRun && !strings.HasSuffix(r.Resource, "reviews") && !slices.Contains([]string{"get", "list", "watch"}, r.Verb)
}

type auditEvent struct {
	AuditID        string
	Verb           string
	RequestURI     string
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
	Time           time.Time `json:"requestReceivedTimestamp"`
}

func (l *Lab) auditLog() string { return filepath.Join(l.Dir, "audit.jsonl") }

// Requests returns every request of [PluginUser] and [LimitedUser] so far, from the API server's audit log.
func (l *Lab) Requests() []Request {
	l.t.Helper()
	log, err := os.ReadFile(l.auditLog())
	l.check(err)
	var requests []Request
	seen := map[string]bool{}
	for line := range bytes.Lines(log) {
		var event auditEvent
		// The last line may be half written.
		if json.Unmarshal(line, &event) != nil || seen[event.AuditID] {
			continue
		}
		seen[event.AuditID] = true
		object := event.ObjectRef
		requests = append(requests, Request{
			Verb: event.Verb, Resource: object.Resource, Subresource: object.Subresource,
			Namespace: object.Namespace, Name: object.Name, Code: event.ResponseStatus.Code,
			DryRun: strings.Contains(event.RequestURI, "dryRun=All"), Time: event.Time,
		})
	}
	return requests
}
