// Package once shares work between the goroutines of a build.
package once

import "sync"

// Map holds the results of work that is done at most once for each key. Its zero value is ready for use.
type Map[T any] struct {
	mu      sync.Mutex
	results map[string]func() (T, error)
}

// Do returns the result for key. The first caller's work makes it, and later callers wait for that.
func (m *Map[T]) Do(key string, work func() (T, error)) (T, error) {
	m.mu.Lock()
	if m.results == nil {
		m.results = map[string]func() (T, error){}
	}
	result, ok := m.results[key]
	if !ok {
		result = sync.OnceValues(work)
		m.results[key] = result
	}
	m.mu.Unlock()
	return result()
}
