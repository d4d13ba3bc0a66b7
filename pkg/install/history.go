package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Revision is one install of a bundle.
type Revision struct {
	// Number counts from 1. Revision 0 is what an adoption found.
	Number int           `json:"revision"`
	Time   time.Time     `json:"time"`
	State  RevisionState `json:"state"`
	// Current marks the latest revision, which a run with no bundle goes by.
	Current bool `json:"current"`
	// Superseded says that a later revision was deployed to all the nodes of this one.
	Superseded bool `json:"superseded"`
	// By says who made it: the cluster's user, if the cluster tells, and the local user and host.
	By      string        `json:"by,omitempty"`
	Version string        `json:"version,omitempty"`
	Digest  digest.Digest `json:"digest,omitempty"`
	// Repository is what the nodes pull from.
	Repository string `json:"repository,omitempty"`
	// Values holds what the user set.
	Values map[string]string `json:"values,omitempty"`
	// Args, Resources and Tolerations are the overrides, as in [Options]. Patches names each patch by its place in its file.
	Args        map[string][]string                    `json:"args,omitempty"`
	Resources   map[string]corev1.ResourceRequirements `json:"resources,omitempty"`
	Tolerations []corev1.Toleration                    `json:"tolerations,omitempty"`
	Patches     []string                               `json:"patches,omitempty"`
	// Pools are in the order of their names.
	Pools []Pool `json:"pools,omitempty"`
	// Selector and Inventory say what limited it to some nodes.
	Selector  string `json:"selector,omitempty"`
	Inventory bool   `json:"inventory,omitempty"`
	// Verified says that the bundle's signature was checked, with the key that later bundles need.
	Verified bool `json:"verified"`
	// Key is the digest of that key's DER form.
	Key digest.Digest `json:"key,omitempty"`
	// RollbackTo is the revision that this one returned to, if it is a rollback.
	RollbackTo *int `json:"rollbackTo,omitempty"`
	// Hidden words what the user may not read of the settings. Such a value is shown as REDACTED.
	Hidden []string `json:"hidden,omitempty"`
	// Adopted names, in revision 0, the other installer's DaemonSets.
	Adopted []string `json:"adopted,omitempty"`
}

// RevisionState is how far a [Revision] got.
type RevisionState string

// The states of a revision.
const (
	// RevisionPending is being installed, or was interrupted.
	RevisionPending RevisionState = "pending"
	// RevisionDeployed reached every node in its scope.
	RevisionDeployed RevisionState = "deployed"
	// RevisionPartial reached some nodes and not others.
	RevisionPartial RevisionState = "partial"
	// RevisionFailed reached no node.
	RevisionFailed RevisionState = "failed"
)

// History returns a bundle's revisions, oldest first.
func (c *Client) History(ctx context.Context, name string) ([]Revision, error) {
	history, err := c.history(ctx, name)
	if err != nil {
		return nil, err
	}
	revisions := make([]Revision, len(history))
	for i, rev := range history {
		revisions[i] = Revision{
			Number: rev.Number, Time: rev.Time, State: RevisionState(rev.State), RollbackTo: rev.RollbackTo,
			Current: rev == history.Latest(), By: rev.By, Key: record.Fingerprint(rev.Settings.Key),
			Superseded: slices.ContainsFunc(history[i+1:], func(later *record.Revision) bool {
				scope := later.Settings.Scope
				return later.State == record.RevisionDeployed && (scope == record.Scope{} || scope == rev.Settings.Scope)
			}),
		}
		for _, ds := range rev.Adopted {
			revisions[i].Adopted = append(revisions[i].Adopted, ds.Namespace+"/"+ds.Name)
		}
		if rev.Number > 0 && !rev.Withdrawn() {
			r, settings := &revisions[i], &rev.Settings
			r.Version, r.Digest, r.Repository = rev.Content.Lock.Version, digest.Digest(rev.Content.Digest), settings.Source.Repository
			r.Values, r.Verified = settings.Values, rev.Verified()
			r.Selector, r.Inventory = settings.Scope.Selector, settings.Scope.Inventory != ""
			r.Args, r.Resources, r.Tolerations = settings.Overrides.Args, settings.Overrides.Resources, settings.Overrides.Tolerations
			for _, pool := range settings.Pools {
				r.Pools = append(r.Pools, Pool(pool))
			}
			for _, patch := range settings.Overrides.Patches {
				r.Patches = append(r.Patches, patch.Origin)
			}
			r.hide(rev.Redacted)
		}
	}
	return revisions, nil
}

// hide marks the settings that are only placeholders.
func (r *Revision) hide(redacted *record.Redaction) {
	if redacted == nil {
		return
	}
	r.Hidden = redacted.Parts
	for _, name := range redacted.Values {
		if r.Values[name] != "" {
			r.Values[name] = record.Hidden
		}
		for _, pool := range r.Pools {
			if pool.Values[name] != "" {
				pool.Values[name] = record.Hidden
			}
		}
	}
}

// BuildValues returns the [Options.BuildValues] of a bundle's latest revision. There are none if it is not installed.
func (c *Client) BuildValues(ctx context.Context, name string) (map[string]string, error) {
	history, err := c.history(ctx, name)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return history.Latest().Settings.BuildValues, nil
}

// Installed lists the names of the installed bundles.
func (c *Client) Installed(ctx context.Context) ([]string, error) {
	all, err := c.cluster.Revisions().All(ctx)
	return installedIn(all), err
}

func installedIn(histories map[string]record.History) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(histories)), func(name string) bool { return histories[name].Latest() == nil })
}

// history returns the revisions of a bundle that must be installed.
func (c *Client) history(ctx context.Context, name string) (record.History, error) {
	// The name goes into a label selector, where other text could mean something else.
	if len(validation.IsDNS1123Label(name)) > 0 {
		return nil, fmt.Errorf("%q is not the name of a bundle; 'kubectl accel status' lists the installed bundles", name)
	}
	if _, err := c.cluster.Version(ctx); err != nil {
		return nil, err
	}
	history, err := c.cluster.Revisions().History(ctx, name)
	if apierrors.IsForbidden(err) {
		err = cmp.Or(c.cluster.Require(ctx, []cluster.Right{right("list", "secrets", record.Namespace)}), err)
	}
	if err == nil && history.Latest() == nil {
		others, _ := c.cluster.Revisions().All(ctx) // They are only a hint.
		err = notInstalled(name, others)
	}
	return history, err
}

// notInstalled returns the error for a bundle that is not installed, which says what is.
func notInstalled(name string, others map[string]record.History) error {
	if installed := installedIn(others); len(installed) > 0 {
		return fmt.Errorf("%s is %w (installed: %s)", name, ErrNotInstalled, strings.Join(installed, ", "))
	}
	return fmt.Errorf("%s is %w", name, ErrNotInstalled)
}
