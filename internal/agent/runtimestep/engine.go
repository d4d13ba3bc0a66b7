package runtimestep

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

const (
	dockerSocket = "/var/run/docker.sock"
	dockerConfig = "/etc/docker/daemon.json"
	// askTime is how long a runtime may take to tell its settings.
	askTime = 20 * time.Second
)

// engine is the containerd or Docker that the kubelet uses, as it runs and as its files have it.
type engine struct {
	*Node
	address daemon.Address
	process survey.Daemon
	running daemon.State
	config  config
	// unreadable says why config holds no settings.
	unreadable error
}

// supported reports whether the kubelet's runtime is one that can be asked and changed.
func (n *Node) supported() bool {
	return n.Facts.Runtime.Name == daemon.Containerd || n.Facts.Runtime.Name == daemon.Docker
}

func (n *Node) inspect(ctx context.Context) (*engine, error) {
	r := n.Facts.Runtime
	e := &engine{Node: n, process: survey.FindDaemon(n.Host, r), address: daemon.Address{Kind: r.Name, Socket: r.Socket, Version: r.Version}}
	e.config = config{docker: r.Name == daemon.Docker, mergesKeys: !strings.HasPrefix(r.Version, "1.")}
	main := r.Config
	if e.config.docker {
		main, e.address.Socket = cmp.Or(e.process.Flag("--config-file"), dockerConfig), dockerSocket
		if socket, ok := strings.CutPrefix(e.process.Flag("-H", "--host"), "unix://"); ok && socket != "" {
			e.address.Socket = socket
		}
	}
	if e.unreadable = e.config.read(n.Host, main); e.unreadable != nil {
		// An empty file parses in every format.
		e.config, _ = e.config.with(nil)
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	var err error
	if e.running, err = n.connect(e.address).State(ctx); err != nil {
		return nil, fmt.Errorf("%w; check that %s runs, and listens at %s", err, e.name(), e.address.Socket)
	}
	return e, nil
}

func (e *engine) name() string { return nameOf(e.address) }

func nameOf(a daemon.Address) string {
	if a.Kind == daemon.Docker {
		return "Docker"
	}
	return a.Kind
}

// takeEffect is the work that makes an edit take effect.
func (e *engine) takeEffect() protocol.RuntimeWork {
	if e.config.docker {
		return protocol.WorkReload
	}
	return protocol.WorkRestart
}

// runs reports whether a handler starts containers with the step's program.
func (e *engine) runs(handler daemon.Handler, s protocol.RuntimeStep) bool {
	program := e.config.program(handler)
	if len(s.Files) == 0 {
		return path.Base(program) == path.Base(s.Handler.Program)
	}
	found, _ := e.Host.LookPath(program)
	have, _ := e.Host.Resolve(cmp.Or(found, program))
	want, _ := e.Host.Resolve(s.Handler.Program)
	return have == want
}

// hasHandler reports whether a state has the step's handler. A default one may have any name, since no pod names it.
func (e *engine) hasHandler(state daemon.State, s protocol.RuntimeStep) bool {
	if s.Handler == nil {
		return false
	}
	name := s.Handler.Name
	if s.Handler.Default {
		name = state.Default
	}
	handler, found := state.Handlers[name]
	return found && e.runs(handler, s)
}

// advice says how a person makes the settings, and has them take effect.
func (e *engine) advice(settings []confedit.Setting) string {
	file := e.config.overrider(settings)
	switch {
	case len(settings) == 0:
		return "restart " + e.name() + " at a suitable time: its configuration already has the needed settings"
	case e.config.docker && e.dockerFlag() != "":
		return fmt.Sprintf("move that flag's setting to %s, and in that file %s, then run 'systemctl restart docker'",
			file.name, file.inWords(settings))
	case e.config.docker:
		return fmt.Sprintf("in %s, %s, then run 'systemctl reload docker'", file.name, file.inWords(settings))
	}
	edit := file.inWords(settings)
	if !e.Host.Exists(file.name) {
		edit = "start with the line 'version = 2'; " + edit
	}
	return survey.EditAdvice(e.Host, e.Facts.Runtime, file.version, file.name, edit)
}

// Observe completes the facts with what only the running runtime tells. A runtime that does not answer leaves them as they are.
func (n *Node) Observe(ctx context.Context) {
	if !n.supported() {
		return
	}
	e, err := n.inspect(ctx)
	if err != nil {
		return
	}
	r := &n.Facts.Runtime
	r.DefaultProgram = path.Base(e.config.program(e.running.Handlers[e.running.Default]))
	// The survey reads the files, and an edit to them gives no pod a device before a restart.
	if r.CDI == protocol.CDIOn && !e.running.CDI {
		r.CDI, r.CDIAdvice = protocol.CDIOff, e.advice(nil)
	}
}
