package record

import "maps"

// SwitchOff is the value with which a [Switch] keeps a DaemonSet off a node.
const SwitchOff = "false"

// Switch is a node label of another installer's that decides whether its DaemonSet runs there.
type Switch struct {
	Label string `json:"label" since:"2"`
	// On is the value that the DaemonSet selects.
	On string `json:"on" since:"2"`
}

// Switches holds a node's switches, each by the evict label that it follows.
type Switches map[string]Switch

// Follow returns a label patch that also sets each switch whose evict label it changes, so that the two never disagree.
func (s Switches) Follow(labels map[string]*string) map[string]*string {
	all := maps.Clone(labels)
	for evict, sw := range s {
		if value, changes := labels[evict]; changes && value == nil {
			all[sw.Label] = &sw.On
		} else if changes {
			all[sw.Label] = new(SwitchOff)
		}
	}
	return all
}
