package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

// load returns the cluster's store, which need not exist. Only the choices of a run's first call count.
func (s *Supplier) load(ctx context.Context, choices clusterstore.Options) (*clusterstore.Store, error) {
	var err error
	if s.store == nil {
		choices.Timeout, choices.Note, choices.Warn, choices.Progress = s.Timeout, s.Note, s.Warn, s.Progress
		s.store, err = clusterstore.Load(ctx, s.Cluster, choices)
	}
	return s.store, err
}

// Store returns the cluster's store as it is. It need not exist.
func (s *Supplier) Store(ctx context.Context) (*clusterstore.Store, error) {
	return s.load(ctx, clusterstore.Options{})
}

// StoreToChange is [Supplier.Store] for a run that starts or fills it, and so needs more rights.
func (s *Supplier) StoreToChange(ctx context.Context, req Request) (*clusterstore.Store, error) {
	if !s.DryRun && s.store == nil {
		if err := s.Cluster.Require(ctx, clusterstore.Rights()); err != nil {
			return nil, err
		}
	}
	return s.load(ctx, req.Store)
}

// StoreExists reports whether the run has met a store, or left one.
func (s *Supplier) StoreExists() bool { return s.store != nil && s.store.Exists() }

// UsesStore reports whether one of the revisions is in the store.
func UsesStore(revisions []*record.Revision) bool {
	return slices.ContainsFunc(revisions, func(rev *record.Revision) bool { return rev.Settings.Source.InCluster })
}

// refuseRegistryChoices refuses, for a bundle in the store, the choices that only a registry can follow.
func refuseRegistryChoices(req Request) error {
	if req.NodeAddress != "" || req.FromLogin || req.PullSecret != nil && *req.PullSecret != "" {
		return errors.New("a node address and a pull secret belong to a registry: give the registry with --registry, " +
			"or leave them out to run the store inside the cluster")
	}
	return nil
}

// stageInCluster is stage for a bundle that has no registry to go to.
func (s *Supplier) stageInCluster(ctx context.Context, req Request) (record.Source, error) {
	if err := refuseRegistryChoices(req); err != nil {
		return record.Source{}, err
	}
	store, err := s.StoreToChange(ctx, req)
	if err != nil {
		return record.Source{}, err
	}
	return record.Source{Repository: store.Repository(s.Name), InCluster: true}, nil
}

