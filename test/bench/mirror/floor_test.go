package mirror_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

const bareBufferSize = 256 << 10

// bare moves a bundle's blobs and does nothing else. It knows them beforehand, starts all at once, hashes
// nothing, writes no manifest and needs no process or token request.
type bare struct {
	*track
	lap
	client *http.Client
	scheme string
}

type (
	bareReader func(*bare, context.Context, *blobstore.Piece) (io.ReadCloser, error)
	bareWriter func(*bare, context.Context, *blobstore.Piece, func() (io.ReadCloser, error)) error
)

func bareCopy(name string, class class, read bareReader, write bareWriter) *contestant {
	return &contestant{name: name, class: class, isBare: true, run: func(ctx context.Context, t *track, l lap) (time.Duration, error) {
		transport := &http.Transport{MaxIdleConnsPerHost: len(t.blobs), DialContext: dialBulk}
		defer transport.CloseIdleConnections()
		b := &bare{track: t, lap: l, client: &http.Client{Transport: transport}, scheme: "http"}
		if t.over.certificate != nil {
			b.scheme, transport.TLSClientConfig = "https", &tls.Config{RootCAs: x509.NewCertPool()}
			transport.TLSClientConfig.RootCAs.AddCert(t.over.certificate.Leaf)
		}
		var group errgroup.Group
		for _, p := range t.blobs {
			group.Go(func() error {
				// The source is opened while the destination gets ready.
				open := sync.OnceValues(func() (io.ReadCloser, error) { return read(b, ctx, p) })
				go func() { _, _ = open() }() // write takes the result
				return write(b, ctx, p, open)
			})
		}
		return 0, group.Wait()
	}}
}

// withHash adds to a reader the one thing that any tool must do to catch a damaged source by itself.
func withHash(read bareReader) bareReader {
	return func(b *bare, ctx context.Context, p *blobstore.Piece) (io.ReadCloser, error) {
		content, err := read(b, ctx, p)
		return struct {
			io.Reader
			io.Closer
		}{io.TeeReader(content, sha256.New()), content}, err
	}
}

func (b *bare) do(ctx context.Context, method, address string, body io.Reader, size int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = size
	req.Header.Set("Authorization", "Bearer pull,push")
	resp, err := b.client.Do(req)
	if err == nil && resp.StatusCode/100 != 2 {
		return nil, errors.Join(fmt.Errorf("%s %s: %s", method, address, resp.Status), resp.Body.Close())
	}
	return resp, err
}

func (b *bare) blobsOf(host string) string {
	return b.scheme + "://" + host + "/v2/" + repository + "/blobs/"
}

func (b *bare) get(ctx context.Context, p *blobstore.Piece) (io.ReadCloser, error) {
	resp, err := b.do(ctx, http.MethodGet, b.blobsOf(b.from)+p.Digest.String(), nil, 0) // The writer closes it.
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (b *bare) readFile(_ context.Context, p *blobstore.Piece) (io.ReadCloser, error) {
	return os.Open(filepath.Join(b.folder, "blobs", "sha256", p.Digest.Encoded()))
}

func (b *bare) put(ctx context.Context, p *blobstore.Piece, open func() (io.ReadCloser, error)) error {
	session, err := b.do(ctx, http.MethodPost, b.blobsOf(b.to)+"uploads/", nil, 0)
	if err != nil {
		return err
	}
	_ = session.Body.Close()
	content, err := open()
	if err != nil {
		return err
	}
	resp, err := b.do(ctx, http.MethodPut, session.Header.Get("Location")+"&digest="+p.Digest.String(), content, p.Size)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (b *bare) writeFile(_ context.Context, p *blobstore.Piece, open func() (io.ReadCloser, error)) error {
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.Create(filepath.Join(b.home, p.Digest.Encoded()))
	if err != nil {
		return err
	}
	_, err = copyBulk(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}

func copyBulk(w io.Writer, r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, bareBufferSize))
}

// bulkConn sends a body in larger writes than net/http's, as kubectl accel does.
type bulkConn struct{ net.Conn }

func (c bulkConn) ReadFrom(r io.Reader) (int64, error) { return copyBulk(c.Conn, r) }

func dialBulk(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return bulkConn{conn}, err
}

// hashTime returns how long one core needs for the SHA-256 of so many bytes that are in its cache.
func hashTime(size int64) time.Duration {
	hash, block := sha256.New(), make([]byte, bareBufferSize)
	start := time.Now()
	for range size / bareBufferSize {
		hash.Write(block)
	}
	return time.Since(start)
}
