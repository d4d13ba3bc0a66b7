package clusterstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// kept lists the revisions that pull from the store.
func kept(histories map[string]record.History) []*record.Revision {
	var revisions []*record.Revision
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		for _, rev := range histories[name] {
			if rev.Settings.Source.Embedded {
				revisions = append(revisions, rev)
			}
		}
	}
	return revisions
}

// send makes the store hold the bundle, which may be nil, and the kept revisions, and nothing else.
func (s *Store) send(ctx context.Context, server string, b *bundle.Bundle, histories map[string]record.History) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	bundles := map[string][]string{}
	for _, rev := range kept(histories) {
		bundles[rev.Content.Digest] = roots(rev.Content.Digest, &rev.Content.Lock)
	}
	if b != nil {
		bundles[b.Digest.String()] = roots(b.Digest.String(), &b.Lock)
	}
	c := &client{
		http: &http.Client{Transport: newTransport(ctx, s.execStreamer(server))}, node: s.state.Node, progress: s.opts.Progress, pause: time.Second,
		sending: func() error {
			s.state.Filled = true
			return s.save(ctx)
		},
	}
	defer c.http.CloseIdleConnections()
	report, err := c.fill(ctx, b, slices.Concat(slices.Collect(maps.Values(bundles))...))
	if err != nil {
		return err
	}
	s.state.Holds, s.state.Size = nil, report.Used
	for _, root := range slices.Sorted(maps.Keys(bundles)) {
		if !slices.ContainsFunc(bundles[root], func(index string) bool { return !slices.Contains(report.Whole, index) }) {
			s.state.Holds = append(s.state.Holds, root)
		}
	}
	return s.save(ctx)
}

// Open opens a bundle in the store, which is read through the API server for as long as ctx lasts.
func (s *Store) Open(ctx context.Context, root string) (*bundle.Bundle, error) {
	server, err := s.serverPodName(ctx)
	if err != nil {
		return nil, err
	}
	b, err := bundle.Open(ctx, bundle.Location{Registry: s.loopback(), Repository: "store", Digest: digest.Digest(root)}, bundle.OpenOptions{
		Registry: bundle.RegistryOptions{PlainHTTP: true, Transport: newTransport(ctx, s.execStreamer(server))},
	})
	if err != nil {
		return nil, fmt.Errorf("reading from the store on node %s: %w", s.state.Node, err)
	}
	return b, nil
}

// errNotRunning is a store whose node is ready, and whose pod is not.
var errNotRunning = errors.New("its pod is not running")

func (s *Store) serverPodName(ctx context.Context) (string, error) {
	nodes, err := s.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=" + s.state.Node})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("reading the store's node: %w", err)
	}
	if len(nodes.Items) == 0 || !record.IsReady(&nodes.Items[0]) {
		return "", s.lost()
	}
	var server string
	_, err = s.cluster.EachPod(ctx, cluster.PodQuery{Namespace: record.Namespace, LabelSelector: partLabel + "=" + partServer}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName == s.state.Node && record.IsUp(pod) {
			server = pod.Name
		}
	})
	if err == nil && server == "" {
		err = fmt.Errorf("the store on node %s is down: %w; 'kubectl accel install' restarts it, or says why it cannot", s.state.Node, errNotRunning)
	}
	return server, err
}

func (s *Store) lost() error {
	cause := "its node " + s.state.Node + " is gone or not ready"
	if s.state.Node == "" {
		cause = "the cluster has no record of it"
	}
	return fmt.Errorf("%w: %s. Running plugins go on, but nodes cannot pull; 'kubectl accel install BUNDLE' fills a new store on another node", ErrLost, cause)
}

// Lacking names the installed bundles that pull from the store, and that it did not hold when it was last asked.
func (s *Store) Lacking(histories map[string]record.History) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil && latest.Settings.Source.Embedded && !s.Holds(latest.Content.Digest) {
			names = append(names, name)
		}
	}
	return names
}
