package install

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// readWebhooks returns those webhook configurations of the revisions that exist.
func readWebhooks(ctx context.Context, e *env, history record.History) (configs []*unstructured.Unstructured, err error) {
	for _, ref := range plan.Unused(history, nil) {
		if !ref.IsWebhook() {
			continue
		}
		live, err := e.cluster.Get(ctx, ref)
		// The check of rights speaks for one that the user may not read.
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if live != nil {
			configs = append(configs, live)
		}
	}
	return configs, nil
}

// dropWebhooks removes the webhook configurations that the run would prune, while their server is still the one that they call.
func dropWebhooks(ctx context.Context, e *env, p *checked, result *Result) error {
	obsolete := func(ref record.ObjectRef) bool { return ref.IsWebhook() && !slices.ContainsFunc(p.refs(), ref.Same) }
	if e.run.named || !slices.ContainsFunc(plan.Unused(e.history(), nil), obsolete) {
		return nil
	}
	garbage := plan.Collect(p.foreseenStock(e)).Objects
	return remove(ctx, e, slices.DeleteFunc(garbage, func(ref record.ObjectRef) bool { return !obsolete(ref) }), result)
}

// savePastWebhooks saves the revision. If a webhook of the bundle blocks that, it first makes the plan's changes to that webhook.
func savePastWebhooks(ctx context.Context, e *env, p *checked) error {
	err := e.ledger.save(ctx, p.in.Revision)
	// The API server names one webhook at a time, and follows a changed configuration only after a moment.
	for tries := 0; tries < unblockTries && p.ownsWebhookIn(err); tries++ {
		if err := dropWebhooks(ctx, e, p, &p.dropped); err != nil {
			return err
		}
		for i := range p.changes {
			if err := e.objects.Unblock(ctx, &p.changes[i], err); err != nil {
				return err
			}
		}
		if err := cluster.Sleep(ctx, time.Second); err != nil {
			return err
		}
		err = e.ledger.save(ctx, p.in.Revision)
	}
	return err
}

const unblockTries = 5

// withWayOut adds, to the error of a run that one of the bundle's own webhooks has stopped, the command that frees the cluster.
func withWayOut(ctx context.Context, e *env, err error) error {
	if !objects.WebhookIsDown(err) {
		return err
	}
	// The run may have been stopped at the lease, before it had read the history. Advice that cannot be had is left out.
	histories, _, _ := e.cluster.Revisions().Edit(ctx)
	configs, _ := readWebhooks(ctx, e, histories[e.name])
	for _, config := range configs {
		if objects.FailedAt(config, err) {
			return fmt.Errorf("%w\nThat webhook is this bundle's own. Repair its server, or turn its checks off with: "+
				"kubectl delete %s %s\nThen run again", err, strings.ToLower(config.GetKind()), config.GetName())
		}
	}
	return err
}

// switchStorage has the definitions store their new versions. It comes last, since it
// cannot be taken back, and since the server that converts may be in any wave.
func (r *waveRun) switchStorage(ctx context.Context) error {
	for _, change := range r.p.changes {
		if change.NewStorage() == "" {
			continue
		}
		r.say("waiting for %s to convert to %s", change.Ref, change.NewStorage())
		if err := r.objects.SwitchStorage(ctx, change); err != nil {
			return r.blame(change.Ref, err)
		}
	}
	return nil
}

// storageNotes words the changes of a stored version.
func (p *checked) storageNotes() (notes []string) {
	for _, change := range p.changes {
		if version := change.NewStorage(); version != "" {
			notes = append(notes, text.Printable(fmt.Sprintf("%s will store %s when all workloads are healthy. After that, "+
				"there is no rollback to a bundle that lacks %[2]s.", change.Ref, version)))
		}
	}
	return notes
}
