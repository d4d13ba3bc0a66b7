package clusterstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// stallTime is how long a session may move no byte. The store is silent while it reads its blobs back.
const stallTime = 5 * time.Minute

// maxSessions is how many sessions run at once. Each is a process on the store's node.
const maxSessions = 4

// streamer runs a session of the store until its input, its connection or ctx ends.
type streamer func(ctx context.Context, in io.Reader, out io.Writer) error

// execStreamer runs sessions in the server's pod. A port-forward would need a
// port that takes writes, and on the host's network any local user could reach it.
func (s *Store) execStreamer(pod string) streamer {
	url := s.cluster.Client.CoreV1().RESTClient().Post().Namespace(record.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: writeContainer, Command: command(protocol.Task{Action: protocol.WriteStore}), Stdin: true, Stdout: true,
		}, scheme.ParameterCodec).URL()
	return func(ctx context.Context, in io.Reader, out io.Writer) error {
		// As kubectl does: WebSockets pass more proxies, and servers before 1.30 have only SPDY.
		websocket, err := remotecommand.NewWebSocketExecutor(s.cluster.Config, http.MethodGet, url.String())
		if err != nil {
			return err
		}
		spdy, err := remotecommand.NewSPDYExecutor(s.cluster.Config, http.MethodPost, url)
		if err != nil {
			return err
		}
		executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
			return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
		})
		if err != nil {
			return err
		}
		// client-go logs every stream that ends early as an unhandled error. The caller reports those that matter.
		return executor.StreamWithContext(logr.NewContext(ctx, logr.Discard()), remotecommand.StreamOptions{Stdin: in, Stdout: out})
	}
}

// newTransport returns a transport whose every connection is a session. They end with ctx at the latest.
func newTransport(ctx context.Context, stream streamer) *http.Transport {
	return &http.Transport{
		DisableCompression:  true,
		MaxConnsPerHost:     maxSessions,
		MaxIdleConnsPerHost: maxSessions,
		WriteBufferSize:     256 << 10,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			ctx, cancel := context.WithCancel(ctx)
			conn := &session{Conn: near, cancel: cancel}
			go func() {
				if err := stream(ctx, far, far); err != nil {
					conn.cause.Store(&err)
				}
				_ = far.Close()
			}()
			return conn, nil
		},
	}
}

// session is the plugin's end of a stream.
type session struct {
	net.Conn
	cancel context.CancelFunc
	// cause is why the stream ended, which a pipe cannot pass on.
	cause atomic.Pointer[error]
}

func (c *session) Read(p []byte) (int, error)  { return c.move(c.Conn.Read, p) }
func (c *session) Write(p []byte) (int, error) { return c.move(c.Conn.Write, p) }

func (c *session) move(move func([]byte) (int, error), p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTime)) // fails only on a closed pipe, as the move then does
	n, err := move(p)
	if cause := c.cause.Load(); cause != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)) {
		err = fmt.Errorf("exec into the store's pod: %w", *cause)
	}
	return n, err
}

// Close ends the session's input, and gives it a moment to end by itself.
func (c *session) Close() error {
	time.AfterFunc(2*time.Second, c.cancel)
	return c.Conn.Close()
}
