package cluster

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestNodesThatWaitForPodsShareOneListOfEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists atomic.Int32
		c := connect(t, func(*http.Request) (*http.Response, error) {
			lists.Add(1)
			time.Sleep(5 * time.Second)
			return answer(http.StatusOK, corev1.EventList{
				TypeMeta: typeMeta("v1", "EventList"),
				Items:    []corev1.Event{{InvolvedObject: corev1.ObjectReference{Name: "job-7"}, Reason: "FailedCreate"}},
			})
		})
		for round := range int32(2) {
			var nodes sync.WaitGroup
			for i := range 100 {
				nodes.Go(func() {
					if got := c.Refusals(t.Context(), "jobs", fmt.Sprint("job-", i)); len(got) > 0 != (i == 7) {
						t.Errorf("job-%d has the refusals %v", i, got)
					}
				})
			}
			nodes.Wait()
			if lists.Load() != round+1 {
				t.Errorf("%d rounds took %d lists", round+1, lists.Load())
			}
		}
	})
}
