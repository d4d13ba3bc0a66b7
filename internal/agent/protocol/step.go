package protocol

// Step is one change to a node. It has exactly one of the typed fields.
type Step struct {
	Name string `json:"name"`
}
