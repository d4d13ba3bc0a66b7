package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Revisions reads the bundles' revisions from their Secrets or, for a user who may not, from their views.
type Revisions struct {
	cluster *Cluster
	secrets typed.SecretInterface
}

// Revisions returns the store of the bundles' revisions.
func (c *Cluster) Revisions() Revisions {
	return Revisions{c, c.Client.CoreV1().Secrets(record.Namespace)}
}

func (r Revisions) views() typed.ConfigMapInterface {
	return r.cluster.Client.CoreV1().ConfigMaps(record.Namespace)
}

// All returns the history of every bundle in the cluster.
func (r Revisions) All(ctx context.Context) (map[string]record.History, error) {
	all, _, err := r.read(ctx, record.BundleLabel)
	return all, err
}

// History returns a bundle's revisions; there are none if it is not installed.
func (r Revisions) History(ctx context.Context, bundle string) (record.History, error) {
	all, _, err := r.read(ctx, record.Selector(bundle))
	return all[bundle], err
}

// Edit returns the history of every bundle, and the means to change them.
func (r Revisions) Edit(ctx context.Context) (map[string]record.History, *Editor, error) {
	return r.read(ctx, record.BundleLabel)
}

func (r Revisions) read(ctx context.Context, selector string) (map[string]record.History, *Editor, error) {
	editor := &Editor{secrets: r.secrets, views: r.views(), seen: map[string]*corev1.Secret{}}
	list, err := r.secrets.List(ctx, metav1.ListOptions{LabelSelector: record.RevisionLabel + "," + selector})
	if apierrors.IsForbidden(err) {
		editor.Refusal = fmt.Errorf("reading the revisions: %w", err)
		all, err := r.readViews(ctx, selector, editor.Refusal)
		return all, editor, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the revisions: %w", err)
	}
	all := map[string]record.History{}
	for i := range list.Items {
		secret := &list.Items[i]
		rev, err := record.FromSecret(secret)
		if err != nil {
			return nil, nil, err
		}
		name := secret.Labels[record.BundleLabel]
		all[name] = all[name].With(rev)
		editor.seen[secret.Name] = secret
	}
	return all, editor, nil
}

var errOvertaken = errors.New("another run has changed it since this one read it; run the command again")

// Editor changes revisions, provided that nobody else has since it read them.
type Editor struct {
	// Refusal is set if only the views could be read. Nothing may be changed then.
	Refusal error

	secrets typed.SecretInterface
	views   typed.ConfigMapInterface
	// seen holds, by name, each Secret as it was last read or written.
	seen map[string]*corev1.Secret
}

// Save writes a revision, new or changed.
func (e *Editor) Save(ctx context.Context, rev *record.Revision) error {
	secret, err := rev.Secret()
	if err != nil {
		return err
	}
	err = e.change(ctx, secret.Name, secret.Data, func(seen *corev1.Secret) (err error) {
		var saved *corev1.Secret
		if seen == nil {
			saved, err = e.secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			secret.ResourceVersion = seen.ResourceVersion
			saved, err = e.secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err == nil {
			e.seen[secret.Name] = saved
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("recording revision %d of %s: %w", rev.Number, rev.Content.Name(), err)
	}
	return nil
}

// Delete removes a revision.
func (e *Editor) Delete(ctx context.Context, rev *record.Revision) error {
	name := rev.SecretName()
	err := e.change(ctx, name, nil, func(seen *corev1.Secret) error {
		if seen == nil {
			return nil
		}
		return e.secrets.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(seen.ResourceVersion))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing revision %d of %s: %w", rev.Number, rev.Content.Name(), err)
	}
	delete(e.seen, name)
	return nil
}

// change sends a write that names the version last seen. After a conflict it tries again if the Secret's data is still what was seen, as
// when someone only labelled it, or is already what is wanted, as when the write was sent twice.
func (e *Editor) change(ctx context.Context, name string, wanted map[string][]byte, write func(seen *corev1.Secret) error) error {
	clashes := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, clashes, func() error {
		seen := e.seen[name]
		clash := write(seen)
		if !clashes(clash) {
			return clash
		}
		live, err := e.secrets.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		holds := func(data map[string][]byte) bool { return maps.EqualFunc(live.Data, data, bytes.Equal) }
		if !holds(wanted) && (seen == nil || !holds(seen.Data)) {
			return errOvertaken
		}
		e.seen[name] = live
		return clash
	})
}
