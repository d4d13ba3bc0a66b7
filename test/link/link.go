// Package link stands for the operator's network link: it passes the plugin's
// connections on to a lab's API server, counts what is sent, and can break.
package link

import (
	"io"
	"net"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

// Link is a TCP relay in front of the API server.
type Link struct {
	// Flag makes the plugin use the link.
	Flag string

	sent, cutAt atomic.Int64
	cut         chan struct{}
}

// Start opens a link for as long as the lab's test runs.
func Start(l *lab.Lab) *Link {
	t := l.T()
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("opening the link: %v", err)
		}
	}
	server, err := url.Parse(l.Config.Host)
	check(err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(err)
	t.Cleanup(func() { _ = listener.Close() })
	config, err := clientcmd.LoadFromFile(l.KubeconfigOf(lab.PluginUser))
	check(err)
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = "https://"+listener.Addr().String(), server.Hostname()
	}
	kubeconfig := filepath.Join(l.TempDir(), "kubeconfig")
	check(clientcmd.WriteToFile(*config, kubeconfig))

	k := &Link{Flag: "--kubeconfig=" + kubeconfig, cut: make(chan struct{}, 1)}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer near.Close()
				far, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Host)
				if err != nil {
					return
				}
				defer far.Close()
				go func() {
					_, _ = io.Copy(near, far)
					_ = near.Close()
				}()
				_, _ = io.Copy(io.MultiWriter(far, meter{k}), near)
			}()
		}
	}()
	return k
}

// Take returns the bytes sent to the cluster since it was last called, TLS and all.
func (k *Link) Take() int64 { return k.sent.Swap(0) }

// CutAt breaks the one connection that takes the count past n. The channel says when.
func (k *Link) CutAt(n int64) <-chan struct{} {
	k.cutAt.Store(n)
	return k.cut
}

type meter struct{ *Link }

func (m meter) Write(p []byte) (int, error) {
	sent := m.sent.Add(int64(len(p)))
	if at := m.cutAt.Load(); at > 0 && sent > at && m.cutAt.CompareAndSwap(at, 0) {
		m.cut <- struct{}{}
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}
