package strictyaml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A file's first mistakes are reported, and the search for more ends at maxMistakes.
const (
	maxReported = 10
	maxMistakes = 1000
)

// Path locates a part of a file, as in images[0].files[2].mode.
type Path string

// Key returns the path of a key of the mapping at p.
func (p Path) Key(name string) Path {
	if p == "" || name == "" {
		return p + Path(name)
	}
	return p + "." + Path(name)
}

// Index returns the path of an entry of the list at p.
func (p Path) Index(i int) Path { return p + Path("["+strconv.Itoa(i)+"]") }

// place is a line of a file, or of one that it includes.
type place struct {
	file string
	line int
}

type mistake struct {
	place
	path Path
	err  error
}

// Mistakes collects what is wrong with a file, and knows the line of each key.
type Mistakes struct {
	// file is the one that is being read.
	file   string
	places map[Path]place
	list   []mistake
}

// mark notes the line of a key.
func (m *Mistakes) mark(path Path, line int) { m.places[path] = place{m.file, line} }

// None reports whether no mistake was found.
func (m *Mistakes) None() bool { return len(m.list) == 0 }

// Has reports whether the file has the key, even with nothing after it.
func (m *Mistakes) Has(path Path) bool { return m.places[path].line != 0 }

// Full reports whether so many were found that the search should end.
func (m *Mistakes) Full() bool { return len(m.list) >= maxMistakes }

func (m *Mistakes) add(line int, path Path, err error) {
	m.list = append(m.list, mistake{place{m.file, line}, path, err})
}

// At reports err at path, or at the nearest enclosing key that the file has. A nil err is no mistake.
func (m *Mistakes) At(path Path, err error) {
	if err == nil {
		return
	}
	known := path
	for known != "" && m.places[known].line == 0 {
		known = known[:max(strings.LastIndexAny(string(known), ".["), 0)]
	}
	m.list = append(m.list, mistake{m.places[known], path, err})
}

// Err returns the first mistakes, each on a line as "name:line: key: cause", or nil if there are none.
func (m *Mistakes) Err() error {
	slices.SortStableFunc(m.list, func(a, b mistake) int { return cmp.Or(cmp.Compare(a.file, b.file), a.line-b.line) })
	var errs []error
	for _, one := range m.list[:min(len(m.list), maxReported)] {
		if one.path != "" {
			one.err = fmt.Errorf("%s: %w", one.path, one.err)
		}
		errs = append(errs, fmt.Errorf("%s:%d: %w", one.file, one.line, one.err))
	}
	if more := len(m.list) - maxReported; more > 0 {
		errs = append(errs, fmt.Errorf("%s: and %d more", m.file, more))
	}
	return errors.Join(errs...)
}
