package runtimestep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Purge undoes the bundle's runtime steps, or those of them that only names. The caller has locked the journal and run [Node.Settle].
func (n *Node) Purge(ctx context.Context, only []string) (results []protocol.StepResult) {
	for _, r := range slices.Backward(slices.Clone(n.Journal.Runtimes)) {
		if r.Bundle == n.Bundle && (len(only) == 0 || slices.Contains(only, r.Step)) {
			results = append(results, n.purge(ctx, r))
		}
	}
	return results
}

// purge first takes the step out of the runtime, and proves that. Only then does it delete what the step added.
func (n *Node) purge(ctx context.Context, record journal.Runtime) protocol.StepResult {
	name := record.Step
	p, err := n.planRemoval(ctx, record)
	if err != nil {
		return failed(name, err)
	}
	if p.Manual != "" || p.Work != "" && !n.AllowRestart {
		return p.result()
	}
	var notes []string
	if p.Work != "" {
		if failure := n.try(ctx, p); failure != nil {
			return *failure
		}
		notes = append(notes, p.change.summary())
	}
	record = p.change.After
	result := protocol.StepResult{Name: name, State: protocol.StepChanged, Runtime: new(protocol.RuntimeStatus)}
	kept, note, err := n.retire(ctx, record.Program, record.Files, record.Folders)
	if err != nil {
		return failed(name, err)
	}
	if kept {
		result.State = protocol.StepKept
	} else {
		record = journal.Runtime{Claim: record.Claim}
	}
	if note != "" {
		notes = append(notes, note)
	}
	n.Journal.SetRuntime(record)
	if err := cmp.Or(n.Journal.Save(), n.dropOriginals()); err != nil {
		return failed(name, err)
	}
	result.Message = strings.Join(notes, "; ")
	return result
}

// planRemoval plans to undo the edit and to bring replaced files back. What is left in the plan's record is then only to delete.
func (n *Node) planRemoval(ctx context.Context, record journal.Runtime) (*plan, error) {
	p := newPlan(record)
	c := &p.change
	c.After.Edit, c.After.Files = nil, nil
	for _, f := range record.Files {
		have, err := sumOf(n.Host, f.Path)
		if err != nil {
			return nil, err
		}
		if f.Original == "" {
			c.After.Files = append(c.After.Files, f)
		} else if have == f.SHA256 {
			source, err := n.Host.Local(path.Join(originalsDir, f.Original))
			if err != nil {
				return nil, err
			}
			c.Files = append(c.Files, swap{Path: f.Path, Was: have, SHA256: f.Original, source: source, perm: f.OriginalPerm})
			p.Work, p.reason = protocol.WorkPrograms, f.Path+" must be restored to its original version"
		}
	}
	if !record.Changed() {
		return p, nil
	}
	if !n.supported() {
		if p.Work != "" {
			p.refuse(byHand("the kubelet's runtime cannot be used to test other programs", "restore the files in "+originalsDir+" by hand"))
		}
		return p, nil
	}
	e, err := n.inspect(ctx)
	if err != nil {
		return nil, err
	}
	c.Daemon = e.address
	if record.Edit != nil && record.Edit.Config == e.config.path {
		e.planUndo(ctx, p, *record.Edit)
	}
	if p.Manual == "" && c.Config == nil && e.runsOurs(c.After) {
		p.refuse(byHand(e.name()+" runs "+record.Program+" because of a setting that someone else made",
			"take that setting out and restart "+e.name()+", then run again"))
	}
	return p, nil
}

// runsOurs reports whether a running handler needs a program that the step added.
func (e *engine) runsOurs(r journal.Runtime) bool {
	program, _ := e.Host.Resolve(r.Program)
	if !slices.ContainsFunc(r.Files, func(f journal.RuntimeFile) bool { return f.Path == program }) {
		return false
	}
	s := protocol.RuntimeStep{Handler: &protocol.RuntimeHandler{Program: r.Program}, Files: []protocol.RuntimeFile{{Path: r.Program}}}
	return slices.ContainsFunc(slices.Collect(maps.Values(e.running.Handlers)), func(h daemon.Handler) bool { return e.runs(h, s) })
}

func (e *engine) planUndo(ctx context.Context, p *plan, edit journal.RuntimeEdit) {
	settings := e.config.undo(edit)
	next, err := e.config.edited(settings...)
	if e.config.data != nil && sum(e.config.data) == edit.After {
		var before []byte
		if edit.Before != nil {
			before = append([]byte{}, edit.Before.Data...)
		}
		next, err = e.config.with(before)
	}
	configured := next.state()
	_, runs := e.running.Handlers[edit.Added]
	_, stays := configured.Handlers[edit.Added]
	inForce := runs && !stays || e.running.Default == edit.Default && configured.Default != edit.Default ||
		edit.CDI && e.running.CDI && len(settings) > 0
	work := protocol.WorkEdit
	switch {
	case inForce:
		work = e.takeEffect()
	case len(settings) == 0 && e.unreadable == nil:
		return
	}
	refusal := e.obstacle(ctx, work, settings)
	if _, known := configured.Handlers[configured.Default]; !known {
		err = cmp.Or(err, fmt.Errorf("the default handler would be %s, which the configuration lacks", configured.Default))
	}
	if err != nil {
		refusal = cmp.Or(refusal, err.Error())
	}
	if refusal != "" {
		advice := "correct that"
		if e.unreadable == nil {
			advice = e.advice(settings)
		}
		p.refuse(byHand(refusal, advice+"; then run again"))
		return
	}
	p.Active, p.Work, p.reason = inForce, work, "the edit must be removed from "+edit.Config
	p.change.replaceConfig(e, next, e.config)
	p.change.Want = daemon.State{Default: configured.Default}
	if !stays {
		p.change.Gone = edit.Added
	}
}
