package catalog

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
)

const (
	bufferSize = 128 << 10
	// smallProgram is the size up to which a program is read in memory. Nearly all programs of a distribution are that small.
	smallProgram = 4 << 20
)

// The places of os-release. The first one wins.
const (
	etcRelease = "/etc/os-release"
	libRelease = "/usr/lib/os-release"
)

// hostPackagesDir holds the host packages in the image that carries them.
const hostPackagesDir = "/packages/"

func isDpkgList(p string) bool {
	return p == "/var/lib/dpkg/status" || path.Dir(p) == "/var/lib/dpkg/status.d" && path.Ext(p) != ".md5sums"
}

func isAPKList(p string) bool { return strings.TrimPrefix(p, "/usr") == "/lib/apk/db/installed" }

func isRPMFile(p string, names ...string) bool {
	dir, name := path.Split(p)
	return slices.Contains(names, name) && slices.Contains([]string{"/var/lib/rpm/", "/usr/lib/sysimage/rpm/", "/usr/share/rpm/"}, dir)
}

func isDatabase(p string) bool {
	return isDpkgList(p) || isAPKList(p) || isRPMFile(p, rpmSQLite, rpmBerkeley, rpmNDB)
}

// otherKind names the software that a file shows, if it is of a kind that this package does not read.
func otherKind(p string) Reason {
	switch dir, name := path.Split(p); {
	case name == "METADATA" && strings.HasSuffix(dir, ".dist-info/"), name == "PKG-INFO", path.Ext(name) == ".whl":
		return "Python packages"
	case name == "package.json" && strings.Contains(dir, "/node_modules/"):
		return "npm packages"
	case path.Ext(name) == ".jar", path.Ext(name) == ".war":
		return "Java archives"
	case path.Ext(name) == ".gemspec":
		return "Ruby gems"
	case name == "desc" && strings.HasPrefix(dir, "/var/lib/pacman/local/"):
		return "pacman packages"
	case isAPKList(dir + "installed"):
		return "" // apk keeps the packages' scripts in a tar file here.
	case slices.Contains([]string{".deb", ".rpm", ".apk", ".run", ".zip", ".tar", ".tgz"}, path.Ext(name)), strings.Contains(name, ".tar."):
		return "archives and package files that are not installed"
	}
	return ""
}

// fileReader reads the files of one layer. Large ones that need random access go to a scratch file, so that memory stays small.
type fileReader struct {
	limit   *expansion.Limit
	tempDir func() (string, error)
	dir     string
	buffer  []byte
	small   []byte
	// failure is set by the first error that is no fault of the layer.
	failure error
}

func (r *fileReader) close() {
	if r.dir != "" {
		os.RemoveAll(r.dir)
	}
}

// read reports whether the file is to be kept. One that is not may still give [File.Owned].
func (r *fileReader) read(ctx context.Context, p string, size int64, content io.Reader) (File, bool) {
	switch ext := path.Ext(p); {
	case size == 0:
		return File{}, false
	case p == etcRelease || p == libRelease:
		return readSystem(content), true
	case (isDpkgList(p) || isAPKList(p)) && size > maxList:
		return File{Unread: tooLarge}, true
	case isDpkgList(p):
		return readDpkg(content), true
	case isAPKList(p):
		return readAPK(content), true
	case isDpkgFileList(p):
		return File{Owned: readDpkgFileList(content)}, false
	case isRPMFile(p, rpmSQLite+"-wal", rpmSQLite+"-journal"), path.Dir(p) == "/var/lib/dpkg/updates" && path.Base(p) != "tmp.i":
		return File{Unread: pendingChanges}, true
	case isDatabase(p):
		return r.withCopy("database", size, content, func(f *os.File) (file File) {
			if r.failure = f.Truncate(size); r.failure == nil {
				file, r.failure = readRPMDatabase(ctx, rpmJob{f.Name(), path.Base(p)}, rpmTime)
			}
			return file
		}), true
	case strings.HasPrefix(p, hostPackagesDir) && (ext == ".deb" || ext == ".rpm"):
		return r.withCopy("package", size, content, func(f *os.File) File {
			return r.packageFile(ctx, io.NewSectionReader(f, 0, size), ext)
		}), true
	case otherKind(p) != "":
		return File{Unread: otherKind(p)}, true
	}
	return r.program(size, content)
}

