package memcluster

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// restartTime is how long a node is NotReady while its container runtime restarts.
const restartTime = 40 * time.Second

// Runtime is a machine's container runtime.
type Runtime struct {
	// Programs holds, by bundle/step, the program of each runtime step that was made. It is empty for an entry that has vanished.
	Programs map[string]string
	// Restarts counts the changes, good or bad, and Restarted is when the last one ended.
	Restarts  int
	Restarted time.Time
	// Manual makes the runtime one that cannot be edited, and is the edit to make.
	Manual string
	// NoCDI has CDI off until a step is made.
	NoCDI bool
	// Fails has each change fail and be taken back. PowerCut has the next one end so too, with no answer from its Job.
	Fails, PowerCut bool

	restarting bool
	// failedAttempt names the run whose change has failed.
	failedAttempt string
}

// restartRuntime begins the change that a task asks for, if any, and reports whether the task's pod is to go on waiting.
// The change ends by itself, as on a host. The test fails if two are under way at once, or if no taint stands.
func (c *Cluster) restartRuntime(m *Machine, pod *corev1.Pod, task protocol.Task) bool {
	r := &m.Runtime
	wanted := r.after(task)
	if r.restarting || !task.AllowRestart || task.Attempt == r.failedAttempt || maps.Equal(wanted, r.Programs) {
		return r.restarting
	}
	if slices.ContainsFunc(c.machines, func(other *Machine) bool { return other.Runtime.restarting }) {
		c.t.Errorf("the runtime of %s restarts while another does", m.Name)
	}
	if node, _ := c.kind("Node").get("", m.Name).(*corev1.Node); record.RestartedBy(node) != task.Bundle {
		c.t.Errorf("the runtime of %s restarts with no taint", m.Name)
	}
	r.restarting, m.Down = true, true
	r.Restarts++
	c.report(m)
	c.after(restartTime, func() {
		if r.Fails || r.PowerCut {
			r.failedAttempt = task.Attempt
		} else {
			r.Programs = wanted
		}
		if r.PowerCut {
			end := &corev1.ContainerStateTerminated{Reason: "Unknown", ExitCode: 255}
			c.setStatus(pod, corev1.PodFailed, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: end}})
		}
		r.restarting, r.PowerCut, r.Restarted, m.Down = false, false, time.Now(), false
		c.report(m)
		c.wakeControllers()
	})
	return true
}

// after returns the programs as a task would leave them.
func (r *Runtime) after(task protocol.Task) map[string]string {
	programs := map[string]string{}
	maps.Copy(programs, r.Programs)
	for _, step := range task.Steps {
		if step.Runtime != nil && r.Manual == "" {
			programs[task.Bundle+"/"+step.Name] = step.Runtime.Handler.Program
		}
	}
	for _, name := range task.Only {
		if r.Manual == "" {
			delete(programs, task.Bundle+"/"+name)
		}
	}
	return programs
}

// steps names a bundle's runtime steps that a purge would have to undo.
func (r *Runtime) steps(bundle string) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(r.Programs)) {
		if name, ours := strings.CutPrefix(key, bundle+"/"); ours {
			names = append(names, name)
		}
	}
	return names
}

// result is how a runtime step stands after a task.
func (r *Runtime) result(task protocol.Task, step protocol.HostStep) protocol.StepResult {
	program, made := r.Programs[task.Bundle+"/"+step.Name]
	status := &protocol.RuntimeStatus{Active: program != "", Vanished: made && program == ""}
	result := protocol.StepResult{Name: step.Name, Runtime: status}
	switch right := program == step.Runtime.Handler.Program; {
	case right && task.AllowRestart:
		result.State, result.Message = protocol.StepChanged, "restarted containerd"
	case right:
		result.State = protocol.StepOK
	case r.Manual != "":
		result.State, result.Message, status.Manual = protocol.StepKept, r.Manual, r.Manual
	case task.AllowRestart:
		result.State, result.Message = protocol.StepFailed, "no container started, so the old settings are back"
	default:
		result.State, result.Message, status.Work = protocol.StepNeeded, "the handler is missing", protocol.WorkRestart
	}
	return result
}

// purged is how the runtime steps stand after a purge.
func (r *Runtime) purged(task protocol.Task) (results []protocol.StepResult) {
	left := r.steps(task.Bundle)
	for _, name := range task.Only {
		result := protocol.StepResult{Name: name, State: protocol.StepChanged, Message: "restored", Runtime: new(protocol.RuntimeStatus)}
		if r.Manual != "" {
			result.State, result.Message, result.Runtime.Manual = protocol.StepKept, r.Manual, r.Manual
		} else if slices.Contains(left, name) {
			result.State, result.Message = protocol.StepFailed, "no container started with the old settings"
		}
		results = append(results, result)
	}
	if len(task.Only) == 0 {
		for _, name := range left {
			result := protocol.StepResult{Name: name, State: protocol.StepNeeded}
			if r.Manual != "" {
				result.State, result.Message, result.Runtime = protocol.StepKept, r.Manual, &protocol.RuntimeStatus{Manual: r.Manual}
			}
			results = append(results, result)
		}
	}
	return results
}
