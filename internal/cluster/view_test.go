package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// quiet is a watch that works, and has nothing to tell.
func quiet(r *http.Request) (*http.Response, error) {
	resp, err := answer(http.StatusOK, nil)
	events, writer := io.Pipe()
	context.AfterFunc(r.Context(), func() { writer.Close() })
	resp.Body = events
	return resp, err
}

func refusing(code int, message string) wire {
	return func(*http.Request) (*http.Response, error) { return refuse(code, message) }
}

// breaking is a watch that is accepted, and then ends with an error.
func breaking(code int, message string) wire {
	return func(*http.Request) (*http.Response, error) {
		status, _ := json.Marshal(failure(code, message))
		return answer(http.StatusOK, metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Raw: status}})
	}
}

// once meets the first request with a fault, and the others with then.
func once(fault, then wire) wire {
	return func(r *http.Request) (*http.Response, error) {
		now := fault
		fault = then
		return now(r)
	}
}

func oneNode(*http.Request) (*http.Response, error) {
	return answer(http.StatusOK, corev1.NodeList{
		TypeMeta: typeMeta("v1", "NodeList"), ListMeta: metav1.ListMeta{ResourceVersion: "1"},
		Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n"}}},
	})
}

func TestHowAWaitEnds(t *testing.T) {
	const timeout = 30500 * time.Millisecond
	for name, c := range map[string]struct {
		list, watch wire
		// holdsAfter is when the condition comes true of what was last seen; by default it never does.
		holdsAfter time.Duration
		want       string
		early      bool
	}{
		"a refused watch":      {list: oneNode, watch: refusing(403, "may not watch"), want: "watching the nodes: may not watch", early: true},
		"a login that ran out": {list: once(oneNode, refusing(401, "expired")), watch: refusing(401, "expired"), want: "expired", early: true},
		"a token that is renewed": {
			list: oneNode, watch: once(refusing(401, "expired"), quiet), holdsAfter: 9 * time.Second, want: "<nil>", early: true,
		},
		"a failing watch":        {list: oneNode, watch: refusing(502, "bad proxy"), want: "bad proxy"},
		"lists in place of it":   {list: oneNode, watch: refusing(502, "bad proxy"), holdsAfter: 9 * time.Second, want: "<nil>", early: true},
		"an error in the stream": {list: oneNode, watch: breaking(500, "etcd is away"), want: "etcd is away"},
		"an expired version":     {list: oneNode, watch: breaking(410, "too old"), want: "deadline exceeded"},
		"an error that is past":  {list: oneNode, watch: once(refusing(502, "bad proxy"), quiet), want: "deadline exceeded"},
		"a view that is stale": {
			list: once(oneNode, refusing(500, "etcd is away")), watch: breaking(410, "too old"), holdsAfter: 9 * time.Second, want: "etcd is away",
		},
		"a server that is away": {
			list: once(oneNode, down), watch: breaking(410, "too old"), holdsAfter: 9 * time.Second, want: "did not answer",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				view, err := connect(t, func(r *http.Request) (*http.Response, error) {
					if r.URL.Query().Has("watch") {
						return c.watch(r)
					}
					return c.list(r)
				}).Watch(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				start := time.Now()
				err = view.Await(ctx, "n", func(NodeState) (bool, error) { return c.holdsAfter > 0 && time.Since(start) > c.holdsAfter, nil })
				if took := time.Since(start); !strings.Contains(fmt.Sprint(err), c.want) || c.early != (took < timeout) {
					t.Errorf("got %v after %s, want %q", err, took, c.want)
				}
				if errors.Is(err, context.DeadlineExceeded) != (c.want == "deadline exceeded") {
					t.Errorf("a caller would lay %q to the wrong cause", err)
				}
			})
		})
	}
}

func TestAWatchThatWasCutInABurstResumesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var watches atomic.Int32
		view, err := connect(t, func(r *http.Request) (*http.Response, error) {
			if !r.URL.Query().Has("watch") {
				return oneNode(r)
			}
			// Each watch ends after one event. From the fourth on, that event has nothing new.
			node, _ := json.Marshal(corev1.Node{
				TypeMeta: typeMeta("v1", "Node"), ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: fmt.Sprint(1 + min(watches.Add(1), 3))},
			})
			return answer(http.StatusOK, metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: node}})
		}).Watch(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if version := view.State("n").Node.ResourceVersion; version != "4" || watches.Load() != 4 {
			t.Errorf("with no time passed, the node has version %s after %d watches, want 4 and 4", version, watches.Load())
		}
	})
}

func TestAWaitNoticesSoonThatASecondHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		view, err := connect(t, once(oneNode, quiet)).Watch(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		due := time.Now().Add(1310 * time.Millisecond)
		time.AfterFunc(310*time.Millisecond, func() { view.update("n", func() {}) })
		err = view.Await(t.Context(), "n", func(NodeState) (bool, error) { return time.Now().After(due), nil })
		if late := time.Since(due); err != nil || late > shortestTick {
			t.Errorf("the wait ended %s late, with %v", late, err)
		}
	})
}

func TestAPodIsNotKeptAsUnscheduledOnceItHasANode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := corev1.Pod{TypeMeta: typeMeta("v1", "Pod"), ObjectMeta: metav1.ObjectMeta{UID: "u", ResourceVersion: "1"}}
		list := corev1.PodList{TypeMeta: typeMeta("v1", "PodList"), ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Pod{pod}}
		pod.Spec.NodeName, pod.ResourceVersion = "n", "2"
		scheduled, _ := json.Marshal(pod)
		podWatch := once(func(*http.Request) (*http.Response, error) {
			return answer(http.StatusOK, metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: scheduled}})
		}, quiet)
		view, err := connect(t, func(r *http.Request) (*http.Response, error) {
			switch pods, watch := strings.HasSuffix(r.URL.Path, "/pods"), r.URL.Query().Has("watch"); {
			case pods && watch:
				return podWatch(r)
			case pods:
				return answer(http.StatusOK, list)
			case watch:
				return quiet(r)
			}
			return oneNode(r)
		}).Watch(t.Context())
		if err == nil {
			err = view.WatchPods(t.Context(), PodQuery{})
		}
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if placed, waiting := len(view.State("n").Pods), len(view.State("").Pods); placed != 1 || waiting != 0 {
			t.Errorf("the view has %d pods on the node and %d on none, want 1 and 0", placed, waiting)
		}
	})
}
