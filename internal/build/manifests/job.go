package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// mountPoint is where kustomize sees the recipe's folder.
// It is not /, because /.. is / again, which would hide a path that climbs out.
const mountPoint = "/recipe"

// job is a kustomization with all of its files, by their paths from the recipe's folder.
type job struct {
	Dir   string
	Files map[string][]byte
	// Memory is how many bytes its process may use.
	Memory uint64
}

// run returns the objects as YAML.
func (j job) run() (text []byte, err error) {
	// The library panics on a null in a list.
	defer func() {
		if recover() != nil {
			text, err = nil, errors.New("it cannot build this; look for an empty entry in a list")
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // the file system is the restriction
	resources, err := krusty.MakeKustomizer(options).Run(newJobFS(j.Files), path.Join(mountPoint, j.Dir))
	if err != nil {
		return nil, fmt.Errorf("%.2000s", strings.ReplaceAll(err.Error(), mountPoint+"/", ""))
	}
	text, err = resources.AsYaml()
	if len(text) > maxGathered {
		return nil, fmt.Errorf("its objects exceed the limit of %d MiB; look for a patch that repeats long text", maxGathered>>20)
	}
	return text, err
}

// jobFS shows kustomize a job's files. The library's own file system in memory
// refuses names with spaces, so it is embedded only for the methods that a build does not call.
type jobFS struct {
	filesys.FileSystem
	files   map[string][]byte
	folders map[string]bool
}

func newJobFS(files map[string][]byte) jobFS {
	j := jobFS{filesys.MakeFsInMemory(), map[string][]byte{}, map[string]bool{}}
	for name, text := range files {
		name = path.Join(mountPoint, name)
		j.files[name] = text
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			j.folders[dir] = true
		}
	}
	return j
}

func slashed(name string) string { return path.Clean(filepath.ToSlash(name)) }

func (j jobFS) IsDir(name string) bool { return j.folders[slashed(name)] }

func (j jobFS) Exists(name string) bool {
	_, ok := j.files[slashed(name)]
	return ok || j.IsDir(name)
}

func (j jobFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = filepath.Clean(name)
	switch {
	case !j.Exists(name):
		return "", "", &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
	case j.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
}

func (j jobFS) ReadFile(name string) ([]byte, error) {
	text, ok := j.files[slashed(name)]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return text, nil
}
