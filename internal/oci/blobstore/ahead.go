package blobstore

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// aheadKey is the context key of a repository that was opened ahead.
type aheadKey struct{ registry, repository string }

// LogInAhead starts to connect and log in to a repository that is about to be written, so that this passes while the source is read.
// A sink that is opened there with the returned context takes the connection over, and must have the same options.
// A failure is not reported, because the sink meets it again. Call stop after the sink is closed.
func LogInAhead(ctx context.Context, loc Location, opts registry.Options) (_ context.Context, stop func()) {
	r, err := openRemote(loc, opts)
	if err != nil {
		return ctx, func() {}
	}
	r.access.Push = true
	request, cancel := context.WithCancel(registry.WithoutRetry(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		// The source's signature is not checked yet. Asking for a blob would make zot create the repository, to link the blob there.
		if resp, err := r.get(request, http.MethodHead, "manifests/"+cmp.Or(loc.Tag, "latest"), 0); err == nil {
			_ = resp.Body.Close()
		}
	})
	return context.WithValue(ctx, aheadKey{loc.Registry, loc.Repository}, r), func() {
		cancel()
		running.Wait()
		r.Close()
	}
}

// openForPush opens a repository for writing, with the client of [LogInAhead] if there is one.
func openForPush(ctx context.Context, loc Location, opts registry.Options) (*Remote, error) {
	if ahead, ok := ctx.Value(aheadKey{loc.Registry, loc.Repository}).(*Remote); ok {
		r := *ahead
		r.loc = loc
		return &r, nil
	}
	r, err := openRemote(loc, opts)
	if err == nil {
		r.access.Push = true
	}
	return r, err
}
