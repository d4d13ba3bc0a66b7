package blobstore

import "sync/atomic"

// once is [sync.OnceValues] for a request. Its callers wait on a channel, because the clock
// of testing/synctest stands still while a goroutine waits for a mutex.
func once[T any](f func() (T, error)) func() (T, error) {
	var started atomic.Bool
	var value T
	var err error
	done := make(chan struct{})
	return func() (T, error) {
		if started.CompareAndSwap(false, true) {
			value, err = f()
			close(done)
		}
		<-done
		return value, err
	}
}
