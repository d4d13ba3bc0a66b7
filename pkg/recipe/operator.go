package recipe

import "encoding/json"

// Operator says how a vendor's operator is told to leave a workload's job to others.
type Operator struct {
	// Kind is the kind and group of the object that owns the operator's DaemonSet, such as DeviceConfig.amd.com.
	Kind string `json:"kind" since:"2"`
	// Release is the merge patch on that object, written inline, that makes the operator remove the DaemonSet.
	Release json.RawMessage `json:"release" since:"2"`
}