// program reports whether the file is a program or a library.
func (r *fileReader) program(size int64, content io.Reader) (File, bool) {
	magic := make([]byte, len(elf.ELFMAG))
	if _, err := io.ReadFull(content, magic); err != nil || string(magic) != elf.ELFMAG {
		return File{}, false
	}
	content = io.MultiReader(bytes.NewReader(magic), content)
	describe := func(program io.ReaderAt, sum func() digest.Digest) File {
		if modules := goModules(io.NewSectionReader(program, 0, size)); modules != nil {
			return File{Digest: sum(), Modules: modules}
		}
		return File{Unread: notGo}
	}
	if size > smallProgram {
		sum := digest.SHA256.Digester()
		return r.withCopy("program", size, io.TeeReader(content, sum.Hash()), func(f *os.File) File { return describe(f, sum.Digest) }), true
	}
	r.small = slices.Grow(r.small[:0], int(size))[:size]
	if _, err := io.ReadFull(content, r.small); err != nil {
		return File{Unread: badLayer}, true
	}
	return describe(bytes.NewReader(r.small), func() digest.Digest { return digest.FromBytes(r.small) }), true
}

// packageFile reads a host package's own fields, and the Go programs that it installs.
func (r *fileReader) packageFile(ctx context.Context, content *io.SectionReader, ext string) (file File) {
	defer func() {
		if recover() != nil { // go-rpmutils trusts the offsets in a header.
			file = File{Unread: badPackage}
		}
	}()
	weight := 0
	visit := func(name string, size int64, content io.Reader) error {
		if err := errors.Join(r.limit.Take(size), r.failure, ctx.Err()); err != nil {
			return err
		}
		// The package itself accounts for its other programs.
		if program, ok := r.program(size, content); ok && program.Unread != notGo {
			program.Path = entryPath(name)
			if weight += program.weight(); weight > maxFound || len(name) > maxPath {
				return errors.New("its programs pass the limit")
			}
			file.Programs = append(file.Programs, program)
		}
		return nil
	}
	var own packageList
	if ext == ".deb" {
		if fields, err := pkgrepo.ReadDeb(content, visit); err == nil {
			own.add(debPackage(fields))
		}
	} else if header, err := pkgrepo.ReadRPM(content, visit); err == nil {
		own.add(rpmPackage(header))
	}
	if len(own.packages) == 0 {
		return File{Unread: badPackage}
	}
	file.Package = &own.packages[0]
	return file
}

// withCopy copies content to the start of a scratch file, and returns what read makes of that.
// The file is not cut to size, since writing over pages that are in memory is faster.
func (r *fileReader) withCopy(name string, size int64, content io.Reader, read func(*os.File) File) File {
	if size > maxFile {
		return File{Unread: tooLarge}
	}
	if r.dir == "" {
		if r.dir, r.failure = r.tempDir(); r.failure != nil {
			return File{}
		}
		r.buffer = make([]byte, bufferSize)
	}
	f, err := os.OpenFile(filepath.Join(r.dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		r.failure = err
		return File{}
	}
	defer f.Close()
	source := &watchedReader{Reader: content}
	copied, err := io.CopyBuffer(struct{ io.Writer }{f}, source, r.buffer)
	switch {
	case err != nil && source.err == nil:
		r.failure = err
		return File{}
	case err != nil || copied != size:
		return File{Unread: badLayer}
	}
	return read(f)
}

// watchedReader keeps its first error, to tell a failure of the source from one of what consumes it.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.err == nil && err != io.EOF { // A wrapped EOF is a broken connection.
		w.err = err
	}
	return n, err
}
