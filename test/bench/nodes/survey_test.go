package nodes

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// surveyPods installs a bundle again, and returns its survey's pods in a form that needs nothing else of it.
func (r *rig) surveyPods(bundle string) (pods []*corev1.Pod) {
	made, err := r.Client.CoreV1().Pods(record.Namespace).Watch(r.b.Context(),
		metav1.ListOptions{LabelSelector: record.TaskLabel + "=" + nodetask.TaskSurvey})
	r.check(err)
	defer made.Stop()
	process := r.Background(r.install(bundle, plainHTTP))
	for event := range made.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Added {
			pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
			pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "survey-"}, Spec: pod.Spec})
		}
		if len(pods) == len(r.nodes) {
			break
		}
	}
	process.Wait().OK()
	return pods
}

// runBare makes the pods, and returns how long it takes until all have ended. Then it deletes them.
func (r *rig) runBare(pods []*corev1.Pod) time.Duration {
	client, ctx := r.Client.CoreV1().Pods(metav1.NamespaceDefault), r.b.Context()
	began := time.Now()
	var group errgroup.Group
	for _, pod := range pods {
		group.Go(func() error {
			made, err := client.Create(ctx, pod.DeepCopy(), metav1.CreateOptions{})
			if err != nil {
				return err
			}
			return r.view.Await(ctx, pod.Spec.NodeName, func(state cluster.NodeState) (bool, error) {
				i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.UID == made.UID && health.HasEnded(p) })
				if i >= 0 && !health.Succeeded(state.Pods[i]) {
					return false, fmt.Errorf("the bare survey failed: %s", health.HowItEnded(state.Pods[i]))
				}
				return i >= 0, nil
			})
		})
	}
	r.check(group.Wait())
	elapsed := time.Since(began)
	r.check(client.DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
	return elapsed
}
