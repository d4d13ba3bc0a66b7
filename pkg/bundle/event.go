package bundle

import "github.com/opencontainers/go-digest"

// Event reports progress while blobs are copied or verified.
type Event struct {
	Kind EventKind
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

// EventKind says what an [Event] reports. Later releases may add kinds, so ignore those that you do not know.
type EventKind string

// The kinds of [Event].
const (
	// EventPlanned comes once, before the first blob.
	EventPlanned EventKind = "planned"
	// EventMoving comes when a blob starts, and as it goes on.
	EventMoving EventKind = "moving"
	// EventDone ends a blob.
	EventDone EventKind = "done"
	// EventSkipped ends a blob that was mounted, finished by an earlier run, or found faulty.
	EventSkipped EventKind = "skipped"
	// EventWaiting announces a pause, before a retry or for another process.
	EventWaiting EventKind = "waiting"
)
