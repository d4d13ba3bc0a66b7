// Package source settles where the nodes pull a bundle from, and puts it there: a registry
// of the user's, or the store inside the cluster. It also finds the login that they pull with.
package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

// Supplier brings one bundle within the nodes' reach, for the length of one run.
type Supplier struct {
	Cluster *cluster.Cluster
	// Name is the bundle's.
	Name string
	// LocalUser stands for the user where the cluster does not name them.
	LocalUser string
	// DryRun keeps [Supplier.Stage] from copying anything.
	DryRun bool
	// ReadOnly marks a dry run by a user who may read no login, and so may have none for the registry.
	ReadOnly bool
	// Timeout bounds the start of the store's pods.
	Timeout time.Duration
	// Note is told what is being done, Warn what the user must look into, and Progress of the blobs.
	Note, Warn func(message string)
	Progress   func(bundle.Event)

	// store is read once, when it is first needed.
	store *clusterstore.Store
}

// Request holds the user's choices of where a bundle goes. The zero value keeps the installed bundle where it is.
type Request struct {
	// Bundle is nil in a run that works from the installed revision.
	Bundle *bundle.Bundle
	// Registry is how the plugin reaches registries.
	Registry bundle.RegistryOptions
	// Repository is where to copy the bundle, and NodeAddress its host as nodes know it.
	Repository, NodeAddress string
	// PullSecret is the namespace/name of a pull secret. FromLogin makes one from the local login.
	PullSecret *string
	FromLogin  bool
	// Afresh forgets where the last bundle went, and by which address the nodes knew that place.
	Afresh bool
	// Untagged copies the bundle by its digest alone, since it is no release.
	Untagged bool
	// Store holds the node, port and image of the store.
	Store clusterstore.Options
}

// Stage settles where the nodes pull the bundle from, and copies it there if that is a registry. The store
// is filled later, by [Supplier.Serve]. copied says that the registry was not known to have the bundle before.
func (s *Supplier) Stage(ctx context.Context, history record.History, req Request) (src record.Source, copied bool, err error) {
	held := s.holders(ctx, history.Latest(), req)
	switch {
	case req.Bundle != nil:
		src, err = s.stage(ctx, history, req)
	case req.Repository != "":
		src, err = s.restage(ctx, history, req)
	default:
		src, err = keep(history.Latest().Settings.Source, req)
	}
	if err != nil || src.InCluster {
		return src, false, err
	}
	if req.Store.Node != "" || req.Store.Port != 0 {
		s.Warn(fmt.Sprintf("the nodes pull from %s, so --store-node and --store-port are not used", src.Repository))
	}
	// A run that leaves the store may have to start it, to read from it.
	if req.Store.Image != "" && !UsesStore(history) {
		s.Warn(fmt.Sprintf("the nodes pull from %s, so --store-image is not used", src.Repository))
	}
	return src, !slices.Contains(held, src.PushRepository), nil
}

// keep is Stage for an installed bundle that stays where it is. The nodes may get another address or login for that place.
func keep(old record.Source, req Request) (record.Source, error) {
	if old.InCluster {
		return old, refuseRegistryChoices(req)
	}
	src := old
	if req.NodeAddress != "" {
		at, err := bundle.ParseLocation("oci://" + old.PushRepository)
		if err != nil {
			return src, err
		}
		if src.Repository, err = nodeRepository(at, req.NodeAddress, old); err != nil {
			return src, err
		}
	}
	chooseLogin(&src, old, req)
	return src, nil
}

// holders lists the repositories that are known to have the bundle before the run copies it anywhere.
func (s *Supplier) holders(ctx context.Context, latest *record.Revision, req Request) []string {
	if req.Bundle == nil {
		return []string{latest.Settings.Source.PushRepository}
	}
	held := []string{req.Bundle.Location.Name()}
	if latest == nil || latest.Content.Digest != req.Bundle.Digest.String() {
		return held
	}
	last := latest.Settings.Source
	if last.InCluster || last.PushRepository == held[0] {
		return held
	}
	if s.ReadOnly || hasAll(ctx, latest, req) {
		held = append(held, last.PushRepository)
	}
	return held
}

// hasAll reports whether a revision's repository has the request's bundle, with all its signatures and other referrers.
// A registry that does not answer may have lost them.
func hasAll(ctx context.Context, rev *record.Revision, req Request) bool {
	there, err := Open(ctx, rev, bundle.OpenOptions{Registry: req.Registry})
	if err != nil {
		return false
	}
	defer there.Close()
	tree, err := graph.Of(req.Bundle).Walk(ctx)
	if err != nil {
		return false
	}
	all, err := tree.AttachedIn(ctx, graph.Of(there).Source)
	return all && err == nil
}

