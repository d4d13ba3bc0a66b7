package nodetask

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
)

// ServiceAccount names the account of a bundle's agent pods. It has no rights, and its token is never mounted.
func ServiceAccount(bundle string) string { return "accel-agent-" + bundle }

// basePod runs a task on one node, past the scheduler and whatever the node's
// taints. It has no priority and no requests, so it displaces nothing, and it
// uses the host's network, so it starts on a node whose CNI does not work yet.
func (r *Runner) basePod(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	task.Runtime = node.Status.NodeInfo.ContainerRuntimeVersion
	pod, err := r.Launcher.Launch(node, task)
	pod.NodeName = node.Name
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.Tolerations = render.TolerateAll()
	pod.ServiceAccountName = ServiceAccount(r.Bundle)
	pod.AutomountServiceAccountToken = new(false)
	pod.EnableServiceLinks = new(false)
	pod.HostNetwork, pod.DNSPolicy = true, corev1.DNSDefault
	return pod, err
}

// hostPod gives the agent the node's file system: read-only for a task that only looks.
func (r *Runner) hostPod(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	pod, err := r.basePod(node, task)
	if err != nil {
		return pod, err
	}
	pod.HostPID = true
	pod.Volumes = append(pod.Volumes, corev1.Volume{
		Name: "host-root", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}},
	})
	agent := &pod.Containers[0]
	looks := task.Action == protocol.Survey || task.Action == protocol.Allocatable || task.Action == protocol.Lookout
	agent.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	agent.TerminationMessagePath = protocol.SummaryPath
	agent.VolumeMounts = append(agent.VolumeMounts, corev1.VolumeMount{
		Name: "host-root", MountPath: protocol.HostRoot, ReadOnly: looks,
		MountPropagation: new(corev1.MountPropagationHostToContainer),
	})
	return pod, nil
}

// pullPod has a container of each image. An image need hold no program that
// can be run harmlessly, so each runs a copy of the agent that exits at once.
func (r *Runner) pullPod(node *corev1.Node, images []string) (corev1.PodSpec, error) {
	mount := corev1.VolumeMount{Name: "agent-copy", MountPath: "/kubectl-accel"}
	program := path.Join(mount.MountPath, "agent")
	pod, err := r.basePod(node, protocol.Task{Action: protocol.Copy, CopyTo: program})
	if err != nil {
		return pod, err
	}
	exit, err := protocol.EncodeTask(protocol.Task{Action: protocol.Exit})
	if err != nil {
		return pod, err
	}
	// The copy is kept in memory. On disk it would share the mount options of the kubelet's folder, which hardened hosts make noexec.
	inMemory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: inMemory}})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mount)
	pod.InitContainers, pod.Containers = append(pod.InitContainers, pod.Containers...), nil
	for i, image := range images {
		pod.Containers = append(pod.Containers, corev1.Container{
			Name: fmt.Sprintf("image-%d", i), Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
			Command: []string{program, exit}, VolumeMounts: []corev1.VolumeMount{mount},
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
		})
	}
	return pod, nil
}
