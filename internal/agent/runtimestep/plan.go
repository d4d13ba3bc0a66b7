package runtimestep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

// plan is how a step stands, and the change that would make it right. Making one changes nothing.
type plan struct {
	protocol.RuntimeStatus
	// reason says what Work is for.
	reason string
	change change
}

func newPlan(record journal.Runtime) *plan {
	after := record
	after.Files, after.Folders, after.Failure = slices.Clone(record.Files), slices.Clone(record.Folders), nil
	return &plan{change: change{Before: record, After: after, Proofs: []daemon.Proof{{}}}}
}

func (n *Node) planInstall(ctx context.Context, record journal.Runtime, s protocol.RuntimeStep) (*plan, error) {
	if err := validate(s); err != nil {
		return nil, err
	}
	p, configure := newPlan(record), n.planByHand
	if n.supported() {
		configure = n.planConfig
	}
	if err := configure(ctx, p, s); err != nil || p.Via != protocol.ViaHandler {
		return p, err
	}
	p.change.After.Program = s.Handler.Program
	if s.Handler.Default {
		p.change.Proofs[0].Env = s.Handler.Env
	} else {
		p.change.Proofs = append(p.change.Proofs, daemon.Proof{Handler: s.Handler.Name, Env: s.Handler.Env})
	}
	return p, n.planFiles(p, s.Files)
}

// planByHand plans for a runtime that the agent can neither ask nor edit.
func (n *Node) planByHand(_ context.Context, p *plan, s protocol.RuntimeStep) error {
	r := n.Facts.Runtime
	if s.Handler == nil || s.CDI && r.CDI == protocol.CDIOn {
		p.Via, p.Active = protocol.ViaCDI, r.CDI == protocol.CDIOn
		if !p.Active {
			p.Manual = noCDI(r)
		}
		return nil
	}
	p.Via = protocol.ViaHandler
	named, err := step.NamedByRuntime(n.Host, s.Handler.Program)
	p.Active = named != ""
	if p.Active {
		return err
	}
	h := s.Handler
	edit := fmt.Sprintf("add the handler %s with the program %s", h.Name, h.Program)
	if h.Default {
		edit += ", as the default"
	}
	if r.Name == "cri-o" {
		edit = fmt.Sprintf("create /etc/crio/crio.conf.d/99-%s.conf, and there set 'runtime_path = %q' under [crio.runtime.runtimes.%[1]s]",
			h.Name, h.Program)
		if h.Default {
			edit += fmt.Sprintf("; set 'default_runtime = %q' under [crio.runtime]", h.Name)
		}
	}
	p.Manual = byHand("only containerd and Docker are edited", edit+", then restart "+cmp.Or(r.Name, "the runtime"))
	return err
}

func noCDI(r protocol.Runtime) string {
	return byHand(r.Name+" "+r.Version+" does not give CDI devices to pods",
		cmp.Or(r.CDIAdvice, "make the kubelet use containerd 2 or CRI-O"))
}

func byHand(reason, advice string) string { return reason + ". On the node, " + advice }

func (n *Node) planConfig(ctx context.Context, p *plan, s protocol.RuntimeStep) error {
	e, err := n.inspect(ctx)
	if err != nil {
		return err
	}
	p.change.Daemon = e.address
	cdi, handler := n.Facts.Runtime.CDI, e.hasHandler(e.running, s)
	var configured bool
	switch {
	case s.CDI && (e.running.CDI || !handler && !e.config.docker && cdi != protocol.CDIUnsupported):
		p.Via, p.Active, configured = protocol.ViaCDI, e.running.CDI, cdi == protocol.CDIOn || e.config.merged()[enableCDI] == true
	case s.Handler != nil:
		p.Via, p.Active, configured = protocol.ViaHandler, handler, e.hasHandler(e.config.state(), s)
	default:
		p.Via, p.Manual = protocol.ViaCDI, noCDI(n.Facts.Runtime)
		return nil
	}
	// Docker's handlers may all come from its flags, which last as well as a file does.
	if p.Active && (configured || e.config.docker && e.dockerFlag() != "") {
		return nil
	}
	p.Vanished = p.change.Before.Edit != nil && !configured && e.unreadable == nil
	e.planEdit(ctx, p, s, configured)
	return nil
}

