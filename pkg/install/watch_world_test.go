package install_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/watch"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

const startupTaint = "example.com/not-ready"

// watcher is 'install --watch', as a process with its own link to the cluster.
type watcher struct {
	*memcluster.Conn
	*watch.Watcher
	w *world
	// stop is SIGTERM, and waits for the end.
	stop func()

	mu  sync.Mutex
	log bytes.Buffer
}

// watch starts a watcher, which the test must stop.
func (w *world) watch(run install.RunOptions) *watcher {
	w.t.Helper()
	run.Timeout = 5 * timeout
	v := &watcher{Conn: w.Connect(), w: w}
	var err error
	v.Watcher, err = watch.New(v.Config(), watch.Options{Run: run, StartupTaint: startupTaint, Log: slog.New(slog.NewTextHandler(v, nil))})
	check(w.t, err)
	ctx, cancel := context.WithCancel(w.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- v.Run(ctx) }()
	v.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			w.t.Errorf("the watcher ended with: %v", err)
		}
		if w.t.Failed() {
			w.t.Logf("the watcher's log:\n%s", &v.log)
		}
	})
	time.Sleep(time.Second)
	return v
}

func (v *watcher) Write(line []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.log.Write(line)
}

// wantIdle wants a while to pass with no request at all.
func (v *watcher) wantIdle() {
	v.w.t.Helper()
	v.w.settle()
	before := len(v.Requests())
	time.Sleep(15 * time.Minute)
	if sent := v.Requests()[before:]; len(sent) > 0 {
		v.w.t.Errorf("the idle watcher sent %v", sent)
	}
}

func (v *watcher) wantAnswer(path string, code int, texts ...string) {
	v.w.t.Helper()
	answer := httptest.NewRecorder()
	v.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	if answer.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(answer.Body.String(), text) }) {
		v.w.t.Errorf("%s answers %d, want %d with %q\n%s", path, answer.Code, code, texts, answer.Body)
	}
}

// newcomer is a machine with cards that registers with the start-up taint.
func newcomer(name string) memcluster.Machine {
	m := carded(name)
	m.Taints = []corev1.Taint{{Key: startupTaint, Effect: corev1.TaintEffectNoSchedule}}
	return m
}

func (w *world) taints(node string) (keys []string) {
	for _, taint := range w.Get("Node", "", node).(*corev1.Node).Spec.Taints {
		keys = append(keys, taint.Key)
	}
	return keys
}

func (w *world) wantTainted(want bool, nodes ...string) {
	w.t.Helper()
	for _, node := range nodes {
		if got := slices.Contains(w.taints(node), startupTaint); got != want {
			w.t.Errorf("%s has the start-up taint: %t, want %t", node, got, want)
		}
	}
}

// told returns the messages of a node's Events with a reason.
func (w *world) told(node, reason string) (messages []string) {
	for _, event := range memcluster.All[*corev1.Event](w.Cluster) {
		if event.InvolvedObject.Kind == "Node" && event.InvolvedObject.Name == node && event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

func (w *world) wantTold(node, reason, text string) {
	w.t.Helper()
	if told := w.told(node, reason); len(told) != 1 || !strings.Contains(told[0], text) {
		w.t.Errorf("the %s Events of %s are %q, want one with %q", reason, node, told, text)
	}
}

// reimage wipes a machine's host, and boots it.
func (w *world) reimage(node string) {
	w.Change(node, func(m *memcluster.Machine) { m.Boot, m.Steps = m.Boot+"+", map[string]bool{} })
}

func (w *world) wantPrepared(want bool, node string) {
	w.t.Helper()
	if got := w.Machine(node).Steps[example+"/licence"]; got != want {
		w.t.Errorf("the host of %s is prepared: %t, want %t", node, got, want)
	}
}

// givenCheck installs the example with one more check.
func (w *world) givenCheck(rule string) {
	files := exampleFiles(w.t, example, "1.0")
	from := w.shelf.publish(w.t, example, "1.0", func(file string) []byte {
		return bytes.Replace(files(file), []byte("checks:\n"), []byte("checks:\n  - "+rule+"\n"), 1)
	})
	w.run(func(ctx context.Context, c *install.Client) (*install.Result, error) {
		return c.Install(ctx, from, w.complete(install.Options{}))
	}).succeeds()
}

func (w *world) lookouts() int {
	return len(slices.DeleteFunc(memcluster.All[*corev1.Pod](w.Cluster), func(pod *corev1.Pod) bool {
		return pod.Labels["kubectl-accel.dev/task"] != "lookout"
	}))
}
