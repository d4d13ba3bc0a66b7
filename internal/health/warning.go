package health

import (
	"slices"
	"strings"
	"time"
)

// Warning is a warning event about an object.
type Warning struct {
	Reason, Message string
	// Time is when it last happened.
	Time time.Time
}

func (w Warning) String() string { return strings.TrimSuffix(w.Reason+": "+w.Message, ": ") }

// isEcho reports whether a warning only follows another, such as a back-off after a failed pull, and does not name the cause.
func (w Warning) isEcho() bool {
	return w.Reason == "BackOff" || w.Message == "Error: ImagePullBackOff" || w.Message == "Error: ErrImagePull" ||
		strings.HasPrefix(w.Message, "Unable to attach or mount volumes")
}

// Telling picks, from warnings in the order of time, the newest that names a cause.
// If none does, it returns the newest, and with no warning "".
func Telling(warnings []Warning) string {
	last := ""
	for _, w := range slices.Backward(warnings) {
		if !w.isEcho() {
			return w.String()
		}
		if last == "" {
			last = w.String()
		}
	}
	return last
}

// LastRefusal picks, from the warnings about a DaemonSet or a Job, the newest that says why it could not make a pod.
func LastRefusal(warnings []Warning) (Warning, bool) {
	for _, w := range slices.Backward(warnings) {
		if w.Reason == "FailedCreate" {
			// The controller and the event recorder each put words of their own before the API server's.
			if _, refusal, found := strings.Cut(w.Message, "Error creating: "); found {
				w.Message = refusal
			}
			return w, true
		}
	}
	return Warning{}, false
}
