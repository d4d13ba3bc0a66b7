package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/rpc"
)

const (
	// cleanUpTime is what removing a proof's container may take.
	cleanUpTime = 10 * time.Second
	// stopTime is how long after a container's failure the end of its pod is taken for the cause.
	stopTime = 500 * time.Millisecond
	// A container must have a log. When the kubelet removes one, it deletes every file whose path starts like the
	// log's, and for an empty path those are the files and links in the node's root folder.
	logDir, logName = "/run", proofName + ".log"
)

// containerd is reached through the CRI, as the kubelet reaches it. Its own API knows nothing of handlers.
// The field numbers are those of the CRI's api.proto.
type containerd struct {
	host *host.Host
	Address
}

func (c containerd) call(ctx context.Context, method string, fields ...[]byte) (rpc.Message, error) {
	socket, err := c.host.Local(c.Socket)
	if err != nil {
		return rpc.Message{}, err
	}
	service := "runtime.v1.RuntimeService/"
	if regexp.MustCompile(`^1\.[0-5]\.`).MatchString(c.Version) {
		service = "runtime.v1alpha2.RuntimeService/"
	}
	answer, err := rpc.Call(ctx, socket, service+method, fields...)
	if err != nil {
		return answer, fmt.Errorf("asking containerd for %s: %w", method, err)
	}
	return answer, nil
}

func (c containerd) State(ctx context.Context) (State, error) {
	const verbose, info = 1, 2
	answer, err := c.call(ctx, "Status", rpc.Number(verbose, 1))
	if err != nil {
		return State{}, err
	}
	var settings confedit.Tree
	if err := json.Unmarshal([]byte(answer.Lookup(info, "config")), &settings); err != nil {
		return State{}, fmt.Errorf("reading containerd's settings: %w", err)
	}
	state := State{Default: settings.Text("containerd", "defaultRuntimeName"), Handlers: map[string]Handler{}, Settings: settings}
	// The switch is absent before CDI came, and since it is always on.
	state.CDI = settings["enableCDI"] == true || settings["enableCDI"] == nil && settings["cdiSpecDirs"] != nil
	handlers := settings.Table("containerd", "runtimes")
	for name := range handlers {
		h := handlers.Table(name)
		state.Handlers[name] = Handler{
			Type: h.Text("runtimeType"), Program: h.Text("options", "BinaryName"), SystemdCgroup: h.Get("options", "SystemdCgroup") == true,
		}
	}
	return state, nil
}

// sandboxes lists the pods that match the fields of a PodSandboxFilter.
func (c containerd) sandboxes(ctx context.Context, filter ...[]byte) (ids []string, err error) {
	const items, id = 1, 1
	answer, err := c.call(ctx, "ListPodSandbox", rpc.Nested(1, filter...))
	for _, encoded := range answer.Bytes[items] {
		item, _ := rpc.Parse(encoded)
		ids = append(ids, item.Text(id))
	}
	return ids, err
}

// details is the verbose part of the status of a pod or a container.
type details struct {
	PID   int    `json:"pid"`
	Image string `json:"image"`
}

func (c containerd) details(ctx context.Context, method, id string) (d details, err error) {
	const verbose, info = 2, 2
	answer, err := c.call(ctx, method, rpc.Text(1, id), rpc.Number(verbose, 1))
	if err != nil {
		return d, err
	}
	err = json.Unmarshal([]byte(answer.Lookup(info, "info")), &d)
	return d, err
}

// readyPods is the field of a PodSandboxFilter that asks for the state SANDBOX_READY, which is zero.
func readyPods() []byte { return rpc.Nested(2) }

func (c containerd) SandboxImage(ctx context.Context) (string, error) {
	ids, err := c.sandboxes(ctx, readyPods())
	for _, id := range ids {
		if d, _ := c.details(ctx, "PodSandboxStatus", id); d.Image != "" {
			return d.Image, nil
		}
	}
	return "", cmp.Or(err, errors.New("no pod runs on the node"))
}

