// Package nodetask runs the agent on nodes, in pods and Jobs, and reads its answers.
package nodetask

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Launcher knows how to start the agent on a node.
type Launcher interface {
	// Launch returns a pod whose first container runs the task. The caller adds
	// the node, the privileges and the host's file system.
	Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error)
}

// ImageLauncher starts the agent from the bundle's own image.
type ImageLauncher struct {
	Revision *record.Revision
	// PullSecret names a Secret in [record.Namespace], if the registry needs a login.
	PullSecret string
	// ProvePull makes a survey ask the registry even where the node has the
	// image, so that a node that cannot pull shows before anything changes.
	ProvePull bool
}

// Launch implements [Launcher].
func (l ImageLauncher) Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	argument, err := protocol.EncodeTask(task)
	if err != nil {
		return corev1.PodSpec{}, err
	}
	platform := record.Platform(node)
	agent := corev1.Container{
		Name:            "agent",
		Image:           render.Image(l.Revision, bundle.AgentImage, platform),
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{protocol.AgentPath, argument},
	}
	if agent.Image == "" {
		return corev1.PodSpec{}, fmt.Errorf("the bundle has no agent for %s", platform)
	}
	if packages := render.Image(l.Revision, bundle.PackagesImage, platform); packages != "" && installsPackages(task) {
		agent.Image = packages
	}
	if l.ProvePull && task.Action == protocol.Survey {
		agent.ImagePullPolicy = corev1.PullAlways
	}
	pod := corev1.PodSpec{Containers: []corev1.Container{agent}}
	if l.PullSecret != "" {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: l.PullSecret}}
	}
	return pod, nil
}

func installsPackages(task protocol.Task) bool {
	for _, step := range task.Steps {
		if step.Packages != nil || step.Runtime != nil && len(step.Runtime.Files) > 0 {
			return task.Action == protocol.Apply
		}
	}
	return false
}
