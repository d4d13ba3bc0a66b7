package status

import (
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// restarting is the outcome of a node that has the bundle's taint.
func restarting() record.Outcome {
	found := outcome(record.Pending, ReasonRestarting,
		"its container runtime is being changed, and the taint %s keeps new pods off; if no install is under way, %s", record.RestartTaint, rerun)
	found.Step = record.StepRestart
	return found
}

// runtimeDrift is the outcome of a node whose container runtime is not as the bundle has it.
func runtimeDrift(rec *record.Node) record.Outcome {
	var parts []string
	for _, name := range rec.Restarts {
		switch result, checked := rec.StepResult(name); {
		case !checked:
			parts = append(parts, "host step "+name+" is turned off, and still in the container runtime")
		case result.Runtime != nil && result.Runtime.Vanished:
			parts = append(parts, "the entry of host step "+name+" has vanished from the container runtime's settings")
		default:
			parts = append(parts, "host step "+name+" needs work: "+result.Message)
		}
	}
	return outcome(Degraded, ReasonRuntimeDrift, "%s; %s, with --allow-runtime-restart", strings.Join(parts, "; "), rerun)
}
