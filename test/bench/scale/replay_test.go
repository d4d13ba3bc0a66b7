package scale

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// replay asks the fleet for the same pods, Jobs, DaemonSets and node patches, as fast as it
// will take them, and returns how long it takes until the devices are allocatable.
func (f *fleet) replay(w *work) time.Duration {
	t, core := f.T(), f.Client.CoreV1()
	f.makeHomes(w)
	patches := map[string]int{}
	for _, r := range w.requests {
		if r.Writes() && r.Resource == "nodes" {
			patches[r.Name]++
		}
	}
	surveys := slices.DeleteFunc(slices.Clone(w.pods), func(pod *corev1.Pod) bool { return !isSurvey(pod) })

	start := time.Now()
	f.runPods(surveys)
	each(t, w.daemonSets, func(ctx context.Context, set appsv1.DaemonSet) error {
		_, err := f.Client.AppsV1().DaemonSets(set.Namespace).Create(ctx,
			&appsv1.DaemonSet{ObjectMeta: fresh(set.ObjectMeta), Spec: set.Spec}, metav1.CreateOptions{})
		return err
	})
	f.runJobs(w.jobs)
	f.runPods(slices.DeleteFunc(slices.Clone(w.pods), isSurvey))
	each(t, slices.Sorted(maps.Keys(patches)), func(ctx context.Context, name string) error {
		meta := metav1.ObjectMeta{Labels: w.nodes[name].Labels, Annotations: maps.Clone(w.nodes[name].Annotations)}
		for i := range patches[name] {
			// A patch that changes nothing would cost less than the plugin's did.
			metav1.SetMetaDataAnnotation(&meta, "patch", w.bundle+strconv.Itoa(i))
			patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: meta})
			if err == nil {
				_, err = core.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	f.await("the devices", func() bool {
		have, want := f.serving(w.bundle)
		return have == want
	})
	f.awaitDaemonSets()
	f.deleteFinished(w)
	return time.Since(start)
}

// replaySurvey returns how long it takes to run and remove the pods of a run that only surveyed.
func (f *fleet) replaySurvey(w *work) time.Duration {
	f.await("the earlier pods to go", func() bool {
		return !slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool {
			_, err := f.informers.Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
			return err == nil
		})
	})
	// KWOK may still be deleting the earlier pods, and does that by name.
	renamed := new(work)
	for _, pod := range w.pods {
		pod = pod.DeepCopy()
		pod.Name += "-alone"
		renamed.pods = append(renamed.pods, pod)
	}
	start := time.Now()
	f.runPods(renamed.pods)
	f.deleteFinished(renamed)
	return time.Since(start)
}

// await looks more often than [lab.Lab.WaitFor], whose pauses would add a tenth to the baseline of a small cluster.
func (f *fleet) await(what string, done func() bool) {
	pause := min(time.Duration(len(f.hardware))*100*time.Microsecond, 200*time.Millisecond)
	err := wait.PollUntilContextTimeout(f.T().Context(), pause, patience, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		f.T().Fatalf("waiting for %s: %v", what, err)
	}
}

func isSurvey(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		task, _ := taskOf(c)
		return task.Action == protocol.Survey
	})
}

func fresh(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels}
}

// makeHomes makes the namespaces and service accounts that the work's pods need.
func (f *fleet) makeHomes(w *work) {
	t, core := f.T(), f.Client.CoreV1()
	accounts := map[types.NamespacedName]bool{{Namespace: w.pods[0].Namespace, Name: w.pods[0].Spec.ServiceAccountName}: true}
	for _, set := range w.daemonSets {
		accounts[types.NamespacedName{Namespace: set.Namespace, Name: cmp.Or(set.Spec.Template.Spec.ServiceAccountName, "default")}] = true
	}
	for account := range accounts {
		_, namespaceErr := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: account.Namespace}},
			metav1.CreateOptions{})
		_, accountErr := core.ServiceAccounts(account.Namespace).Create(t.Context(),
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account.Name}}, metav1.CreateOptions{})
		for _, err := range []error{namespaceErr, accountErr} {
			if !apierrors.IsAlreadyExists(err) {
				check(t, err)
			}
		}
	}
}

func (f *fleet) runPods(pods []*corev1.Pod) {
	each(f.T(), pods, func(ctx context.Context, pod *corev1.Pod) error {
		_, err := f.Client.CoreV1().Pods(pod.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: fresh(pod.ObjectMeta), Spec: pod.Spec},
			metav1.CreateOptions{})
		return err
	})
	store := f.informers.Core().V1().Pods().Lister()
	f.await("the pods", func() bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			now, err := store.Pods(pod.Namespace).Get(pod.Name)
			return err != nil || now.Status.Phase != corev1.PodSucceeded
		})
	})
}

func (f *fleet) runJobs(jobs []*batchv1.Job) {
	each(f.T(), jobs, func(ctx context.Context, job *batchv1.Job) error {
		spec := job.Spec.DeepCopy()
		spec.Selector, spec.Template.Labels = nil, nil // The API server fills these in for each Job.
		_, err := f.Client.BatchV1().Jobs(job.Namespace).Create(ctx, &batchv1.Job{ObjectMeta: fresh(job.ObjectMeta), Spec: *spec},
			metav1.CreateOptions{})
		return err
	})
	store := f.informers.Batch().V1().Jobs().Lister()
	f.await("the Jobs", func() bool {
		return !slices.ContainsFunc(jobs, func(job *batchv1.Job) bool {
			now, err := store.Jobs(job.Namespace).Get(job.Name)
			return err != nil || now.Status.Succeeded == 0
		})
	})
}

func (f *fleet) awaitDaemonSets() {
	f.await("the DaemonSets' pods", func() bool {
		return !slices.ContainsFunc(f.informers.Core().V1().Pods().Informer().GetStore().List(), func(pod any) bool {
			return pod.(*corev1.Pod).Status.Phase == corev1.PodPending
		})
	})
}

// deleteFinished removes the pods and Jobs that have done their work, as the plugin does.
func (f *fleet) deleteFinished(w *work) {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	each(f.T(), w.pods, func(ctx context.Context, pod *corev1.Pod) error {
		return f.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	})
	each(f.T(), w.jobs, func(ctx context.Context, job *batchv1.Job) error {
		if err := f.Client.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, options); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}
