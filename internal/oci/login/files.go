// Package login finds the logins that Docker, Podman, skopeo, oras and Helm have saved for a repository.
//
// It follows https://github.com/containers/image/blob/main/docs/containers-auth.json.5.md. No library does all of that
// for us. docker/cli and oras-go match keys by host alone, go-containerregistry reads only the first file that exists,
// and containers/image ignores Docker's credsStore. None of them reads the UTF-16 that PowerShell saves.
package login

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

const (
	maxFileSize = 4 << 20
	// legacyName is Docker's first login file, which has its entries at the top level.
	legacyName = ".dockercfg"
)

// Files are the login files of a run. Each is read once, and only when a login is looked for.
type Files struct {
	paths         []string
	read          func() []file
	helperTimeout time.Duration
}

// Open returns the file at path, or the config.json in that folder. If path is empty, it returns the files of all the tools.
// A credential helper that takes longer than helperTimeout counts as failed.
func Open(path string, helperTimeout time.Duration) (*Files, error) {
	f := &Files{paths: []string{path}, helperTimeout: helperTimeout}
	if path == "" {
		f.paths = defaultPaths(runtime.GOOS, os.Getenv)
	} else if info, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("reading the registry logins: %w", err)
	} else if info.IsDir() {
		f.paths[0] = filepath.Join(path, "config.json")
	}
	f.read = sync.OnceValue(func() (files []file) {
		for _, path := range f.paths {
			files = append(files, readFile(path))
		}
		return files
	})
	return f, nil
}

// defaultPaths returns where Docker, Podman and Helm keep their logins, in that order.
func defaultPaths(goos string, getenv func(string) string) []string {
	// under keeps an unset variable from turning into a path in the working folder.
	under := func(dir, name string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, name)
	}
	home := getenv("HOME")
	podmanLogin, helmHome := "", under(home, ".config")
	switch goos {
	case "windows":
		home, helmHome = getenv("USERPROFILE"), getenv("APPDATA")
	case "darwin":
		helmHome = under(home, "Library/Preferences")
	default:
		podmanLogin = cmp.Or(under(getenv("XDG_RUNTIME_DIR"), "containers"), "/run/containers/"+strconv.Itoa(os.Getuid()))
	}
	podman := []string{
		under(cmp.Or(podmanLogin, under(home, ".config/containers")), "auth.json"),
		under(cmp.Or(getenv("XDG_CONFIG_HOME"), under(home, ".config")), "containers/auth.json"),
		under(home, legacyName),
	}
	if only := getenv("REGISTRY_AUTH_FILE"); only != "" {
		podman = []string{only}
	}
	docker := under(cmp.Or(getenv("DOCKER_CONFIG"), under(home, ".docker")), "config.json")
	helmDir := cmp.Or(getenv("HELM_CONFIG_HOME"), under(cmp.Or(getenv("XDG_CONFIG_HOME"), helmHome), "helm"))
	helm := cmp.Or(getenv("HELM_REGISTRY_CONFIG"), under(helmDir, "registry/config.json"))

	var paths []string
	for _, path := range slices.Concat([]string{docker}, podman, []string{helm}) {
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// file is what a login file says. Its entries are decoded one by one, so that a damaged one stops no other.
type file struct {
	Auths       map[string]json.RawMessage `json:"auths"`
	CredsStore  string                     `json:"credsStore"`
	CredHelpers map[string]string          `json:"credHelpers"`

	path string
	// err is why the file, or its end, could not be read. One that is absent or empty has no logins and no error.
	err error
}

func readFile(path string) file {
	f := file{path: path}
	data, err := textfile.Read(path, maxFileSize)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(bytes.TrimSpace(data)) == 0:
		return f
	case err != nil:
		return file{err: err}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	err = decoder.Decode(&f)
	if err == nil && f.Auths == nil && filepath.Base(path) == legacyName {
		err = json.Unmarshal(data, &f.Auths)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(syntax.Offset, int64(len(data)))], []byte("\n")), err)
	}
	if err != nil {
		return file{err: fmt.Errorf("%s is damaged (%w): correct it, or log in again", path, err)}
	}
	if decoder.More() {
		f.err = fmt.Errorf("%s has text after its first JSON object, which Docker ignores too: put all logins under one \"auths\"", path)
	}
	return f
}
