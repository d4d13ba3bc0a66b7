// Package agent is the program that surveys and prepares a node. It runs one
// [protocol.Task] and answers with a [protocol.Summary].
//
// It has no Kubernetes client. It imports nothing of the project outside this
// folder, because the plugin embeds this source and compiles it for each node architecture.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

const defaultTimeout = 10 * time.Minute

// Agent works on one node.
type Agent struct {
	Host *host.Host
	// Executable is the agent's own file.
	Executable string
}

// Run does a task. Errors are reported in the summary.
func (a *Agent) Run(ctx context.Context, task protocol.Task) protocol.Summary {
	summary := protocol.Summary{Version: protocol.Version}
	if isStore, err := runStore(ctx, task); isStore {
		if err != nil {
			summary.Error = err.Error()
		}
		return summary
	}
	if task.Action == protocol.Lookout {
		return a.lookOut(ctx, task)
	}
	timeout := defaultTimeout
	if task.TimeoutSeconds > 0 {
		timeout = time.Duration(task.TimeoutSeconds) * time.Second
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the task did not finish within %s: %w",
		timeout, context.DeadlineExceeded))
	defer cancel()

	env := &step.Env{Host: a.Host, Bundle: task.Bundle, Executable: a.Executable, Borrowed: task.Borrowed}
	var err error
	switch task.Action {
	case protocol.Survey:
		summary.Steps, err = check(ctx, env, task)
		summary.RuntimeSteps = runtimeOf(env, task).Steps()
		summary.Sockets = survey.PluginSockets(a.Host, env.Facts)
		summary.Kubelet = a.surveyKubelet(ctx, env.Facts)
	case protocol.Apply:
		err = locked(ctx, env, func() (err error) {
			summary.Steps, err = apply(ctx, env, task)
			return err
		})
	case protocol.Purge:
		err = locked(ctx, env, func() (err error) {
			summary.Steps, err = purge(ctx, env, task)
			return err
		})
	case protocol.Recover:
		err = locked(ctx, env, func() error { return reprove(ctx, env, task) })
	case protocol.ChangeRuntime:
		err = runtimeOf(env, task).Run(ctx, notifyReady)
	case protocol.Copy:
		err = a.copyTo(task.CopyTo)
	case protocol.Devices:
		summary.Devices, err = grantedDevices(os.DirFS("/dev"))
	case protocol.Allocatable:
		summary.Allocatable, err = a.allocatable(ctx, task.Await)
	case protocol.Exit:
	default:
		err = fmt.Errorf("the bundle's agent does not know the action %q: build the bundle again with this release", task.Action)
	}
	summary.Facts = env.Facts
	if err != nil {
		summary.Error = err.Error()
	}
	return summary
}

func check(ctx context.Context, env *step.Env, task protocol.Task) (results []protocol.StepResult, err error) {
	if env.Facts, err = survey.Node(ctx, env.Host, task); err != nil {
		return nil, err
	}
	if len(env.Facts.Cards) == 0 {
		return nil, nil
	}
	runtime := runtimeOf(env, task)
	// The steps compare the files with the running runtime themselves, so they see the facts of the files.
	defer runtime.Observe(ctx)
	env.Journal, err = journal.Read(env.Host)
	for _, s := range task.Steps {
		switch {
		case err != nil:
			// The facts do not depend on the journal, so a damaged one fails the steps and not the survey.
			results = append(results, protocol.StepResult{Name: s.Name, State: protocol.StepFailed, Message: err.Error()})
		case s.Runtime != nil:
			results = append(results, runtime.Check(ctx, s.Name, *s.Runtime))
		default:
			results = append(results, step.Check(ctx, env, s.Name, handlerFor(s)))
		}
	}
	return results, nil
}

// apply stops at the first failure, since a step may build on those before it.
func apply(ctx context.Context, env *step.Env, task protocol.Task) (results []protocol.StepResult, err error) {
	if task.Bundle == "" {
		return nil, errors.New("the task does not name the bundle that owns its steps")
	}
	if task.OnHost {
		// A systemd unit may run this task every few seconds, which is too often for a survey.
		env.Facts = new(protocol.Facts)
	} else if env.Facts, err = survey.Node(ctx, env.Host, task); err != nil {
		return nil, err
	}
	if !task.OnHost && len(env.Facts.Cards) > 0 {
		// An apply reports facts too, and a runtime step changes these.
		defer runtimeOf(env, task).Observe(ctx)
	}
	var failed string
	for _, s := range task.Steps {
		result := protocol.StepResult{Name: s.Name, State: protocol.StepFailed, Message: "not tried, since step " + failed + " failed"}
		switch {
		case failed != "":
		case s.Runtime != nil:
			result = runtimeOf(env, task).Apply(ctx, s.Name, *s.Runtime)
		default:
			result = step.Apply(ctx, env, s.Name, handlerFor(s))
		}
		if failed == "" && result.State == protocol.StepFailed {
			failed = s.Name
		}
		results = append(results, result)
	}
	return results, nil
}

// locked takes the node's lock, recovers from any interrupted task, and then runs do.
func locked(ctx context.Context, env *step.Env, do func() error) (err error) {
	if env.Journal, err = journal.Open(ctx, env.Host); err != nil {
		return err
	}
	if err = step.Recover(ctx, env); err == nil {
		err = runtimeOf(env, protocol.Task{}).Settle(ctx)
	}
	if err == nil {
		err = do()
	}
	return errors.Join(err, env.Journal.Close())
}

func (a *Agent) copyTo(name string) error {
	if !filepath.IsAbs(name) {
		return fmt.Errorf("cannot copy the agent to %q: the path is not absolute", name)
	}
	self, err := os.Open(a.Executable)
	if err != nil {
		return fmt.Errorf("reading the agent: %w", err)
	}
	defer self.Close()
	container := &host.Host{Root: "/"}
	return container.WriteFile(name, self, host.Perm{Mode: 0o755, UID: os.Geteuid(), GID: os.Getegid()})
}
