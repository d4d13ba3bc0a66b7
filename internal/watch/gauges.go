package watch

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// longestSilence is how long the watcher may take between two looks before it counts as hung.
const longestSilence = 5 * time.Minute

// gauges is what the watcher shows of itself over HTTP. No metric has a node as a label, so they do not grow with the cluster.
type gauges struct {
	registry    *prometheus.Registry
	nodes       *prometheus.GaugeVec
	tainted     prometheus.Gauge
	ready       prometheus.Gauge
	runs, turns *prometheus.CounterVec
	taints      prometheus.Counter
	serving     *prometheus.HistogramVec
	// counted holds the bundles that nodes has series for.
	counted map[string]bool

	mu       sync.Mutex
	lastLook time.Time
	current  bool
}

func newGauges() *gauges {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("accel_watch_", registry))
	return &gauges{
		registry: registry, counted: map[string]bool{}, lastLook: time.Now(),
		nodes: with.NewGaugeVec(prometheus.GaugeOpts{Name: "nodes", Help: "Number of nodes, by bundle and state."},
			[]string{"bundle", "state"}),
		tainted: with.NewGauge(prometheus.GaugeOpts{Name: "tainted_nodes", Help: "Number of nodes that have the startup taint."}),
		ready:   with.NewGauge(prometheus.GaugeOpts{Name: "ready", Help: "1 while the watcher has a current view of the cluster."}),
		runs: with.NewCounterVec(prometheus.CounterOpts{Name: "runs_total", Help: "Number of runs, by result."},
			[]string{"bundle", "outcome"}),
		turns: with.NewCounterVec(prometheus.CounterOpts{Name: "node_results_total", Help: "Number of finished runs on a node, " +
			"by the reason of the Event."},
			[]string{"bundle", "reason"}),
		taints: with.NewCounter(prometheus.CounterOpts{Name: "taints_removed_total", Help: "Number of startup taints that were removed."}),
		serving: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "serve_seconds", Help: "Time from when a node needs to be set up until it is verified.",
			Buckets: prometheus.ExponentialBuckets(2, 2, 10),
		}, []string{"bundle"}),
	}
}

// Handler answers /healthz, /readyz and /metrics.
func (w *Watcher) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(w.gauges.registry, promhttp.HandlerOpts{}))
	// A restart does not bring the API server back, so an outage leaves the watcher healthy.
	mux.Handle("GET /healthz", w.gauges.probe(func(g *gauges) bool { return time.Since(g.lastLook) < longestSilence }))
	mux.Handle("GET /readyz", w.gauges.probe(func(g *gauges) bool { return g.current }))
	return mux
}

// probe leaves the cause to the log, since anyone who reaches the port may ask.
func (g *gauges) probe(passes func(*gauges) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		g.mu.Lock()
		ok := passes(g)
		g.mu.Unlock()
		if !ok {
			http.Error(w, "not ok: see the watcher's log", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// beat notes a look, and whether the view was current for it.
func (g *gauges) beat(current bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastLook, g.current = time.Now(), current
	if current {
		g.ready.Set(1)
	} else {
		g.ready.Set(0)
	}
}

// The values of the label state.
const (
	stateServed   = "served"
	stateNoDevice = "no_device"
	stateSkipped  = "skipped"
	stateWaiting  = "waiting"
	stateFailing  = "failing"
	stateHeld     = "held"
	stateDown     = "not_ready"
	stateOutside  = "out_of_scope"
)

func (g *gauges) count(r *roster) {
	type series struct{ bundle, state string }
	counts, tainted := map[series]int{}, 0
	for _, m := range r.members {
		if m.tainted {
			tainted++
		}
		for _, d := range m.duties {
			counts[series{d.bundle, d.state()}]++
		}
	}
	g.tainted.Set(float64(tainted))
	for bundle := range g.counted {
		if r.histories[bundle] == nil {
			delete(g.counted, bundle)
			g.nodes.DeletePartialMatch(prometheus.Labels{"bundle": bundle})
		}
	}
	for bundle := range r.histories {
		g.counted[bundle] = true
		for _, state := range []string{stateServed, stateNoDevice, stateSkipped, stateWaiting, stateFailing, stateHeld, stateDown, stateOutside} {
			g.nodes.WithLabelValues(bundle, state).Set(float64(counts[series{bundle, state}]))
		}
	}
}

func (d *duty) state() string {
	switch wanting := d.isWanting(); {
	case d.choice.Outside:
		return stateOutside
	case !health.IsReady(d.member.node):
		return stateDown
	case wanting && d.choice.Held != "":
		return stateHeld
	case wanting && d.suspect && d.tries > 0:
		return stateFailing
	case d.rec.State == record.Skipped:
		return stateSkipped
	case wanting:
		return stateWaiting
	case d.rec.State == record.NoDevice:
		return stateNoDevice
	}
	return stateServed
}
