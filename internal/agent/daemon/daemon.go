// Package daemon talks to a node's running container runtime: it asks for its settings, and has it start a container.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// The runtimes that can be asked.
const (
	Containerd = "containerd"
	Docker     = "docker"
)

// proofName names and labels what a proof starts.
const proofName = "kubectl-accel-proof"

// The kubelet stops each pod that it does not know, within seconds. These errors report a proof that it cut short.
var (
	// ErrDisturbed proves nothing.
	ErrDisturbed = errors.New("the pod was stopped at once")
	// ErrOnlyPod says that the pod's own container had passed the proof by then.
	ErrOnlyPod = errors.New("the pod was stopped before its second container ran")
)

var errUnmarked = errors.New("it was not given")

// Daemon is a running runtime.
type Daemon interface {
	// State returns the settings that are in force.
	State(ctx context.Context) (State, error)
	// SandboxImage names an image that is on the node, and whose program does nothing: the one that holds pods together.
	SandboxImage(ctx context.Context) (string, error)
	// Prove starts a new container, and removes it again.
	Prove(ctx context.Context, p Proof) error
}

// Address says where a runtime listens.
type Address struct {
	// Kind is [Containerd] or [Docker].
	Kind   string `json:"kind"`
	Socket string `json:"socket"`
	// Version is the runtime's release.
	Version string `json:"version,omitempty"`
}

// At returns the runtime at an address. It connects anew for each request, since the runtime may be restarted in between.
func At(h *host.Host, a Address) Daemon {
	if a.Kind == Docker {
		return docker{h, a}
	}
	return containerd{h, a}
}

// State is the part of a runtime's settings that decides how containers are started.
type State struct {
	Default  string             `json:"default,omitempty"`
	Handlers map[string]Handler `json:"handlers,omitempty"`
	CDI      bool               `json:"cdi,omitempty"`
	// Settings is all that containerd tells of its CRI.
	Settings confedit.Tree `json:"-"`
	// Fragile says that Docker has containers that would end with it.
	Fragile bool `json:"-"`
}

// Handler is one way to start containers.
type Handler struct {
	// Type is containerd's runtime_type.
	Type string `json:"type,omitempty"`
	// Program is empty for the runtime's own choice.
	Program       string `json:"program,omitempty"`
	SystemdCgroup bool   `json:"systemdCgroup,omitempty"`
}

// Proof is a container to start.
type Proof struct {
	Image string `json:"image"`
	// Handler is empty for the default one.
	Handler string `json:"handler,omitempty"`
	// Env is a KEY=value that the container must be given.
	Env string `json:"env,omitempty"`
}

// check looks at the process of a container that was started. What the runtime says of a container leaves out a wrapper's changes.
func (p Proof) check(h *host.Host, pid int) error {
	switch environment := environOf(h, pid); {
	case environment == "":
		return errors.New("it ended at once")
	case p.Env != "" && !slices.Contains(strings.Split(environment, "\x00"), p.Env):
		return fmt.Errorf("%w %s", errUnmarked, p.Env)
	}
	return nil
}

// environOf returns "" for a process that has ended.
func environOf(h *host.Host, pid int) string { return h.Text(fmt.Sprintf("/proc/%d/environ", pid)) }