// planEdit plans the edit and the restart, or the one of them that is left to do.
func (e *engine) planEdit(ctx context.Context, p *plan, s protocol.RuntimeStep, configured bool) {
	edit := journal.RuntimeEdit{Config: e.config.path}
	if earlier := p.change.Before.Edit; earlier != nil && earlier.Config == edit.Config {
		edit = e.config.remains(*earlier)
	}
	whole := edit == journal.RuntimeEdit{Config: edit.Config}
	var (
		settings []confedit.Setting
		refusal  string
	)
	what := "CDI"
	if p.Via == protocol.ViaHandler {
		what = "the handler " + s.Handler.Name
	}
	switch {
	case configured:
	case p.Via == protocol.ViaCDI:
		settings = e.config.turnCDIOn(&edit)
	default:
		settings, refusal = e.handlerSettings(s, &edit)
	}
	work, reason := e.takeEffect(), e.name()+" runs without "+what
	if p.Active {
		work, reason = protocol.WorkEdit, fmt.Sprintf("%s is gone from %s, so %s would lose it at its next start", what, edit.Config, e.name())
	}
	next, err := e.config.edited(settings...)
	back, backErr := e.config.edited(e.config.pin(e.running)...)
	if err = cmp.Or(err, backErr); err != nil {
		refusal = cmp.Or(refusal, err.Error())
	}
	if refusal = cmp.Or(refusal, e.obstacle(ctx, work, settings)); refusal != "" {
		p.Manual = byHand(refusal, e.advice(settings))
		return
	}
	p.Work, p.reason = work, reason
	if p.Active {
		back = e.config
	}
	p.change.replaceConfig(e, next, back)
	p.change.Want = e.wanted(next, p.Via, s)
	if configured {
		return
	}
	// A file that still holds a part of an earlier edit is not one to go back to.
	if whole {
		edit.After = sum(next.data)
		if e.config.data != nil {
			edit.Before = &journal.Backup{Path: edit.Config, Perm: e.config.perm, Data: e.config.data}
		}
	}
	p.change.After.Edit = &edit
}

// handlerSettings returns the settings that the handler lacks. It also says why they must not be made unasked, if so.
func (e *engine) handlerSettings(s protocol.RuntimeStep, edit *journal.RuntimeEdit) (settings []confedit.Setting, refusal string) {
	h, configured := *s.Handler, e.config.state()
	// The handler to copy is the default of the files: the one that runs may be this very handler, and gone from them.
	base := daemon.State{Default: configured.Default, Handlers: e.running.Handlers}
	if _, known := configured.Handlers[base.Default]; !known {
		base.Default = runc
	}
	switch taken, found := configured.Handlers[h.Name]; {
	case !found:
		settings = e.config.addHandler(h, base, edit)
	case !e.runs(taken, s):
		settings = []confedit.Setting{set(e.config.programKey(h.Name), h.Program)}
		refusal = fmt.Sprintf("%s has a handler %s already, which runs %s", e.name(), h.Name, e.config.program(taken))
	}
	if h.Default && configured.Default != h.Name {
		settings = append(settings, e.config.makeDefault(h.Name, edit))
	}
	for _, current := range []daemon.Handler{e.running.Handlers[e.running.Default], configured.Handlers[base.Default]} {
		program := e.config.program(current)
		switch {
		case current.Type != "" && current.Type != runcShim && current.Type != "io.containerd.runc.v1":
			refusal = fmt.Sprintf("%s's default handler has the type %s, so a copy of it cannot run another program", e.name(), current.Type)
		case h.Default && !e.runs(current, s) && !slices.Contains([]string{runc, "docker-runc"}, path.Base(program)):
			refusal = fmt.Sprintf("%s starts containers with %s, which they would lose", e.name(), program)
		}
	}
	if old := []string{"containerd", "default_runtime"}; h.Default && e.config.merged().Table(old...).Text("runtime_type") != "" {
		settings, refusal = append(settings, remove(old)), "containerd's table default_runtime overrides any default handler"
	}
	return settings, refusal
}

// wanted returns what must be in force once the runtime has read its files: all that it had, and the step's part.
func (e *engine) wanted(next config, via string, s protocol.RuntimeStep) daemon.State {
	configured := next.state()
	want := daemon.State{Default: configured.Default, CDI: e.running.CDI || via == protocol.ViaCDI, Handlers: map[string]daemon.Handler{}}
	if !next.docker {
		maps.Copy(want.Handlers, e.running.Handlers)
	}
	for name, h := range want.Handlers {
		if other, kept := configured.Handlers[name]; !kept || other.Program != h.Program || other.Type != "" && other.Type != h.Type {
			delete(want.Handlers, name) // someone has changed it in the files
		}
	}
	if via == protocol.ViaHandler {
		name := s.Handler.Name
		if s.Handler.Default {
			name = configured.Default
		}
		want.Handlers[name] = configured.Handlers[name]
	}
	return want
}