func (c containerd) Prove(ctx context.Context, p Proof) error {
	state, err := c.State(ctx)
	if err != nil {
		return err
	}
	const (
		metadata, logs, labels, linux = 1, 3, 6, 8
		name, uid, namespace          = 1, 2, 3
		cgroupParent, security        = 1, 2
		namespaces, network, nodeMode = 1, 1, 2
		config, handler, labelFilter  = 1, 2, 3
	)
	var parent string
	if state.Handlers[cmp.Or(p.Handler, state.Default)].SystemdCgroup {
		parent = "system.slice"
	}
	label := append(rpc.Text(1, proofName), rpc.Text(2, "true")...)
	podUID := rand.Text()
	// The pod has the node's network, so that the proof does not depend on the CNI.
	pod := [][]byte{
		rpc.Nested(metadata, rpc.Text(name, proofName), rpc.Text(uid, podUID), rpc.Text(namespace, proofName)),
		rpc.Text(logs, logDir), rpc.Nested(labels, label),
		rpc.Nested(linux, rpc.Text(cgroupParent, parent), rpc.Nested(security, rpc.Nested(namespaces, rpc.Number(network, nodeMode)))),
	}
	// What this fails to remove, the kubelet does.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		defer cancel()
		ids, _ := c.sandboxes(ctx, rpc.Nested(labelFilter, label))
		for _, id := range ids {
			_, _ = c.call(ctx, "StopPodSandbox", rpc.Text(1, id))
			_, _ = c.call(ctx, "RemovePodSandbox", rpc.Text(1, id))
		}
		_ = c.host.Remove(path.Join(logDir, logName))
	}()
	answer, err := c.call(ctx, "RunPodSandbox", rpc.Nested(config, pod...), rpc.Text(handler, p.Handler))
	if err != nil {
		return err
	}
	sandbox := answer.Text(1)
	own, _ := c.details(ctx, "PodSandboxStatus", sandbox) // a pod that is gone has no process
	ownErr := p.check(c.host, own.PID)
	switch err := c.runIn(ctx, sandbox, podUID, pod, p); {
	case err == nil || errors.Is(err, errUnmarked) || !c.ends(ctx, own.PID):
		return err
	case ownErr == nil:
		return ErrOnlyPod
	default:
		return fmt.Errorf("%w: %w", ErrDisturbed, ownErr)
	}
}

// ends reports whether a pod's process has ended, or does so soon. The kubelet stops a pod's containers first.
func (c containerd) ends(ctx context.Context, pid int) bool {
	for deadline := time.Now().Add(stopTime); environOf(c.host, pid) != ""; time.Sleep(stopTime / 20) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// runIn starts a container in a pod, since a wrapper may treat the pod's own container otherwise.
func (c containerd) runIn(ctx context.Context, sandbox, podUID string, pod [][]byte, p Proof) error {
	const (
		config, podConfig                   = 2, 3
		metadata, image, labels, log, linux = 1, 2, 9, 11, 15
		security, namespaces                = 2, 3
		network, pid, ownMode, nodeMode     = 1, 2, 1, 2
	)
	modes := rpc.Nested(namespaces, rpc.Number(network, nodeMode), rpc.Number(pid, ownMode))
	container := [][]byte{
		rpc.Nested(metadata, rpc.Text(1, proofName)), rpc.Nested(image, rpc.Text(1, p.Image)), rpc.Text(log, logName),
		rpc.Nested(linux, rpc.Nested(security, modes)),
		// The kubelet finds a container's pod by this label.
		rpc.Nested(labels, rpc.Text(1, "io.kubernetes.pod.uid"), rpc.Text(2, podUID)),
	}
	answer, err := c.call(ctx, "CreateContainer", rpc.Text(1, sandbox), rpc.Nested(config, container...), rpc.Nested(podConfig, pod...))
	if err != nil {
		return err
	}
	if _, err := c.call(ctx, "StartContainer", rpc.Text(1, answer.Text(1))); err != nil {
		return err
	}
	d, err := c.details(ctx, "ContainerStatus", answer.Text(1))
	if err != nil {
		return err
	}
	return p.check(c.host, d.PID)
}
