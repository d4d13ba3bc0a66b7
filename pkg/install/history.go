package install

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Revision is one install of a bundle.
type Revision struct {
	// Number counts from 1. Revision 0 is what an adoption found.
	Number  int           `json:"revision"`
	Time    time.Time     `json:"time"`
	State   RevisionState `json:"state"`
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
	// Selector and Inventory say what limited it to some nodes.
	Selector  string `json:"selector,omitempty"`
	Inventory bool   `json:"inventory,omitempty"`
	// Verified says that the bundle's signature was checked, with the key that later bundles need.
	Verified bool `json:"verified"`
	// RollbackTo is the revision that this one returned to, if it is a rollback.
	RollbackTo *int `json:"rollbackTo,omitempty"`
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
		revisions[i] = Revision{Number: rev.Number, Time: rev.Time, State: RevisionState(rev.State), RollbackTo: rev.RollbackTo}
		for _, ds := range rev.Adopted {
			revisions[i].Adopted = append(revisions[i].Adopted, ds.Namespace+"/"+ds.Name)
		}
		if r, settings := &revisions[i], &rev.Settings; rev.Number > 0 && !rev.Withdrawn() {
			r.Version, r.Digest, r.Repository = rev.Content.Lock.Version, digest.Digest(rev.Content.Digest), settings.Source.Repository
			r.Values, r.Verified = settings.Values, rev.Verified()
			r.Selector, r.Inventory = settings.Scope.Selector, settings.Scope.Inventory != ""
			r.Args, r.Resources, r.Tolerations = settings.Overrides.Args, settings.Overrides.Resources, settings.Overrides.Tolerations
			for _, patch := range settings.Overrides.Patches {
				r.Patches = append(r.Patches, patch.Origin)
			}
		}
	}
	return revisions, nil
}

// Installed lists the names of the installed bundles.
func (c *Client) Installed(ctx context.Context) ([]string, error) {
	all, err := c.cluster.Revisions().All(ctx)
	maps.DeleteFunc(all, func(_ string, history record.History) bool { return history.Latest() == nil })
	return slices.Sorted(maps.Keys(all)), err
}

// history returns the revisions of a bundle that must be installed.
func (c *Client) history(ctx context.Context, name string) (record.History, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if _, err := c.cluster.Version(ctx); err != nil {
		return nil, err
	}
	history, err := c.cluster.Revisions().History(ctx, name)
	if err == nil && history.Latest() == nil {
		err = c.notInstalled(ctx, name)
	}
	return history, err
}

// checkName keeps a name from meaning something else in a label selector.
func checkName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a bundle; 'kubectl accel status' lists those that are installed", name)
	}
	return nil
}

func (c *Client) notInstalled(ctx context.Context, name string) error {
	installed, err := c.Installed(ctx)
	if err != nil || len(installed) == 0 {
		return fmt.Errorf("%s is %w", name, ErrNotInstalled)
	}
	return fmt.Errorf("%s is %w (installed: %s)", name, ErrNotInstalled, strings.Join(installed, ", "))
}