// stage is Stage for a bundle that is at hand.
func (s *Supplier) stage(ctx context.Context, history record.History, req Request) (record.Source, error) {
	var old record.Source
	if latest := history.Latest(); latest != nil {
		old = latest.Settings.Source
	}
	if req.Afresh {
		old.PushRepository, old.Mirrored = "", false
	}
	b, repository := req.Bundle, req.Repository
	switch {
	case repository != "":
	case b.Location.IsRegistry() && !old.Mirrored:
		repository = b.Location.Name()
	case old.PushRepository != "" && !old.InCluster:
		repository = old.PushRepository
	default:
		return s.stageInCluster(ctx, req)
	}
	dst, err := s.destination(repository, old)
	if err != nil {
		return record.Source{}, err
	}
	if req.Untagged {
		dst.Tag, dst.Digest = "", b.Digest
	}
	src := record.Source{PushRepository: dst.Name(), Mirrored: req.Repository != "" || old.Mirrored}
	if src.Repository, err = nodeRepository(dst, req.NodeAddress, old); err != nil {
		return src, err
	}
	chooseLogin(&src, old, req)

	switch {
	case b.Location.Name() == dst.Name() && dst.Tag == "":
		src.Unindexed, err = graph.Of(b).Unindexed(ctx)
	case !s.DryRun:
		s.Note(fmt.Sprintf("copying %s %s to %s", b.Lock.Name, b.Lock.Version, dst.Name()))
		err = s.copyTo(ctx, dst, req)
	}
	if err != nil {
		return src, err
	}
	err = noteSubstitutes(ctx, &src, dst, req)
	// A dry run needs neither a login nor a repository that exists, so it goes by what the last run found.
	if err != nil && s.DryRun && ctx.Err() == nil {
		if old.PushRepository == src.PushRepository {
			src.Unindexed, src.Substitutes = old.Unindexed, old.Substitutes
		}
		return src, nil
	}
	return src, err
}

func (s *Supplier) copyTo(ctx context.Context, dst bundle.Location, req Request) error {
	result, err := mirror.Copy(ctx, req.Bundle, dst, mirror.Options{Registry: req.Registry, Progress: s.Progress})
	if err == nil && result.Warning != "" && result.Manifests > 0 {
		s.Warn(result.Warning)
	}
	return err
}

// restage copies the installed bundle, by its recorded digest, from where it is to the requested repository.
func (s *Supplier) restage(ctx context.Context, history record.History, req Request) (record.Source, error) {
	b, err := s.reopen(ctx, history.Latest(), req)
	if err != nil {
		return record.Source{}, fmt.Errorf("%s cannot be copied to %s: %w", s.Name, req.Repository, err)
	}
	defer b.Close()
	req.Bundle = b
	return s.stage(ctx, history, req)
}

// destination parses a repository. A host alone means the bundle's present place on it, or else one of the bundle's name.
// With a slash at its end, it is a prefix for the bundle's name.
func (s *Supplier) destination(repository string, old record.Source) (bundle.Location, error) {
	full := repository
	switch host := strings.TrimPrefix(repository, "oci://"); {
	case strings.HasSuffix(host, "/"):
		full = "oci://" + host + s.Name
	case host == hostOf(old.PushRepository) && !old.InCluster:
		full = old.PushRepository
	case !strings.Contains(host, "/"):
		full += "/" + s.Name
	}
	dst, err := bundle.ParseLocation(full)
	if err != nil {
		return dst, fmt.Errorf("--registry: %w", err)
	}
	if !dst.IsRegistry() {
		return dst, fmt.Errorf("--registry %s is not a repository; give HOST[:PORT]/PATH", repository)
	}
	return dst, nil
}

// nodeRepository is a repository by the name that nodes know it by.
func nodeRepository(dst bundle.Location, address string, old record.Source) (string, error) {
	if hostOf(old.PushRepository) == dst.Registry && !old.InCluster {
		address = cmp.Or(address, hostOf(old.Repository))
	}
	if address == "" && registry.IsLoopback(dst.Registry) {
		return "", fmt.Errorf("%s is this machine's loopback address, and on a node that address means the node itself: "+
			"give the address at which nodes reach the registry with --registry-node-address HOST:PORT", dst.Registry)
	}
	name := cmp.Or(address, dst.Registry) + "/" + dst.Repository
	if parsed, err := bundle.ParseLocation("oci://" + name); err != nil || parsed.Repository != dst.Repository {
		return "", fmt.Errorf("--registry-node-address %q is not HOST or HOST:PORT", address)
	}
	return name, nil
}

func hostOf(repository string) string {
	host, _, _ := strings.Cut(repository, "/")
	return host
}

// Open opens a revision's bundle in its registry.
func Open(ctx context.Context, rev *record.Revision, opts bundle.OpenOptions) (*bundle.Bundle, error) {
	from, err := locate(rev.Settings.Source.PushRepository, rev.Content.Digest)
	if err != nil {
		return nil, err
	}
	return bundle.Open(ctx, from, opts)
}

func locate(repository, digest string) (bundle.Location, error) {
	return bundle.ParseLocation("oci://" + repository + "@" + digest)
}

// probe returns why a bundle cannot be read from a repository, or nil if it can.
func probe(ctx context.Context, repository, digest string, opts bundle.RegistryOptions) error {
	at, err := locate(repository, digest)
	if err != nil {
		return err
	}
	b, err := bundle.Open(ctx, at, bundle.OpenOptions{Registry: opts})
	if err != nil {
		return err
	}
	return b.Close()
}

// turnedAway reports whether a registry refused a request for lack of rights, or because it takes no writes.
func turnedAway(err error) bool {
	refusal, refused := registry.AsStatusError(err)
	return refused && (refusal.Denied() || refusal.Unsupported())
}
