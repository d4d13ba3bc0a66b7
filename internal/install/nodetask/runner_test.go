package nodetask

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// podlessJobs is a cluster that takes Jobs and makes no pod for them. The latest Job has these events.
type podlessJobs struct {
	http.RoundTripper
	events []corev1.Event
}

func (p podlessJobs) RoundTrip(req *http.Request) (*http.Response, error) {
	var body runtime.Object
	switch {
	case req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/jobs"):
		sent, _ := io.ReadAll(req.Body)
		job := new(batchv1.Job)
		if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(sent, nil, job); err != nil {
			return nil, err
		}
		for i := range p.events {
			p.events[i].InvolvedObject.Name = job.Name
		}
		body = &metav1.Status{Status: metav1.StatusSuccess}
	case strings.HasSuffix(req.URL.Path, "/events"):
		body = &corev1.EventList{Items: p.events}
	default:
		return p.RoundTripper.RoundTrip(req)
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	err := scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion).Encode(body, w)
	return w.Result(), err
}

func TestAJobWithNoPodNamesTheCause(t *testing.T) {
	const timeout = 3 * time.Minute
	for name, c := range map[string]struct {
		reason string
		// skew is how far the cluster's clock is behind ours.
		skew, takes time.Duration
		want, says  string
	}{
		"a refusal":                 {"FailedCreate", 0, 10 * time.Second, health.ReasonRefused, "denied by no-root"},
		"a refusal by a slow clock": {"FailedCreate", time.Hour, timeout, health.ReasonRefused, "denied by no-root"},
		"no controller":             {"Other", 0, timeout, health.ReasonTimeout, "kube-controller-manager"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, config := time.Now(), memcluster.New(t, memcluster.Machine{Name: "a"}).Connect().Config()
				event := corev1.Event{Reason: c.reason, Message: "denied by no-root", LastTimestamp: metav1.NewTime(start.Add(-c.skew))}
				config.Transport = podlessJobs{config.Transport, []corev1.Event{event}}
				client, err := cluster.New(config)
				if err != nil {
					t.Fatal(err)
				}
				view, err := client.Watch(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				r := &Runner{Cluster: client, View: view, Bundle: "x", Launcher: bareLauncher{}, Timeout: timeout, made: map[string]int{}}
				_, err = r.Job(t.Context(), view.State("a").Node, protocol.Task{Action: protocol.Apply})
				took := time.Since(start).Truncate(10 * time.Second)
				if err == nil || health.AsFailure(err).Reason != c.want || !strings.Contains(err.Error(), c.says) || took != c.takes {
					t.Errorf("got %v after %s, want %s after %s", err, took, c.want, c.takes)
				}
				if kept := len(r.kept) > 0; kept == (c.want == health.ReasonRefused) {
					t.Errorf("the Job is kept: %v", kept)
				}
			})
		})
	}
}
