package clusterstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const (
	// attempts is how often a request is sent without the store gaining a byte.
	attempts = 6
	// margin is the free space that an upload always leaves.
	margin = 256 << 20
	// evictionShare is the share of a disk below which a kubelet by default starts to evict pods.
	evictionShare  = 0.10
	maxReportBytes = 16 << 20
)

// client speaks to the store through sessions.
type client struct {
	http *http.Client
	// node names the store in messages.
	node     string
	progress func(bundle.Event)
	// reporting keeps the calls of progress apart.
	reporting sync.Mutex
	// sending is called before each attempt's first blob.
	sending func() error
	// pause is the wait after the first failure. It doubles.
	pause time.Duration
	first head
}

// head is an image that is sent before the other pieces. The zero value is none.
type head struct {
	index digest.Digest
	// arrived is called when nodes can pull the image. Another attempt calls it again.
	arrived func()
}

// refusal is the store's own answer, which another attempt would not change.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func (c *client) do(ctx context.Context, method, path string, body io.Reader, size int64) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://store"+path, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = size
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxReportBytes))
	if err == nil && resp.StatusCode != http.StatusOK {
		err = &refusal{resp.StatusCode, fmt.Sprintf("the store on node %s says: %s", c.node, text.Line(strings.TrimSpace(string(answer))))}
	}
	return answer, err
}

func (c *client) sync(ctx context.Context, request protocol.StoreRequest) (report protocol.StoreReport, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = c.do(ctx, http.MethodPost, protocol.StoreSyncPath, bytes.NewReader(body), int64(len(body)))
	}
	if err == nil {
		err = json.Unmarshal(body, &report)
	}
	return report, err
}

// fill makes the store hold what keep leads to and the pieces, and nothing else.
func (c *client) fill(ctx context.Context, pieces []*blobstore.Piece, keep []string) (protocol.StoreReport, error) {
	u := &upload{client: c, pieces: pieces, keep: keep, left: -1}
	fresh := wait.Backoff{Duration: c.pause, Factor: 2, Steps: attempts - 1}
	backoff := fresh
	for {
		before := u.left
		report, err := u.attempt(ctx)
		if err == nil || ctx.Err() != nil || isFinal(err) {
			return report, err
		}
		if u.left < before {
			backoff = fresh
		}
		if backoff.Steps == 0 {
			return report, fmt.Errorf("sending to the store on node %s: %w; what has arrived is kept, so run again", c.node, err)
		}
		c.report(bundle.Event{Kind: bundle.EventWaiting, Name: "the store", Reason: err.Error()})
		if err := cluster.Sleep(ctx, backoff.Step()); err != nil {
			return report, err
		}
	}
}

func isFinal(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status != http.StatusConflict // the store dropped a blob that went wrong, and takes it anew
	}
	_, unreadable := errors.AsType[blobstore.SourceError](err)
	return unreadable
}

func (c *client) report(e bundle.Event) {
	if c.progress != nil {
		c.reporting.Lock()
		defer c.reporting.Unlock()
		c.progress(e)
	}
}

// upload is one bundle on its way.
type upload struct {
	*client
	pieces []*blobstore.Piece
	keep   []string
	// left is the bytes that the store lacked when it was last asked, or -1.
	left int64
}

func (u *upload) attempt(ctx context.Context) (protocol.StoreReport, error) {
	request := protocol.StoreRequest{Keep: u.keep}
	for _, p := range u.pieces {
		request.Want = append(request.Want, protocol.StoreBlob{Digest: p.Digest.String(), Size: p.Size})
	}
	report, err := u.sync(ctx, request)
	if err != nil || len(report.Missing) == 0 {
		return report, err
	}
	var missing []*blobstore.Piece
	planned, first := bundle.Event{Kind: bundle.EventPlanned}, u.left < 0
	u.left = 0
	for _, p := range u.pieces {
		offset, lacks := report.Missing[p.Digest.String()]
		if !lacks {
			continue
		}
		if offset < 0 || offset > p.Size {
			report.Missing[p.Digest.String()], offset = 0, 0
		}
		missing = append(missing, p)
		u.left += p.Size - offset
		if !p.IsManifest() {
			planned.Blobs++
			planned.Size += p.Size
		}
	}
	if err := checkSpace(report, u.left, u.node); err != nil {
		return report, err
	}
	if err := u.sending(); err != nil {
		return report, err
	}
	if first {
		u.report(planned)
	}
	if i := slices.IndexFunc(u.pieces, func(p *blobstore.Piece) bool { return p.Digest == u.first.index }); i >= 0 {
		image := graph.Flatten(u.pieces[i])
		inImage := func(p *blobstore.Piece) bool { return slices.Contains(image, p) }
		if err := u.sendInOrder(ctx, only(missing, inImage), report.Missing); err != nil {
			return report, err
		}
		u.first.arrived()
		missing = slices.DeleteFunc(missing, inImage)
	}
	if err := u.sendInOrder(ctx, missing, report.Missing); err != nil {
		return report, err
	}
	return u.sync(ctx, protocol.StoreRequest{Keep: u.keep})
}

