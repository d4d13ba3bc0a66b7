package cluster

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// feed connects one kind of object to a [View].
//
// It stands in for an informer, whose first list may be stale, is decoded whole
// before it can be slimmed, and fails only in a log.
type feed[T metav1.Object] struct {
	list      func(context.Context) (items []T, resourceVersion string, err error)
	watch     func(context.Context, metav1.ListOptions) (watch.Interface, error)
	slim      func(T) T
	put, drop func(T)

	known map[types.UID]T
}

// follow delivers a consistent list before it returns, and then every change until ctx ends.
func follow[T metav1.Object](ctx context.Context, f feed[T]) error {
	version, err := f.relist(ctx)
	if err != nil {
		return err
	}
	go func() {
		for {
			if version != "" {
				version = f.stream(ctx, version)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if version == "" {
				version, _ = f.relist(ctx) // tried again after the pause
			}
		}
	}()
	return nil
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
func (f *feed[T]) stream(ctx context.Context, version string) string {
	w, err := f.watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
	if err != nil {
		return ""
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		item, ok := event.Object.(T)
		if !ok {
			return ""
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
	return version
}
