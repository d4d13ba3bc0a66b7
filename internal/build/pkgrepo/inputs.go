package pkgrepo

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

// readInputs reads the first packages/<system> folder among the inputs. It returns nil if there is none.
func readInputs(folders []fs.FS, t target) (*catalog, error) {
	for _, fsys := range folders {
		if _, err := fs.Stat(fsys, t.folder()); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		known := &catalog{
			place:  t.folder(),
			advice: "add its file for " + t.arch() + " there, or remove the folder to use the recipe's repositories",
		}
		return known, fs.WalkDir(fsys, t.folder(), func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			kind := formatOf(entry)
			if kind == "" {
				return nil
			}
			c, err := readPackageFile(fsys, name, kind)
			if errors.As(err, new(limitError)) || errors.As(err, new(expansion.Error)) || errors.Is(err, unpack.ErrWindow) {
				return fmt.Errorf("%s: %w; remove it", name, err)
			}
			if err != nil {
				return fmt.Errorf("%s is not a whole %s package: %w; download it again", name, kind, err)
			}
			if c.runsOn(t) {
				known.add(c)
			}
			return nil
		})
	}
	return nil, nil
}

// checkLooseFiles refuses packages that were put straight into the inputs, where
// nothing tells their system. The repository's would be built in their place.
func checkLooseFiles(f *fetcher, names []string) error {
	for _, fsys := range f.Inputs {
		for _, dir := range []string{".", "packages"} {
			entries, _ := fs.ReadDir(fsys, dir) // The folder need not exist.
			for _, entry := range entries {
				named := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(entry.Name(), name) })
				if named && formatOf(entry) != "" {
					return fmt.Errorf("%s is in no system's folder; move it and the packages that it needs into packages/<system>, "+
						"or remove it to use the recipe's repositories", path.Join(dir, entry.Name()))
				}
			}
		}
	}
	return nil
}

// formatOf returns "" for what is no package file.
func formatOf(entry fs.DirEntry) format {
	kind := format(strings.ToLower(path.Ext(inputs.Original(entry.Name()))))
	// macOS puts a ._ file beside each one that it copies to a foreign disk.
	if entry.IsDir() || kind != formatDeb && kind != formatRPM || strings.HasPrefix(entry.Name(), ".") {
		return ""
	}
	return kind
}

func readPackageFile(fsys fs.FS, name string, kind format) (*candidate, error) {
	// Opening a named pipe would block.
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	at, ok := file.(io.ReaderAt)
	if !ok {
		return nil, errors.New("its file system has no random access")
	}
	c, err := parsePackage(io.NewSectionReader(at, 0, info.Size()), kind)
	if err != nil {
		return nil, err
	}
	c.location, c.size = name, info.Size()
	c.open = func() (io.ReadCloser, error) { return fsys.Open(name) }
	c.digest, err = digest.FromReader(io.NewSectionReader(at, 0, info.Size()))
	return c, err
}

// parsePackage reads a package's metadata and checks that its payload is whole.
func parsePackage(file *io.SectionReader, kind format) (c *candidate, err error) {
	// Both libraries index into a file's headers without checking bounds.
	defer func() {
		if recover() != nil {
			c, err = nil, errors.New("its header is damaged")
		}
	}()
	if kind == formatDeb {
		return parseDeb(file)
	}
	return parseRPM(file)
}
