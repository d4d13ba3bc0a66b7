package cluster

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// PublishAdvice is the cure for views that are missing or behind.
const PublishAdvice = "ask someone who may install to run 'kubectl accel status --refresh' once, with this release"

// readViews returns the histories as their views have them, for a user who may not list Secrets. refusal is what that user was told.
// ours selects the objects of the bundles that are asked for.
func (r Revisions) readViews(ctx context.Context, ours string, refusal error) (map[string]record.History, error) {
	// A view is made before its bundle's DaemonSets, and so is read after them.
	sets, err := r.cluster.DaemonSets(ctx, "", ours)
	var views *corev1.ConfigMapList
	if err == nil {
		views, err = r.views().List(ctx, metav1.ListOptions{LabelSelector: record.RevisionLabel + "," + ours})
	}
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; the project's deploy/rbac-read-only.yaml has a role that reads them without Secrets", refusal)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the views of the revisions: %w", err)
	}
	all := map[string]record.History{}
	for i := range views.Items {
		rev, err := record.FromView(&views.Items[i])
		if err != nil {
			return nil, err
		}
		all[rev.Content.Name()] = all[rev.Content.Name()].With(rev)
	}
	for i := range sets {
		if name := sets[i].Labels[record.BundleLabel]; all[name] == nil && sets[i].DeletionTimestamp == nil {
			return nil, fmt.Errorf("you may not read Secrets, and the revisions of %s have no view (a copy without secrets), "+
				"because the first release installed them; %s",
				name, PublishAdvice)
		}
	}
	return all, nil
}

// Publish makes a bundle's views those of its history.
func (e *Editor) Publish(ctx context.Context, bundle string, history record.History) error {
	return e.publish(ctx, bundle, history, true)
}

// Republish is [Editor.Publish] for a bundle that has a view already. It leaves any other without.
func (e *Editor) Republish(ctx context.Context, bundle string, history record.History) error {
	return e.publish(ctx, bundle, history, false)
}

func (e *Editor) publish(ctx context.Context, bundle string, history record.History, first bool) error {
	list, err := e.views.List(ctx, metav1.ListOptions{LabelSelector: record.RevisionLabel + "," + record.Selector(bundle)})
	if !first && (apierrors.IsForbidden(err) || err == nil && len(list.Items) == 0) {
		return nil
	}
	if err != nil {
		return err
	}
	left := map[string]*corev1.ConfigMap{}
	for i := range list.Items {
		left[list.Items[i].Name] = &list.Items[i]
	}
	// The newest comes first, so that a reader never takes an older one for the latest.
	for _, rev := range slices.Backward(history) {
		live := left[rev.SecretName()]
		delete(left, rev.SecretName())
		// No run changes a revision that has a successor, other than revision 0.
		if live == nil || rev == history.Latest() || rev.Number == 0 {
			if err := e.writeView(ctx, rev, live); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if err := e.views.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// writeView makes live, which may be nil, the view of a revision.
func (e *Editor) writeView(ctx context.Context, rev *record.Revision, live *corev1.ConfigMap) error {
	view, err := rev.View()
	if err != nil {
		return err
	}
	// The view then goes with its revision, whoever deletes that.
	if secret := e.seen[view.Name]; secret != nil && secret.UID != "" {
		view.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}}
	}
	if live == nil {
		if _, err := e.views.Create(ctx, view, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
	} else if maps.Equal(live.Data, view.Data) && maps.EqualFunc(live.BinaryData, view.BinaryData, bytes.Equal) {
		return nil
	}
	_, err = e.views.Update(ctx, view, metav1.UpdateOptions{})
	return err
}
