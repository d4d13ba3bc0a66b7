package install

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// launch returns the runner of the delivered revision's agent, or nil in a dry run. An undo passes the runner
// of the install that failed, since a new one would clear away the Jobs whose logs the report points to.
func launch(ctx context.Context, e *env, tasks *nodetask.Runner, d delivery) (*nodetask.Runner, error) {
	if e.run.DryRun {
		return nil, nil
	}
	launcher := nodetask.ImageLauncher{Revision: d.rev, ProvePull: d.isNew}
	// The agent's pods get a pull secret of their own that lasts for the run, so
	// that a wrong login shows before it replaces the one that serving pods use.
	if d.login != nil {
		launcher.PullSecret = runSecret(e.name).Name
		secret, err := d.login.Secret(e.name, record.Namespace, launcher.PullSecret)
		if err != nil {
			return nil, err
		}
		if err := e.cluster.Apply(ctx, record.FieldManager(e.name), secret); err != nil {
			return nil, err
		}
		e.ending.add(func(ctx context.Context) error { return e.cluster.Delete(ctx, runSecret(e.name)) })
	}
	var values []string
	if d.rev != nil { // An uninstall may find no revision.
		values = d.rev.Settings.Texts()
	}
	confidential := hideValues(ctx, e, servedOnly{launcher, d.unserved}, values)
	if tasks != nil {
		tasks.Launcher = confidential
		return tasks, nil
	}
	return openRunner(ctx, e, confidential)
}

// runSecret names the pull secret of the agent's pods.
func runSecret(bundle string) record.ObjectRef {
	return record.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: record.Namespace, Name: "accel-run-" + bundle}
}

// borrow is launch with no registry at all: the agent arrives in ConfigMaps, as the store's does.
// Those go when the run ends, unless a store uses them or keep says otherwise.
func borrow(ctx context.Context, e *env, req source.Request, values map[string]string, keep func() bool) (*nodetask.Runner, error) {
	store, err := e.supplier.StoreToChange(ctx, req)
	if err != nil {
		return nil, err
	}
	e.ending.add(func(ctx context.Context) error {
		if keep() {
			return nil
		}
		return store.Release(ctx)
	})
	launcher, err := store.Launcher(ctx, req.Bundle, e.view)
	if err != nil {
		return nil, err
	}
	return openRunner(ctx, e, hideValues(ctx, e, launcher, slices.Collect(maps.Values(values))))
}

func openRunner(ctx context.Context, e *env, launcher nodetask.Launcher) (*nodetask.Runner, error) {
	defer steptime.Begin(ctx, "set up the agent")()
	tasks := &nodetask.Runner{Cluster: e.cluster, View: e.view, Bundle: e.name, Launcher: launcher, Timeout: e.run.timeout()}
	e.ending.add(tasks.Close)
	return tasks, tasks.Open(ctx)
}

// deleteAccount removes the service account of the bundle's agent.
func deleteAccount(ctx context.Context, e *env) error {
	name := nodetask.ServiceAccount(e.name)
	return e.cluster.Delete(ctx, record.ObjectRef{APIVersion: "v1", Kind: "ServiceAccount", Namespace: record.Namespace, Name: name})
}

// hideValues returns a launcher that shows none of the values in a pod, neither these nor the remembered ones.
func hideValues(ctx context.Context, e *env, launcher nodetask.Launcher, values []string) nodetask.Launcher {
	remembered := e.remembered()
	all := slices.Concat(values, remembered.Texts())
	secret := nodetask.NewSecretLauncher(ctx, launcher, e.cluster.Client.CoreV1().Secrets(record.Namespace), e.name, all)
	e.ending.add(secret.Close)
	return secret
}

// servedOnly fails a node's tasks with the reason why it cannot reach the store.
type servedOnly struct {
	nodetask.Launcher
	unserved map[string]error
}

func (l servedOnly) Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	if err := l.unserved[node.Name]; err != nil {
		return corev1.PodSpec{}, err
	}
	return l.Launcher.Launch(node, task)
}
