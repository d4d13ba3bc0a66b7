package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// RevisionFeed is a live copy of the revisions, without their manifests.
type RevisionFeed struct {
	// view's mutex guards the rest.
	view    *View
	read    map[types.UID]readRevision
	changes int
}

type readRevision struct {
	rev *record.Revision
	err error
}

// WatchRevisions follows the revisions for as long as the view does the nodes. A change to them is a change of the view.
func (v *View) WatchRevisions(ctx context.Context) (*RevisionFeed, error) {
	f := &RevisionFeed{view: v, read: map[types.UID]readRevision{}}
	secrets := v.cluster.Client.CoreV1().Secrets(record.Namespace)
	return f, follow(v.life, ctx, feed[*corev1.Secret]{
		what:   "the revisions",
		report: v.addFeed(),
		list: func(ctx context.Context) (found []*corev1.Secret, version string, err error) {
			version, err = eachItem(ctx, secrets.List, metav1.ListOptions{LabelSelector: record.RevisionLabel}, func(s *corev1.Secret) error {
				found = append(found, s)
				return nil
			})
			if err != nil {
				return nil, "", fmt.Errorf("reading the revisions: %w", err)
			}
			return found, version, nil
		},
		watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector = record.RevisionLabel
			return secrets.Watch(ctx, opts)
		},
		slim: func(secret *corev1.Secret) *corev1.Secret { return secret },
		put: func(secret *corev1.Secret) {
			rev, err := record.FromSecret(secret)
			if err == nil {
				rev.Content.Manifests = nil
			}
			v.update(anywhere, func() { f.read[secret.UID], f.changes = readRevision{rev, err}, f.changes+1 })
		},
		drop: func(secret *corev1.Secret) {
			v.update(anywhere, func() {
				delete(f.read, secret.UID)
				f.changes++
			})
		},
	})
}

// All returns the history of every bundle, and a number that grows with each change. It fails while a revision cannot be read.
func (f *RevisionFeed) All() (map[string]record.History, int, error) {
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	all := map[string]record.History{}
	for _, uid := range slices.Sorted(maps.Keys(f.read)) {
		found := f.read[uid]
		if found.err != nil {
			return nil, f.changes, found.err
		}
		name := found.rev.Content.Name()
		all[name] = all[name].With(found.rev)
	}
	return all, f.changes, nil
}

// Stale reports whether the view may be missing changes, and the error of a watch that is broken, if there is one.
func (v *View) Stale() (bool, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if i := slices.IndexFunc(v.feeds, func(h feedState) bool { return h.err != nil }); i >= 0 {
		return v.blind(), v.feeds[i].err
	}
	return v.blind(), nil
}
