package nodetask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func TestASweepGoesOnUnlessItIsRefused(t *testing.T) {
	for _, test := range []struct {
		first error
		tries int
	}{
		{errors.New("stream error: stream ID 101; INTERNAL_ERROR; received from peer"), 2},
		{apierrors.NewTimeoutError("too long", 0), 2},
		{apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "", errors.New("no")), 1},
	} {
		tries := 0
		err := sweep(t.Context(), func() error {
			tries++
			if tries == 1 {
				return test.first
			}
			return nil
		})
		if tries != test.tries || (err == nil) != (tries == 2) {
			t.Errorf("%v: got %v after %d tries, want %d tries", test.first, err, tries, test.tries)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open starts the runner of a new run.
func open(t *testing.T, conn *memcluster.Conn) *Runner {
	client, err := cluster.New(conn.Config())
	must(t, err)
	_, err = client.EnsureNamespace(t.Context(), metav1.ObjectMeta{Name: record.Namespace})
	must(t, err)
	view, err := client.Watch(t.Context())
	must(t, err)
	must(t, view.WatchPods(t.Context(), cluster.PodQuery{LabelSelector: record.Selector("x")}))
	r := &Runner{Cluster: client, View: view, Bundle: "x", Launcher: bareLauncher{}, Timeout: time.Hour}
	must(t, r.Open(t.Context()))
	return r
}

func TestAJobThatIsChangingItsHostIsNotSwept(t *testing.T) {
	for _, nodes := range []int{1, mostKept + 1} {
		synctest.Test(t, func(t *testing.T) {
			machines := make([]memcluster.Machine, nodes)
			for i := range machines {
				machines[i] = memcluster.Machine{Name: fmt.Sprint("n", i), Fate: func(*corev1.Pod) memcluster.Fate { return memcluster.Hangs }}
			}
			c := memcluster.New(t, machines...)
			wantJobs := func(after string, want int) {
				if got := len(memcluster.All[*batchv1.Job](c)); got != want {
					t.Errorf("after %s there are %d Jobs, want %d", after, got, want)
				}
			}
			interrupted := open(t, c.Connect())
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var jobs sync.WaitGroup
			for _, node := range interrupted.View.Nodes() {
				jobs.Go(func() { _, _ = interrupted.Job(ctx, node, protocol.Task{Action: protocol.Apply}) })
			}
			jobs.Wait()
			must(t, interrupted.Close(t.Context()))
			wantJobs("their own run", nodes)

			must(t, open(t, c.Connect()).Close(t.Context()))
			wantJobs("another run", nodes)

			uninstall := open(t, c.Connect())
			uninstall.Forget()
			must(t, uninstall.Close(t.Context()))
			wantJobs("an uninstall", 0)
		})
	}
}

func TestASecondSurveyWaitsForTheSweepOfTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := memcluster.New(t, memcluster.Machine{Name: "a"}).Connect()
		r := open(t, conn)
		conn.Intercept(func(req memcluster.Request) error {
			if req.Is("deletecollection", "pods") {
				time.Sleep(time.Minute)
			}
			return nil
		})
		for range 2 {
			_, err := r.Survey(t.Context(), r.View.State("a").Node, protocol.Task{Action: protocol.Survey})
			must(t, err)
			r.EndSurvey(t.Context())
			r.EndSurvey(t.Context())
		}
		must(t, r.Close(t.Context()))
		var verbs []string
		for _, req := range conn.Writes() {
			if req.Resource == "pods" {
				verbs = append(verbs, req.Verb)
			}
		}
		if want := []string{"create", "deletecollection", "create", "deletecollection"}; !slices.Equal(verbs, want) {
			t.Errorf("the pods got %v, want %v", verbs, want)
		}
	})
}
