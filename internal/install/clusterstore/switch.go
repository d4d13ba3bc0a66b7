package clusterstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// switchTo makes the store run the wanted DaemonSets. The server and the forwarders work only with
// each other's key, so writing a DaemonSet restarts nothing, and one request then ends all outdated pods.
// A run that is killed before it leaves the old pods at work, and one that is killed after it the new.
func (s *Store) switchTo(ctx context.Context, wanted map[string]*appsv1.DaemonSet) error {
	rewritten, err := s.applyDaemonSets(ctx, wanted)
	if err != nil {
		return err
	}
	var templates []string
	for _, set := range wanted {
		templates = append(templates, set.Labels[templateLabel])
	}
	outdated := fmt.Sprintf("%s,%s notin (%s)", residents, templateLabel, strings.Join(templates, ","))
	var found, insecure bool
	_, err = s.cluster.EachPod(ctx, cluster.PodQuery{Namespace: record.Namespace, LabelSelector: outdated}, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil {
			found, insecure = true, insecure || pod.Labels[keyLabel] == ""
		}
	})
	if err != nil || !found && !rewritten {
		return err
	}
	if insecure {
		s.note("upgrading the registry inside the cluster, so that it answers only its forwarders, over TLS")
	}
	if err := s.awaitController(ctx); err != nil {
		return err
	}
	pods := s.cluster.Client.CoreV1().Pods(record.Namespace)
	if err := pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: outdated}); err != nil {
		return fmt.Errorf("restarting the store's pods: %w", err)
	}
	return nil
}

// awaitController waits until a pod that is deleted would come back as its DaemonSet now describes it.
func (s *Store) awaitController(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, s.timeout(), true, func(ctx context.Context) (bool, error) {
		sets, err := s.cluster.DaemonSets(ctx, record.Namespace, partLabel)
		unseen := func(set appsv1.DaemonSet) bool { return set.Status.ObservedGeneration < set.Generation }
		return err == nil && !slices.ContainsFunc(sets, unseen), err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("the cluster has not processed the store's DaemonSets after %s, so their pods were left as they are: "+
			"check kube-controller-manager, and run again", s.timeout())
	}
	return err
}
