package install

import (
	"fmt"
)

// Event is a piece of progress.
type Event struct {
	Bundle string
	// Node is empty for an event about the whole run.
	Node string
	// Workload is set for an event about one of [Result.Workloads]. With a State, that workload has ended so.
	Workload string
	// Step is what the run or the node begins. It is empty when State or Message says all.
	Step Step
	// Nodes is how many nodes a step of the whole run concerns.
	Nodes int
	// State is set when a node has finished the run's present step.
	State   State
	Message string
	// Warning marks a message that must not be missed.
	Warning bool
}

// Step is a stage of a node's way through a run. Later releases may add steps.
type Step string

// The steps.
const (
	// StepSurvey reads the node's cards, drivers and runtime.
	StepSurvey Step = "survey"
	// StepRestart changes its container runtime, under [RunOptions.AllowRuntimeRestart].
	StepRestart Step = "restart"
	// StepLabel sets its labels.
	StepLabel Step = "label"
	// StepPrepare runs its host Job.
	StepPrepare Step = "prepare"
	// StepPull fetches the new images while the old pods still run.
	StepPull Step = "pull"
	// StepPlace stops the old pods and starts the new ones.
	StepPlace Step = "place"
	// StepVerify waits until the devices are allocatable.
	StepVerify Step = "verify"
	// StepRevert moves a node that failed back.
	StepRevert Step = "revert"
	// StepRemove clears it in an uninstall.
	StepRemove Step = "remove"
)

func (c *Client) emit(event Event) {
	if c.opts.Progress != nil {
		c.events.Lock()
		defer c.events.Unlock()
		c.opts.Progress(event)
	}
}

func (e *env) say(format string, args ...any) {
	e.emit(Event{Bundle: e.name, Message: fmt.Sprintf(format, args...)})
}

func (e *env) warn(format string, args ...any) {
	e.emit(Event{Bundle: e.name, Message: fmt.Sprintf(format, args...), Warning: true})
}

func (e *env) begin(step Step, nodes int) {
	e.emit(Event{Bundle: e.name, Step: step, Nodes: nodes})
}