// Serve fills the store with the bundle, if one is at hand, and makes the nodes reach it. A dry run does neither.
// It returns those changes in words, and why some of the nodes cannot reach the store.
// If one of the changes cannot be taken back, approve is shown them all first, and its error stops them.
// agentReady is as in [clusterstore.Store.Serve].
func (s *Supplier) Serve(ctx context.Context, req Request, nodes []*corev1.Node, approve func(changes []string) error,
	agentReady func(unserved map[string]error),
) (changes []string, unserved map[string]error, err error) {
	store, err := s.StoreToChange(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	if changes, err = store.Changes(ctx, req.Bundle, nodes); err != nil || s.DryRun {
		return changes, nil, err
	}
	if slices.ContainsFunc(changes, clusterstore.IsIrreversible) {
		if err := approve(changes); err != nil {
			return nil, nil, err
		}
	}
	unserved, err = store.Serve(ctx, req.Bundle, nodes, agentReady)
	if errors.Is(err, clusterstore.ErrLost) {
		// A lost store is like a registry that is down: nodes that have their images can still be looked after.
		s.Warn(err.Error())
		return changes, unserved, nil
	}
	if err != nil {
		return nil, nil, err
	}
	histories, err := s.Cluster.Revisions().All(ctx)
	if req.Bundle != nil {
		delete(histories, s.Name)
	}
	if lacking := store.Lacking(histories); len(lacking) > 0 {
		s.Warn(clusterstore.Refill(lacking))
	}
	return changes, unserved, err
}

// PendingUpgrade words what [Supplier.Tidy] will do to a store of an earlier release, in a run that sends it nothing.
// leaving says that the bundle will not pull from the store afterwards, which then stays only for other bundles.
func (s *Supplier) PendingUpgrade(ctx context.Context, history record.History, leaving bool) ([]string, error) {
	if !UsesStore(history) {
		return nil, nil
	}
	if leaving {
		others, err := s.Cluster.Revisions().All(ctx)
		delete(others, s.Name)
		if err != nil || !clusterstore.InUse(others) {
			return nil, err
		}
	}
	store, err := s.Store(ctx)
	if err != nil {
		return nil, err
	}
	if insecure, err := store.Insecure(ctx); err != nil || !insecure {
		return nil, err
	}
	return []string{clusterstore.UpgradeChange}, nil
}

// Tidy drops from the store what no revision needs, after the bundle's history has changed.
func (s *Supplier) Tidy(ctx context.Context, history record.History) error {
	store, err := s.Store(ctx)
	if apierrors.IsForbidden(err) && !UsesStore(history) {
		return nil // A user who cannot read the store cannot have started it.
	}
	if err != nil {
		return err
	}
	if err := store.Tidy(ctx); err != nil || !UsesStore(history) {
		return err
	}
	return store.Upgrade(ctx)
}

// reopen opens a revision's bundle, in its registry or in the store.
func (s *Supplier) reopen(ctx context.Context, rev *record.Revision, req Request) (*bundle.Bundle, error) {
	if !rev.Settings.Source.InCluster {
		return Open(ctx, rev, bundle.OpenOptions{Registry: req.Registry})
	}
	store, err := s.load(ctx, clusterstore.Options{Image: req.Store.Image})
	if err != nil {
		return nil, err
	}
	if !store.Holds(rev.Content.Digest) && !s.DryRun {
		if err := store.Gather(ctx); err != nil {
			return nil, err
		}
	}
	return store.Open(ctx, rev.Content.Digest)
}

// LeaveStore copies the kept revisions from the store to the repository that replaces it, so that a rollback finds them.
// It returns that change in words. The store's data goes afterwards, so it gives up on a revision only if the store
// does not have it.
func (s *Supplier) LeaveStore(ctx context.Context, history record.History, to *record.Revision, req Request) ([]string, error) {
	if latest := history.Latest(); latest == nil || !latest.Settings.Source.InCluster {
		return nil, nil
	}
	repository := to.Settings.Source.PushRepository
	seen := map[string]bool{to.Content.Digest: true}
	var changes []string
	for _, rev := range history {
		if !rev.Settings.Source.InCluster || seen[rev.Content.Digest] {
			continue
		}
		seen[rev.Content.Digest] = true
		// A repository that the user named as the destination also gets the signatures of a bundle that it has.
		if req.Repository == "" && probe(ctx, repository, rev.Content.Digest, req.Registry) == nil {
			continue
		}
		var err error
		if !s.DryRun {
			err = s.copyOut(ctx, rev, repository, req)
		}
		switch {
		case err == nil:
			changes = append(changes, fmt.Sprintf("copy the bundle of revision %d from the store to %s", rev.Number, repository))
		case errors.Is(err, clusterstore.ErrLost), errors.Is(err, blobstore.ErrNotFound), errors.Is(err, blobstore.ErrDamaged):
			s.Warn(fmt.Sprintf("a rollback to revision %d needs its bundle mirrored to %s first: %v", rev.Number, repository, err))
		case turnedAway(err):
			return nil, fmt.Errorf("the nodes stay on the store, which has the bundle of revision %d: %w. Mirror that bundle to %s, "+
				"or name a repository that you may push to with --registry", rev.Number, err, repository)
		default:
			return nil, fmt.Errorf("the nodes stay on the store until revision %d is copied to %s too, so run again: %w",
				rev.Number, repository, err)
		}
	}
	return changes, nil
}

func (s *Supplier) copyOut(ctx context.Context, rev *record.Revision, repository string, req Request) error {
	dst, err := locate(repository, rev.Content.Digest)
	if err != nil {
		return err
	}
	b, err := s.reopen(ctx, rev, req)
	if err != nil {
		return err
	}
	_, err = mirror.Copy(ctx, b, dst, mirror.Options{Registry: req.Registry, Progress: s.Progress})
	return errors.Join(err, b.Close())
}
