package program

// Fault is what is wrong with a build of the runtime. It ends the program's stamp.
type Fault string

// The faults.
const (
	// Broken lets containerd and Docker start, and no container.
	Broken Fault = " broken"
	// Inert marks containers and gives them no chip, like a runtime whose hook is not in effect.
	Inert Fault = " inert"
)
