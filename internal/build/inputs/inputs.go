// Package inputs finds the files that a recipe names: under --inputs, beside
// the recipe, or by download.
package inputs

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// Limits on --inputs, and on each input.
const (
	maxFiles = 500_000
	maxInput = 64 << 30
)

// Finder finds inputs. Its methods may be called at the same time.
type Finder struct {
	// Inputs is searched at any depth. Its FS is nil if there is no such folder.
	Inputs Folder
	// Recipe is searched for exact paths, if Inputs has no match.
	Recipe Folder
	Cache  *cache.Cache
	Client *http.Client
	// Offline makes every download fail, even one that the cache holds.
	Offline bool
	// Progress and Warn must not be nil.
	Progress, Warn func(message string)

	walkOnce sync.Once
	names    []string // all under Inputs
	images   []string // the folders called [ImagesDir], which names leaves out
	unseen   []string // why parts of Inputs were not searched
	walkErr  error

	files     once.Map[*File]
	downloads once.Map[*File]
}

// Match is a file or folder that fits a pattern.
type Match struct {
	// Name is the end of its path, with as many parts as the pattern. A copy such as "a (1).zip" is named "a.zip".
	Name   string
	Folder Folder
	Path   string
}

func (m Match) String() string { return m.Folder.Display(m.Path) }

// Search returns all that fits pattern, in order of path. The pattern is
// matched against the end of each path, or against all of it if it starts with ./.
func (f *Finder) Search(pattern string) ([]Match, error) {
	clean := path.Clean(pattern)
	if !fs.ValidPath(clean) {
		return nil, fmt.Errorf("%s leaves its folder; give a name that is under --inputs or beside the recipe", pattern)
	}
	if _, err := path.Match(clean, ""); err != nil {
		return nil, fmt.Errorf("%s is not a pattern; write [[] for a literal [", pattern)
	}
	f.walkOnce.Do(f.walk)
	if f.walkErr != nil {
		return nil, f.walkErr
	}
	var matches []Match
	for _, name := range f.names {
		if end, ok := nameAs(clean, endOf(pattern, name)); ok {
			matches = append(matches, Match{end, f.Inputs, name})
		}
	}
	if len(matches) > 0 {
		return matches, nil
	}
	names, err := f.beside(clean)
	if _, statErr := fs.Lstat(f.Recipe.FS, clean); statErr == nil && !slices.Contains(names, clean) {
		names = append(names, clean) // Glob skips a link that leads outside, but the user should get an error for it.
	}
	for _, name := range names {
		known, ok := nameAs(clean, name)
		if name == clean {
			matches = append(matches, Match{name, f.Recipe, name})
		} else if ok {
			matches = append(matches, Match{known, f.Recipe, name})
		}
	}
	return matches, err
}

// endOf returns the part of a path under the inputs that pattern is matched against.
func endOf(pattern, name string) string {
	if strings.HasPrefix(pattern, "./") {
		return name
	}
	return lastParts(name, strings.Count(path.Clean(pattern), "/")+1)
}

// beside lists the folders beside the recipe in which pattern could match.
func (f *Finder) beside(pattern string) ([]string, error) {
	folder := &counted{FS: f.Recipe.FS}
	names, err := fs.Glob(folder, path.Join(path.Dir(pattern), "*"))
	if folder.listed > maxListed {
		return nil, fmt.Errorf("%s leads through more than the limit of %d folders in %s; look for symbolic links that form a loop",
			pattern, maxListed, f.Recipe.Name)
	}
	return names, err
}

// maxListed bounds the folders that one pattern leads through. With links that form a loop, each wildcard multiplies them.
const maxListed = 10_000

// counted is a file system that lists no folder after the first [maxListed].
type counted struct {
	fs.FS
	listed int
}

func (c *counted) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(c.FS, name)
	if err == nil {
		c.listed++
	}
	if c.listed > maxListed {
		return nil, fs.ErrInvalid
	}
	return entries, err
}

// Fits is [path.Match], except that as in a shell a wildcard does not match a leading dot.
// That keeps out the ._ files that macOS leaves in archives and on USB sticks.
func Fits(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok && (!strings.HasPrefix(path.Base(name), ".") || strings.HasPrefix(path.Base(pattern), "."))
}

func lastParts(name string, n int) string {
	start := len(name)
	for ; n > 0 && start >= 0; n-- {
		start = strings.LastIndexByte(name[:start], '/')
	}
	return name[start+1:]
}

func (f *Finder) walk() {
	if f.Inputs.FS == nil {
		return
	}
	f.walkErr = fs.WalkDir(f.Inputs.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == ".":
			return err
		case err != nil:
			f.unseen = append(f.unseen, err.Error())
			return nil
		case len(f.names) == maxFiles:
			return fmt.Errorf("%s has more than the limit of %d files; give --inputs a folder that holds just the inputs", f.Inputs.Name, maxFiles)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "__MACOSX" || entry.Name() == partialDir):
			return fs.SkipDir
		case entry.IsDir() && entry.Name() == ImagesDir:
			f.images = append(f.images, name)
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			if _, err := fs.Stat(f.Inputs.FS, name); err != nil {
				f.unseen = append(f.unseen, err.Error())
			}
		}
		f.names = append(f.names, name)
		return nil
	})
}

// ImageFolder returns the folder with this name in an [ImagesDir] at any depth. If there is none, it returns where one would go.
func (f *Finder) ImageFolder(name string) (m Match, exists bool) {
	f.walkOnce.Do(f.walk)
	for _, dir := range f.images {
		if _, err := fs.Stat(f.Inputs.FS, path.Join(dir, name)); err == nil {
			return Match{name, f.Inputs, path.Join(dir, name)}, true
		}
	}
	return Match{name, f.Inputs, path.Join(ImagesDir, name)}, false
}

// Find returns the inputs that fit pattern, in order of name. Copies of one
// file count once; different files of one name are an error.
func (f *Finder) Find(ctx context.Context, pattern string) ([]*File, error) {
	matches, err := f.Search(pattern)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return strings.Compare(a.Name, b.Name) })
	var files []*File
	for _, match := range matches {
		file, err := f.Read(ctx, match)
		if err != nil {
			return nil, err
		}
		last := len(files) - 1
		if last < 0 || files[last].Name != file.Name {
			files = append(files, file)
		} else if files[last].Digest != file.Digest {
			return nil, fmt.Errorf("both %s and %s are called %s, and they differ; remove one, or give --inputs a folder that has only one",
				files[last], file, file.Name)
		}
	}
	return files, nil
}

// Missing explains that nothing fits pattern.
func (f *Finder) Missing(pattern string) error {
	if f.Inputs.FS == nil {
		return &AbsentError{Message: pattern + " is not beside the recipe; give --inputs a folder that holds it"}
	}
	var notes []string
	names := make([]string, len(f.names))
	for i, name := range f.names {
		names[i] = path.Base(name)
	}
	if nearest, ok := suggest.Nearest(path.Base(pattern), names); ok {
		notes = append(notes, "the nearest is "+f.names[slices.Index(names, nearest)])
	}
	if len(f.unseen) > 0 {
		notes = append(notes, "not searched: "+f.unseen[0])
	}
	return &AbsentError{
		Message: fmt.Sprintf("%s is not under %s, nor beside the recipe; put it there", pattern, f.Inputs.Name), Note: strings.Join(notes, "; "),
	}
}
