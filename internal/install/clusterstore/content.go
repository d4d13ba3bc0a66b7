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

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// kept lists the revisions that pull from the store.
func kept(histories map[string]record.History) []*record.Revision {
	var revisions []*record.Revision
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		for _, rev := range histories[name] {
			if rev.Settings.Source.InCluster {
				revisions = append(revisions, rev)
			}
		}
	}
	return revisions
}

// holdings lists bundles by digest, each with its [roots].
type holdings map[string][]string

// roots lists the indexes from which all of a bundle is reached.
func roots(digest string, lock *bundle.Lock) []string {
	digests := []string{digest}
	for _, image := range lock.Images {
		digests = append(digests, image.Digest.String())
	}
	return digests
}

// holdingsOf returns what the store is to hold: the kept revisions, and the bundle, which may be nil.
func holdingsOf(histories map[string]record.History, b *bundle.Bundle) holdings {
	wanted := holdings{}
	for _, rev := range kept(histories) {
		wanted[rev.Content.Digest] = roots(rev.Content.Digest, &rev.Content.Lock)
	}
	if b != nil {
		wanted[b.Digest.String()] = roots(b.Digest.String(), &b.Lock)
	}
	return wanted
}

// whole lists the bundles of which a store lacks nothing.
func (h holdings) whole(report protocol.StoreReport) (digests []string) {
	for _, root := range slices.Sorted(maps.Keys(h)) {
		if !slices.ContainsFunc(h[root], func(index string) bool { return !slices.Contains(report.Whole, index) }) {
			digests = append(digests, root)
		}
	}
	return digests
}

// keep lists the manifests from which all of the bundles and their attachments is reached.
func (s *Store) keep(wanted holdings) (digests []string) {
	for root, indexes := range wanted {
		digests = append(digests, indexes...)
		for _, a := range s.state.Attached[root] {
			digests = append(digests, a.Digest.String())
		}
	}
	return digests
}

// client returns a client of the store on a node. Its sessions end with ctx.
func (s *Store) client(ctx context.Context, stream streamer, node string) *client {
	return &client{
		http: &http.Client{Transport: newTransport(ctx, stream)}, node: node, progress: s.opts.Progress, pause: time.Second,
		sending: func() error {
			s.state.Filled = true
			return s.save(ctx)
		},
	}
}

// send gives the store the bundle, which may be nil, and makes it drop all but what is wanted.
func (s *Store) send(ctx context.Context, server streamer, b *bundle.Bundle, wanted holdings) error {
	return s.sendHeadFirst(ctx, server, b, wanted, head{})
}

func (s *Store) sendHeadFirst(ctx context.Context, server streamer, b *bundle.Bundle, wanted holdings, first head) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pieces []*blobstore.Piece
	if b != nil {
		tree, err := graph.Of(b).Walk(ctx)
		if err != nil {
			return fmt.Errorf("reading %s: %w", b.Location, err)
		}
		root := b.Digest.String()
		pieces, s.state.Attached[root] = contentOf(tree, s.state.Attached[root])
	}
	maps.DeleteFunc(s.state.Attached, func(root string, list []attachment) bool { return wanted[root] == nil || len(list) == 0 })
	c := s.client(ctx, server, s.state.Node)
	c.first = first
	defer c.http.CloseIdleConnections()
	report, err := c.fill(ctx, pieces, s.keep(wanted))
	if err != nil {
		return err
	}
	s.state.Holds, s.state.Size = wanted.whole(report), report.Used
	return s.save(ctx)
}

// Open opens a bundle in the store, which is read through the API server for as long as ctx lasts.
func (s *Store) Open(ctx context.Context, root string) (*bundle.Bundle, error) {
	server, err := s.serverPodName(ctx, takesSessions)
	if err != nil {
		return nil, err
	}
	b, err := s.open(ctx, s.execStreamer(server), root)
	if err != nil {
		return nil, fmt.Errorf("reading from the store on node %s: %w", s.state.Node, err)
	}
	return b, nil
}

func (s *Store) open(ctx context.Context, stream streamer, root string) (*bundle.Bundle, error) {
	b, err := bundle.Open(ctx, bundle.Location{Registry: s.loopback(), Repository: "store", Digest: digest.Digest(root)}, bundle.OpenOptions{
		Registry: bundle.RegistryOptions{PlainHTTP: true, Transport: newTransport(ctx, stream)},
	})
	if err != nil {
		return nil, err
	}
	g := graph.Of(b)
	g.Source = withAttachments{g.Source, s.state.Attached[root]}
	return b, nil
}

// takesSessions reports whether the plugin can read and write through a server's pod, which it can even if nodes cannot pull.
func takesSessions(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Name == writeContainer && status.State.Running != nil
	})
}

// errNotRunning is a store whose node is ready, and whose pod is not.
var errNotRunning = errors.New("its pod is not running")

func (s *Store) serverPodName(ctx context.Context, up func(*corev1.Pod) bool) (string, error) {
	nodes, err := s.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=" + s.state.Node})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("reading the store's node: %w", err)
	}
	if len(nodes.Items) == 0 || !health.IsReady(&nodes.Items[0]) {
		return "", s.lost()
	}
	var server string
	query := cluster.PodQuery{Namespace: record.Namespace, LabelSelector: partLabel + "=" + partServer}
	_, err = s.cluster.EachPod(ctx, query, func(pod *corev1.Pod) {
		if pod.Spec.NodeName == s.state.Node && up(pod) {
			server = pod.Name
		}
	})
	if err == nil && server == "" {
		err = fmt.Errorf("the store on node %s is down: %w; 'kubectl accel install' restarts it, or says why it cannot",
			s.state.Node, errNotRunning)
	}
	return server, err
}

func (s *Store) lost() error {
	cause := "its node " + s.state.Node + " is gone or not ready"
	if s.state.Node == "" {
		cause = "the cluster has no record of it"
	}
	return fmt.Errorf("%w: %s. Device plugins keep running, but nodes cannot pull images; "+
		"'kubectl accel install BUNDLE' fills a new store on another node", ErrLost, cause)
}

// Lacking names the installed bundles that pull from the store, and that it did not hold when it was last asked.
func (s *Store) Lacking(histories map[string]record.History) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil && latest.Settings.Source.InCluster && !s.Holds(latest.Content.Digest) {
			names = append(names, name)
		}
	}
	return names
}