// sendInOrder sends the blobs side by side, and then the manifests one by one, so that a manifest follows all that it names.
func (u *upload) sendInOrder(ctx context.Context, pieces []*blobstore.Piece, offsets map[string]int64) error {
	blobs := slices.DeleteFunc(slices.Clone(pieces), (*blobstore.Piece).IsManifest)
	if err := u.sendAll(ctx, blobs, offsets, maxSessions); err != nil {
		return err
	}
	return u.sendAll(ctx, only(pieces, (*blobstore.Piece).IsManifest), offsets, 1)
}

func only(pieces []*blobstore.Piece, keep func(*blobstore.Piece) bool) []*blobstore.Piece {
	return slices.DeleteFunc(slices.Clone(pieces), func(p *blobstore.Piece) bool { return !keep(p) })
}

// sendAll sends the pieces from their offsets, so many at a time. No piece starts after a failure.
// Those under way go on, since each has a session of its own.
func (u *upload) sendAll(ctx context.Context, pieces []*blobstore.Piece, offsets map[string]int64, atOnce int) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, p := range pieces {
		group.Go(func() error {
			if failed.Err() != nil {
				return context.Cause(failed)
			}
			if err := u.send(ctx, p, offsets[p.Digest.String()]); err != nil {
				return fmt.Errorf("%s: %w", p, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// checkSpace refuses an upload that would fill the disk, or make the kubelet evict pods.
// If the disk is past the default eviction threshold already, its kubelet has another, which we cannot know.
func checkSpace(report protocol.StoreReport, need int64, node string) error {
	reserve := int64(float64(report.Capacity) * evictionShare)
	if report.Free < reserve {
		reserve = 0
	}
	reserve = max(reserve, margin)
	if report.Free-need >= reserve {
		return nil
	}
	const mb = 1_000_000
	return &refusal{message: fmt.Sprintf("the store on node %s needs %d MB more in %s, where %d MB are free and %d MB must stay free: "+
		"make room, or choose another node with --store-node",
		node, (need+mb-1)/mb, protocol.StoreDir, report.Free/mb, reserve/mb)}
}

func (u *upload) send(ctx context.Context, p *blobstore.Piece, offset int64) error {
	if p.Err != nil {
		return blobstore.AsSourceError(p.Err)
	}
	event := bundle.Event{Kind: bundle.EventMoving, Name: p.Name, Digest: p.Digest, Size: p.Size, Offset: offset}
	var body io.Reader
	source := new(blobstore.LentBody)
	if offset < p.Size {
		content, err := p.Open(ctx, offset)
		if err != nil {
			return fmt.Errorf("%w; the store lacks it too", err)
		}
		defer content.Close()
		body, source.Content = source, content
		source.Progress = func(sent int64) {
			event.Offset = offset + sent
			if !p.IsManifest() {
				u.report(event)
			}
		}
	}
	_, err := u.do(ctx, http.MethodPut, fmt.Sprintf("%s%s/%d/%d", protocol.StoreUploadPath, p.Digest, offset, p.Size), body, p.Size-offset)
	if _, readErr := source.Finish(); readErr != nil {
		return readErr
	}
	if err == nil && !p.IsManifest() {
		event.Kind, event.Offset = bundle.EventDone, p.Size
		u.report(event)
	}
	return err
}
