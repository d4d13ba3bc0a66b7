package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const maxRequestSize = 16 << 20

var errMismatch = errors.New("the received data does not match its digest")

// Writer returns the requests of [protocol.WriteStore], and reads of every blob. It must never be put on a network.
func (s Store) Writer() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", s.reader(func(string) bool { return true }))
	mux.HandleFunc("POST "+protocol.StoreSyncPath, func(w http.ResponseWriter, r *http.Request) {
		var request protocol.StoreRequest
		if err := json.NewDecoder(io.LimitReader(r.Body, maxRequestSize)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		report, err := s.sync(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(report)
	})
	mux.HandleFunc("PUT "+protocol.StoreUploadPath+"{digest}/{offset}/{size}", func(w http.ResponseWriter, r *http.Request) {
		offset, offsetErr := strconv.ParseInt(r.PathValue("offset"), 10, 64)
		size, sizeErr := strconv.ParseInt(r.PathValue("size"), 10, 64)
		name, nameErr := s.file(r.PathValue("digest"))
		if err := errors.Join(offsetErr, sizeErr, nameErr); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch err := receive(name, r.Body, offset, size); {
		case errors.Is(err, errMismatch):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux
}

// receive writes a blob from offset on, and gives it its name once it is whole
// and matches its digest. It takes no lock: should a session whose connection broke still be
// writing, it puts the same bytes in the same places.
func receive(name string, content io.Reader, offset, size int64) error {
	f, err := os.OpenFile(name+partialSuffix, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.CopyN(sum, f, offset); errors.Is(err, io.EOF) {
		return errMismatch
	} else if err != nil {
		return err
	}
	if _, err := io.CopyN(io.MultiWriter(f, sum), content, size-offset); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != filepath.Base(name) {
		return errors.Join(errMismatch, os.Remove(f.Name()))
	}
	// The server that reads it runs as another user, whatever the umask here.
	if err := errors.Join(f.Truncate(size), f.Chmod(0o644), f.Sync()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}

// sync drops what is not needed, and reports on what is.
func (s Store) sync(request protocol.StoreRequest) (protocol.StoreReport, error) {
	report := protocol.StoreReport{Missing: map[string]int64{}}
	needed := map[string]bool{} // by file name; true if all that it leads to is there
	for _, blob := range request.Want {
		name, err := s.file(blob.Digest)
		if err != nil {
			return report, err
		}
		if !intact(name) && !s.seed(name, blob.Size) {
			if err := os.RemoveAll(name); err != nil {
				return report, err
			}
			report.Missing[blob.Digest] = 0
			if info, err := os.Stat(name + partialSuffix); err == nil && info.Size() <= blob.Size {
				report.Missing[blob.Digest] = info.Size()
			}
		}
	}
	for _, digest := range request.Keep {
		if s.mark(needed, digest, true) {
			report.Whole = append(report.Whole, digest)
		}
	}
	for _, blob := range request.Want {
		s.mark(needed, blob.Digest, false)
	}
	var err error
	if report.Used, err = s.sweep(needed); err != nil {
		return report, err
	}
	var disk syscall.Statfs_t
	err = syscall.Statfs(s.Dir, &disk)
	block := uint64(disk.Bsize)
	report.Free, report.Capacity = int64(disk.Bavail*block), int64(disk.Blocks*block)
	return report, err
}

func intact(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == filepath.Base(name)
}

// seed takes a blob from SeedDir, if that is what it holds.
func (s Store) seed(name string, size int64) bool {
	parts, _ := filepath.Glob(filepath.Join(s.SeedDir, "[0-9]*"))
	var readers []io.Reader
	var total int64
	for _, part := range parts {
		f, err := os.Open(part)
		if err != nil {
			return false
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil {
			readers, total = append(readers, f), total+info.Size()
		}
	}
	return s.SeedDir != "" && total == size && receive(name, io.MultiReader(readers...), 0, size) == nil
}

// mark notes a blob and all that it leads to, and reports whether all of that is there.
func (s Store) mark(needed map[string]bool, digest string, isManifest bool) bool {
	name, err := s.file(digest)
	if err != nil {
		return false
	}
	if whole, seen := needed[name]; seen {
		return whole
	}
	needed[name] = false
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	whole := true
	if isManifest {
		m, err := readManifest(f)
		whole = err == nil
		if m.Config != nil {
			m.Layers = append(m.Layers, *m.Config)
		}
		for i, child := range append(m.Manifests, m.Layers...) {
			whole = s.mark(needed, child.Digest, i < len(m.Manifests)) && whole
		}
	}
	needed[name] = whole
	return whole
}

// sweep removes the blobs that are not needed, and returns the size of the rest.
func (s Store) sweep(needed map[string]bool) (used int64, err error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		name, err := s.file("sha256:" + strings.TrimSuffix(entry.Name(), partialSuffix))
		if err != nil {
			continue // not ours, such as lost+found
		}
		if _, keep := needed[name]; !keep {
			if err := os.Remove(filepath.Join(s.Dir, entry.Name())); err != nil {
				return 0, fmt.Errorf("deleting a blob: %w", err)
			}
		} else if info, err := entry.Info(); err == nil {
			used += info.Size()
		}
	}
	return used, nil
}

// Restrict closes the folder to everyone but its owner, and this process's group, which may read it.
func (s Store) Restrict() error {
	if err := errors.Join(os.Chown(s.Dir, -1, os.Getegid()), os.Chmod(s.Dir, 0o750)); err != nil {
		return fmt.Errorf("making the store's folder private to root: %w; make root its owner, or choose another node with --store-node",
			err)
	}
	return nil
}

// Remove removes the blobs, and the folder unless it holds something else or is a mount point.
func (s Store) Remove() error {
	if _, err := s.sweep(nil); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	_ = syscall.Rmdir(s.Dir)
	return nil
}
