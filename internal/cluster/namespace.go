package cluster

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// NamespaceLabels adds to the labels of a namespace those that it gets when we make it.
func NamespaceLabels(given map[string]string) map[string]string {
	labels := map[string]string{record.PodSecurityLabel: "privileged"}
	maps.Copy(labels, given)
	labels[record.ManagedByLabel] = record.ManagedBy
	return labels
}

// EnsureNamespace makes a namespace that admits privileged pods, unless it
// exists, and reports whether it made it. It waits out one that is being deleted.
func (c *Cluster) EnsureNamespace(ctx context.Context, meta metav1.ObjectMeta) (bool, error) {
	meta.Labels = NamespaceLabels(meta.Labels)
	wanted := &corev1.Namespace{ObjectMeta: meta}
	namespaces := c.Client.CoreV1().Namespaces()
	const patience = 2 * time.Minute
	for start := time.Now(); time.Since(start) < patience; {
		found, err := namespaces.Get(ctx, meta.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			if _, err = namespaces.Create(ctx, wanted, metav1.CreateOptions{}); err == nil {
				return true, nil
			}
		case err == nil && found.DeletionTimestamp == nil:
			return false, nil
		case err == nil:
			err = Sleep(ctx, 500*time.Millisecond)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return false, fmt.Errorf("creating namespace %s: %w", meta.Name, err)
		}
	}
	return false, fmt.Errorf("namespace %[1]s is stuck in Terminating: see what blocks its deletion with 'kubectl describe namespace "+
		"%[1]s'", meta.Name)
}

// EnsureAccount makes a service account in [record.Namespace], unless it exists. It has no rights, and its token is never mounted.
func (c *Cluster) EnsureAccount(ctx context.Context, name string, labels map[string]string) error {
	accounts := c.Client.CoreV1().ServiceAccounts(record.Namespace)
	_, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, AutomountServiceAccountToken: new(false)}
		_, err = accounts.Create(ctx, account, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating service account %s/%s: %w", record.Namespace, name, err)
	}
	return nil
}
