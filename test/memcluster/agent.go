package memcluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// workTime is how long the agent takes to change a host.
const workTime = 3 * time.Second

// runAgent ends a pod that runs the agent, once that has its answer.
func (c *Cluster) runAgent(m *Machine, pod *corev1.Pod, fate Fate) {
	end := &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 2}
	task, err := protocol.DecodeTask(c.argumentOf(pod))
	if fate == Hangs || err == nil && c.isBusy(m, pod, task) {
		return
	}
	phase := corev1.PodFailed
	if err == nil && fate != Crashes {
		summary := m.answer(task, fate)
		end.Message = string(protocol.EncodeSummary(summary))
		failed := func(result protocol.StepResult) bool { return result.State == protocol.StepFailed }
		if summary.Error == "" && fate != StepFails && !slices.ContainsFunc(summary.Steps, failed) {
			phase, end.Reason, end.ExitCode = corev1.PodSucceeded, "Completed", 0
		}
	}
	c.setStatus(pod, phase, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: end}})
}

// argumentOf returns the last word of a pod's command, filled in from a Secret if it names a variable.
func (c *Cluster) argumentOf(pod *corev1.Pod) string {
	agent := &pod.Spec.Containers[0]
	argument := agent.Command[len(agent.Command)-1]
	for _, env := range agent.Env {
		if argument == "$("+env.Name+")" {
			ref := env.ValueFrom.SecretKeyRef
			if secret, ok := c.kind("Secret").get(pod.Namespace, ref.Name).(*corev1.Secret); ok {
				return string(secret.Data[ref.Key])
			}
		}
	}
	return argument
}

func (c *Cluster) isBusy(m *Machine, pod *corev1.Pod, task protocol.Task) bool {
	switch task.Action {
	case protocol.Apply, protocol.Purge:
		return !c.took(workTime, pod, "work") || c.restartRuntime(m, pod, task)
	case protocol.Lookout:
		return !m.OldAgent && m.facts(task.Cards).Digest() == task.Known
	case protocol.Allocatable:
		return !m.OldAgent && m.count(task.Await) < task.Await.Count && !c.took(time.Duration(task.Await.Seconds)*time.Second, pod, "await")
	}
	return false
}

func (m *Machine) count(await *protocol.Await) (total int64) {
	for _, card := range m.Cards {
		if protocol.MatchesAny(await.Resources, card.Resource) {
			total += m.devices(card.Resource)
		}
	}
	return total
}

func (m *Machine) answer(task protocol.Task, fate Fate) (summary protocol.Summary) {
	switch {
	case task.Action == protocol.Survey, task.Action == protocol.Apply:
		summary.Facts, summary.RuntimeSteps = m.facts(task.Cards), m.Runtime.steps(task.Bundle)
		if len(summary.Facts.Cards) > 0 {
			summary.Steps, summary.Sockets, summary.Kubelet = m.doSteps(task, fate), m.sockets(), m.kubelet()
		}
	case task.Action == protocol.Purge:
		summary.Steps = m.Runtime.purged(task)
		for _, key := range slices.Sorted(maps.Keys(m.Steps)) {
			if name, ours := strings.CutPrefix(key, task.Bundle+"/"); ours && len(task.Only) == 0 {
				delete(m.Steps, key)
				summary.Steps = append(summary.Steps, protocol.StepResult{Name: name, State: protocol.StepChanged})
			}
		}
	case task.Action == protocol.Allocatable && !m.OldAgent:
		summary.Allocatable = new(m.count(task.Await))
	case task.Action == protocol.Lookout && !m.OldAgent:
	case task.Action != protocol.Exit && task.Action != protocol.Recover:
		summary.Error = fmt.Sprintf("the bundle's agent does not know the action %q", task.Action)
	}
	return summary
}

func (m *Machine) facts(filters []protocol.CardFilter) *protocol.Facts {
	facts := &protocol.Facts{
		OS:      protocol.OS{ID: "ubuntu", Version: "24.04", System: "ubuntu-24.04"},
		Runtime: protocol.Runtime{Name: "containerd", Version: "2.1.0", CDI: protocol.CDIOn}, KubeletRoot: "/var/lib/kubelet",
	}
	if m.Runtime.NoCDI && len(m.Runtime.Programs) == 0 {
		facts.Runtime.CDI = protocol.CDIOff
	}
	for _, card := range m.Cards {
		if slices.ContainsFunc(filters, func(f protocol.CardFilter) bool { return f.Vendor == card.Vendor }) {
			facts.Cards = append(facts.Cards, protocol.Cards{
				Vendor: card.Vendor, Device: CardDevice, Class: CardClass, Driver: card.Driver, Count: card.Count,
			})
		}
	}
	return facts
}

func (m *Machine) doSteps(task protocol.Task, fate Fate) (results []protocol.StepResult) {
	for _, step := range task.Steps {
		key, result := task.Bundle+"/"+step.Name, protocol.StepResult{Name: step.Name}
		switch {
		case step.Runtime != nil:
			result = m.Runtime.result(task, step)
		case m.Steps[key]:
			result.State = protocol.StepOK
		case task.Action == protocol.Survey:
			result.State = protocol.StepNeeded
		case fate == StepFails:
			result.State, result.Message = protocol.StepFailed, "no space left on device"
		default:
			m.Steps[key], result.State, result.Message = true, protocol.StepChanged, "made"
		}
		results = append(results, result)
	}
	return results
}

func (m *Machine) sockets() *protocol.Sockets {
	if m.OldAgent {
		return nil
	}
	sockets := new(protocol.Sockets)
	for _, card := range m.Cards {
		if p := m.pluginOf(card.Resource); p != nil && p.registered {
			name := strings.ReplaceAll(card.Resource, "/", "_") + ".sock"
			sockets.Open = append(sockets.Open, protocol.Socket{Name: name, Program: "device-plugin", Pod: string(p.pod.UID)})
		}
	}
	return sockets
}

// kubelet is the kubelet's answer to a survey. That of 1.22 gives none.
func (m *Machine) kubelet() *protocol.Kubelet {
	if m.OldAgent || strings.HasPrefix(m.Kubelet, "v1.22.") {
		return nil
	}
	kubelet := &protocol.Kubelet{Healthy: map[string]int64{}}
	for _, card := range m.Cards {
		kubelet.Healthy[card.Resource] = m.devices(card.Resource)
	}
	return kubelet
}
