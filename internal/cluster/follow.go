package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// feed connects one kind of object to a [View].
//
// An informer would not do: its first list may be stale, is decoded whole before it can be slimmed, and fails
// only in a log. Nor would client-go's RetryWatcher: it reconnects in silence, and a wait must know when it is blind.
type feed[T metav1.Object] struct {
	// what names the objects in errors.
	what      string
	list      func(context.Context) (items []T, resourceVersion string, err error)
	watch     func(context.Context, metav1.ListOptions) (watch.Interface, error)
	slim      func(T) T
	put, drop func(T)
	// report is told how the feed stands.
	report func(feedState)

	known map[types.UID]T
	state feedState
}

// feedState is how a feed stands. Its zero value is a watch that works.
type feedState struct {
	// blind says that the feed is waiting for the server, and may be missing changes.
	blind bool
	// err is the last error since a watch was accepted, and refusals counts those that were refusals.
	err      error
	refusals int
}

// refused reports whether the watch was refused twice in a row. A single refusal is normal: it makes a client renew its token, and a
// server behind a load balancer gives one while it starts.
func (h feedState) refused() bool { return h.refusals > 1 && isRefusal(h.err) }

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// follow delivers a consistent list before it returns, unless listing ends first, and then every change until ctx ends.
func follow[T metav1.Object](ctx, listing context.Context, f feed[T]) error {
	version, err := f.relist(listing)
	if err != nil {
		return err
	}
	go func() {
		defer f.report(feedState{})
		for {
			pause := time.Second
			if from := version; from != "" {
				version, err = f.stream(ctx, from)
				f.note(ctx, err)
				// The API server ends a watch that falls behind in a burst of changes, which is when a run waits for them.
				if err == nil && version != from {
					pause = 0
				}
			}
			if Sleep(ctx, pause) != nil {
				return
			}
			f.state.blind = true
			f.report(f.state)
			if version == "" {
				version, err = f.relist(ctx)
				f.state.blind = err != nil
				f.note(ctx, err)
			}
		}
	}()
	return nil
}

// note reports how a request ended. A version that has expired is no fault.
func (f *feed[T]) note(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
		f.state.err = fmt.Errorf("watching %s: %w", f.what, err)
		if isRefusal(err) {
			f.state.refusals++
		}
	}
	f.report(f.state)
}

func (f *feed[T]) relist(ctx context.Context) (string, error) {
	items, version, err := f.list(ctx)
	if err != nil {
		return "", err
	}
	gone := f.known
	f.known = make(map[types.UID]T, len(items))
	for _, item := range items {
		f.known[item.GetUID()] = item
		delete(gone, item.GetUID())
		f.put(item)
	}
	for _, item := range gone {
		f.drop(item)
	}
	return version, nil
}

// stream returns the version to go on from, or "" if only a new list will do.
func (f *feed[T]) stream(ctx context.Context, version string) (string, error) {
	w, err := f.watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
	if err != nil {
		return "", err
	}
	defer w.Stop()
	f.state = feedState{}
	f.report(f.state)
	for event := range w.ResultChan() {
		item, ok := event.Object.(T)
		if !ok {
			return "", apierrors.FromObject(event.Object)
		}
		version = item.GetResourceVersion()
		item = f.slim(item)
		switch event.Type {
		case watch.Added, watch.Modified:
			f.known[item.GetUID()] = item
			f.put(item)
		case watch.Deleted:
			delete(f.known, item.GetUID())
			f.drop(item)
		case watch.Bookmark, watch.Error:
		}
	}
	return version, nil
}
