// Package cluster is the plugin's access to the Kubernetes API: clients that
// ride out a restart of the API server, watches, the lease, and the few kinds
// of write that an install makes.
package cluster

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// OldestVersion is the oldest Kubernetes that we support: the first in which server-side apply is stable.
const OldestVersion = "1.22"

// Cluster is a connection to one cluster.
type Cluster struct {
	// Client is the typed client. It speaks protobuf.
	Client kubernetes.Interface
	// Config is what the clients were made from.
	Config *rest.Config

	writes   *semaphore.Weighted
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// kinds is what mapper reads.
	kinds  discovery.CachedDiscoveryInterface
	mapper meta.ResettableRESTMapper
	// tenure is set between Lock and Unlock.
	tenure *atomic.Pointer[tenure]
	// refusals holds what [Cluster.Refusals] has read, by namespace. refusalsTurn guards it.
	refusals     map[string]refusalList
	refusalsTurn *semaphore.Weighted
}

// New makes the clients. It sends no request.
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	// Write bounds the requests in flight, and the server's flow
	// control does the rest: client-go waits out a 429 as Retry-After says.
	config.QPS = -1
	held := new(atomic.Pointer[tenure])
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &patientTransport{next: fencedTransport{next, held}}
	})
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := kubernetes.NewForConfigAndClient(typed, httpClient)
	if err != nil {
		return nil, err
	}
	kinds := memory.NewMemCacheClient(client.Discovery())
	return &Cluster{
		Client:   client,
		Config:   config,
		writes:   semaphore.NewWeighted(maxWrites),
		dynamic:  dynamicClient,
		metadata: metadataClient,
		kinds:    kinds,
		mapper:   restmapper.NewDeferredDiscoveryRESTMapper(kinds),
		tenure:   held,

		refusals:     map[string]refusalList{},
		refusalsTurn: semaphore.NewWeighted(1),
	}, nil
}

// maxWrites is how many per-node writes are in flight, however many nodes are being worked on.
const maxWrites = 48

// Write sends a request of which there is one for each node, when its turn comes.
func (c *Cluster) Write(ctx context.Context, send func() error) error {
	if err := c.writes.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.writes.Release(1)
	return send()
}

// Version returns the API server's version, such as 1.34.1, or an error if it is too old.
func (c *Cluster) Version(ctx context.Context) (string, error) {
	info, err := c.Client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot reach the cluster at %s: %w; check --context and KUBECONFIG", c.Config.Host, err)
	}
	found, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return "", fmt.Errorf("reading the version of the cluster at %s: %w", c.Config.Host, err)
	}
	if found.LessThan(version.MustParseGeneric(OldestVersion)) {
		return "", fmt.Errorf("the cluster at %s runs Kubernetes %s, and kubectl accel needs %s or later: upgrade the cluster",
			c.Config.Host, info.GitVersion, OldestVersion)
	}
	return found.String(), nil
}
