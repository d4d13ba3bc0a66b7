package inputs

// AbsentError reports an input that was not supplied and could not be fetched. A build collects these, to name them all at once.
type AbsentError struct {
	// Message is the whole error, for a place that reports only this input.
	Message string
	// Cause says why the input was not fetched. It is nil if there is no place to fetch it from.
	Cause error
	// Note says what was found in its place, if anything.
	Note string
}

func (e *AbsentError) Error() string { return e.Message }
func (e *AbsentError) Unwrap() error { return e.Cause }

// Absent returns an [*AbsentError] whose message is the cause and the advice.
func Absent(cause error, advice string) *AbsentError {
	return &AbsentError{Message: cause.Error() + "; " + advice, Cause: cause}
}
