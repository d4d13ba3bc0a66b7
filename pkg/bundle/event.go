package bundle

import "github.com/opencontainers/go-digest"

// Event reports progress while blobs are copied or verified.
type Event struct {
	// Kind is one of the Event constants. Ignore kinds that you do not know.
	Kind string
	// Name says which blob it is: "plugin linux/arm64 layer 2".
	Name   string
	Digest digest.Digest
	// Size is that of the blob or, for [EventPlanned], of all of them.
	Size int64
	// Offset is how much of the blob is done. It falls if the blob has to start over.
	Offset int64
	// Blobs is their number, for [EventPlanned].
	Blobs int
	// Reason is the cause of an [EventWaiting].
	Reason string
}

// The kinds of [Event].
const (
	// EventPlanned comes once, before the first blob.
	EventPlanned = "planned"
	// EventMoving comes when a blob starts, and as it goes on.
	EventMoving = "moving"
	// EventDone ends a blob.
	EventDone = "done"
	// EventSkipped ends a blob that was mounted, finished by an earlier run, or found faulty.
	EventSkipped = "skipped"
	// EventWaiting announces a pause, before a retry or for another process.
	EventWaiting = "waiting"
)
