package objects

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Predecessors lists the cluster's DaemonSets that some workload of the recipe replaces, those
// that the bundle has narrowed, and those with one of the names.
func Predecessors(ctx context.Context, c *cluster.Cluster, r *recipe.Recipe, names ...string) ([]appsv1.DaemonSet, error) {
	sets, err := c.DaemonSets(ctx, "", "!"+record.BundleLabel)
	if err != nil {
		return nil, fmt.Errorf("looking for other installers' DaemonSets: %w", err)
	}
	for i := range sets {
		adopt.MarkSwitch(r, &sets[i])
	}
	return slices.DeleteFunc(sets, func(ds appsv1.DaemonSet) bool {
		listed := slices.ContainsFunc(r.Workloads, func(w recipe.Workload) bool { return adopt.Rule(&w, &ds) != nil })
		return ds.DeletionTimestamp != nil || !listed && !adopt.IsNarrowed(r.Name, &ds) && !slices.Contains(names, adopt.Name(&ds))
	}), nil
}

// PodsOf selects a DaemonSet's pods, and none of ours, which may share their labels.
func PodsOf(ds *appsv1.DaemonSet) cluster.PodQuery {
	return cluster.PodQuery{Namespace: ds.Namespace, LabelSelector: metav1.FormatLabelSelector(ds.Spec.Selector) + ",!" + record.BundleLabel}
}

// Hold narrows a saved DaemonSet in the cluster, and creates it so if it is gone. One that has a switch is its owner's.
func Hold(ctx context.Context, c *cluster.Cluster, bundle string, saved *appsv1.DaemonSet) error {
	if adopt.HasSwitch(saved) {
		return nil
	}
	err := updateDaemonSet(ctx, c, saved, func(ds *appsv1.DaemonSet) bool {
		narrowed := adopt.IsNarrowed(bundle, ds)
		adopt.Narrow(bundle, ds)
		return !narrowed
	})
	if apierrors.IsNotFound(err) {
		ds := saved.DeepCopy()
		adopt.Narrow(bundle, ds)
		_, err = c.Client.AppsV1().DaemonSets(ds.Namespace).Create(ctx, ds, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("restricting DaemonSet %s to the nodes that are not taken over: %w", adopt.Name(saved), err)
	}
	return nil
}

// Release gives a narrowed DaemonSet, if it still exists, its own scheduling, update strategy and Helm marks back.
//
// The pods that it made while narrowed differ from its template only by our
// affinity. They are marked as current first, or it would restart them all.
func Release(ctx context.Context, c *cluster.Cluster, bundle string, saved *appsv1.DaemonSet) error {
	if adopt.HasSwitch(saved) {
		return nil
	}
	var live *appsv1.DaemonSet
	err := updateDaemonSet(ctx, c, saved, func(ds *appsv1.DaemonSet) bool {
		live = ds
		if !adopt.IsNarrowed(bundle, ds) {
			return false
		}
		ds.Spec.Template.Spec.Affinity = saved.Spec.Template.Spec.Affinity
		adopt.ReturnToHelm(ds, saved)
		return true
	})
	if err == nil && live.Spec.UpdateStrategy.Type != saved.Spec.UpdateStrategy.Type {
		if err = markCurrent(ctx, c, live); err == nil {
			err = updateDaemonSet(ctx, c, saved, func(ds *appsv1.DaemonSet) bool {
				ds.Spec.UpdateStrategy = saved.Spec.UpdateStrategy
				return true
			})
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("restoring DaemonSet %s: %w", adopt.Name(saved), err)
	}
	return nil
}

// markCurrent labels a DaemonSet's pods with the hash of its present template.
func markCurrent(ctx context.Context, c *cluster.Cluster, ds *appsv1.DaemonSet) error {
	apps := c.Client.AppsV1()
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		now, err := apps.DaemonSets(ds.Namespace).Get(ctx, ds.Name, metav1.GetOptions{})
		return err == nil && now.Status.ObservedGeneration >= now.Generation, err
	})
	if err != nil {
		return fmt.Errorf("waiting for its controller: %w", err)
	}
	query := PodsOf(ds)
	history, err := apps.ControllerRevisions(ds.Namespace).List(ctx, metav1.ListOptions{LabelSelector: query.LabelSelector})
	if err != nil {
		return err
	}
	var newest appsv1.ControllerRevision
	for _, revision := range history.Items {
		if metav1.IsControlledBy(&revision, ds) && revision.Revision > newest.Revision {
			newest = revision
		}
	}
	hash := newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	var stale []string
	if _, err := c.EachPod(ctx, query, func(pod *corev1.Pod) {
		if metav1.IsControlledBy(pod, ds) && hash != "" && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] != hash {
			stale = append(stale, pod.Name)
		}
	}); err != nil {
		return err
	}
	for _, name := range stale {
		if err := c.LabelPod(ctx, ds.Namespace, name, appsv1.DefaultDaemonSetUniqueLabelKey, hash); err != nil {
			return err
		}
	}
	return nil
}

// updateDaemonSet updates the live DaemonSet if change reports a change.
func updateDaemonSet(ctx context.Context, c *cluster.Cluster, saved *appsv1.DaemonSet, change func(*appsv1.DaemonSet) bool) error {
	sets := c.Client.AppsV1().DaemonSets(saved.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		ds, err := sets.Get(ctx, saved.Name, metav1.GetOptions{})
		if err == nil && change(ds) {
			_, err = sets.Update(ctx, ds, metav1.UpdateOptions{})
		}
		return err
	})
}

// AdoptionRights are what [Hold] and [Release] need in a predecessor's namespace.
func AdoptionRights(namespace string) []cluster.Right {
	return []cluster.Right{
		{Verbs: []string{"get", "create", "update", "delete"}, Resource: "daemonsets.apps", Namespace: namespace},
		{Verbs: []string{"list"}, Resource: "controllerrevisions.apps", Namespace: namespace},
		{Verbs: []string{"patch"}, Resource: "pods", Namespace: namespace},
	}
}
