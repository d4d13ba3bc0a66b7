package pkgrepo

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

// site serves a signed apt repository, a signed yum repository and their key.
type site struct {
	t        *testing.T
	dir      string
	cacheDir string
	key      *packaging.Key
	apt, yum recipe.PackageRepository
	opts     Options
	warnings []string
	// intercept, if set, sees each request first and reports whether it has answered.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) *packaging.Key {
	t.Helper()
	key, err := packaging.NewKey()
	must(t, err)
	return key
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir(), cacheDir: t.TempDir(), key: newKey(t)}
	downloads, err := cache.Open(s.cacheDir)
	must(t, err)
	must(t, errors.Join(s.key.WriteApt(s.path("apt"), "noble", debs()...), s.key.WriteYum(s.path("yum"), rpms()...)))
	s.write("key.asc", s.key.Public)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.intercept == nil || !s.intercept(w, r) {
			http.FileServer(http.Dir(s.dir)).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.apt = recipe.PackageRepository{System: "os", URL: server.URL + "/apt/", Suites: []string{"noble"}, Key: server.URL + "/key.asc"}
	s.yum = recipe.PackageRepository{System: "os", URL: server.URL + "/yum", Key: server.URL + "/key.asc"}
	s.opts = Options{
		Platforms: []string{"linux/amd64"}, Cache: downloads, Client: server.Client(),
		Warn: func(message string) { s.warnings = append(s.warnings, message) },
	}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) read(name string) []byte {
	data, err := os.ReadFile(s.path(name))
	must(s.t, err)
	return data
}

func (s *site) write(name string, data []byte) { must(s.t, os.WriteFile(s.path(name), data, 0o644)) }

func (s *site) remove(name string) { must(s.t, os.Remove(s.path(name))) }

func (s *site) edit(name, from, to string) {
	s.write(name, bytes.Replace(s.read(name), []byte(from), []byte(to), 1))
}

// publish signs a Release file for one index, with extra fields, in place of the suite's own.
func (s *site) publish(fields, name string, index []byte) {
	name = "main/binary-amd64/" + name
	s.write("apt/dists/noble/"+name, index)
	s.remove("apt/dists/noble/InRelease")
	release := fmt.Appendf(nil, "%sSHA256:\n %x %d %s\n", fields, sha256.Sum256(index), len(index), name)
	must(s.t, s.key.WriteSigned(s.path("apt/dists/noble/Release"), ".gpg", release))
}

func (s *site) index() []byte { return s.read("apt/dists/noble/main/binary-amd64/Packages") }

func (s *site) find(repositories ...recipe.PackageRepository) ([]Package, error) {
	step := toolStep("os")
	step.Repositories = repositories
	return findAll(s.t, step, nil, s.opts)
}

func TestRepositories(t *testing.T) {
	s := newSite(t)
	got, err := s.find(s.apt, s.apt)
	expect(t, got, err, debClosure)
	if want := s.apt.URL + "pool/main/libonig5_6.9-1_amd64.deb"; got[0].From != want {
		t.Errorf("the source is %s, want %s", got[0].From, want)
	}
	if len(s.warnings) != 1 || !strings.Contains(s.warnings[0], s.key.SHA256()) {
		t.Errorf("got the warnings %q, want one with the key's checksum", s.warnings)
	}

	s.warnings, s.yum.KeySHA256 = nil, strings.ToUpper(s.key.SHA256())
	got, err = s.find(s.yum)
	expect(t, got, err, rpmClosure)
	if len(s.warnings) != 0 {
		t.Errorf("a pinned key got the warnings %q", s.warnings)
	}
}

func TestARepositoryWithSHA512Sums(t *testing.T) {
	s := newSite(t)
	packed, err := gzip.NewReader(bytes.NewReader(s.read("yum/repodata/primary.xml.gz")))
	must(t, err)
	primary, err := io.ReadAll(packed)
	must(t, err)
	primary = bytes.ReplaceAll(primary, []byte(`"sha256"`), []byte(`"sha512"`))
	files, err := os.ReadDir(s.path("yum/Packages"))
	must(t, err)
	for _, file := range files {
		data := s.read("yum/Packages/" + file.Name())
		primary = bytes.ReplaceAll(primary, fmt.Appendf(nil, "%x", sha256.Sum256(data)), fmt.Appendf(nil, "%x", sha512.Sum512(data)))
	}
	s.write("yum/repodata/primary.xml", primary)
	must(t, s.key.WriteSigned(s.path("yum/repodata/repomd.xml"), ".asc", fmt.Appendf(nil, `<repomd><data type="primary">
<checksum type="sha512">%x</checksum><location href="repodata/primary.xml"/><size>%d</size></data></repomd>`,
		sha512.Sum512(primary), len(primary))))
	got, err := s.find(s.yum)
	expect(t, got, err, rpmClosure)

	must(t, os.RemoveAll(s.path("yum/Packages")))
	got, err = s.find(s.yum)
	expect(t, got, err, rpmClosure)
}

func TestDependenciesComeFromAnotherRepository(t *testing.T) {
	s, distribution := newSite(t), newKey(t)
	must(t, errors.Join(
		s.key.WriteApt(s.path("apt"), "noble", debs()[0]),
		distribution.WriteApt(s.path("os"), "noble", debs()[1:]...),
		distribution.WriteApt(s.path("os"), "noble-updates", pkg{Name: "libonig5", Version: "6.9-1ubuntu0.1"}),
	))
	s.opts.Inputs = []fs.FS{fstest.MapFS{"keys/os.asc": {Data: distribution.Public}}}
	got, err := s.find(s.apt, recipe.PackageRepository{System: "os", URL: s.apt.URL + "../os", Suites: []string{"noble", "noble-updates"},
		Key: "keys/os.asc"})
	expect(t, got, err, strings.Replace(debClosure, "6.9-1", "6.9-1ubuntu0.1", 1))
}

func TestPackageInTheWrongFolderIsNotPassedOver(t *testing.T) {
	s := newSite(t)
	s.opts.Inputs = []fs.FS{fstest.MapFS{"other.deb": {}}}
	got, err := s.find(s.apt)
	expect(t, got, err, debClosure)
	for _, name := range []string{"tool_1_amd64.deb", "packages/tool_1_amd64.deb.1"} {
		s.opts.Inputs = []fs.FS{fstest.MapFS{name: {}}}
		_, err = s.find(s.apt)
		buildtest.WantError(t, err, name+" is in no system's folder; move it")
	}
}

func TestIndexCompressions(t *testing.T) {
	for ext, writer := range map[string]func(io.Writer) (io.WriteCloser, error){
		".xz":  func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
		".zst": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	} {
		s := newSite(t)
		var index bytes.Buffer
		w, err := writer(&index)
		must(t, err)
		_, err = w.Write(s.index())
		must(t, errors.Join(err, w.Close()))
		s.publish("", "Packages"+ext, index.Bytes())
		got, err := s.find(s.apt)
		expect(t, got, err, debClosure)
	}

	s := newSite(t)
	s.remove("apt/dists/noble/main/binary-amd64/Packages.gz")
	got, err := s.find(s.apt)
	expect(t, got, err, debClosure)
}

func TestBrokenChainsOfTrustAreRefused(t *testing.T) {
	const suite = "apt/dists/noble/"
	tests := []struct {
		name, want string
		yum        bool
		harm       func(*site)
	}{
		{"another key", "InRelease has no good signature", false, func(s *site) { s.write("key.asc", newKey(s.t).Public) }},
		{"an edited InRelease", "InRelease has no good signature", false, func(s *site) { s.edit(suite+"InRelease", "main", "mein") }},
		{"an unsigned InRelease", "InRelease is not signed", false, func(s *site) { s.write(suite+"InRelease", s.read(suite+"Release")) }},
		{"an edited Release", "Release has no good signature", false, func(s *site) {
			s.remove(suite + "InRelease")
			s.edit(suite+"Release", "main", "mein")
		}},
		{"an unsigned Release", "no Release.gpg", false, func(s *site) { s.remove(suite + "InRelease"); s.remove(suite + "Release.gpg") }},
		{"another suite", `is for "jammy"`, false, func(s *site) { s.publish("Codename: jammy\n", "Packages", s.index()) }},
		{"an expired Release", "it expired", false, func(s *site) {
			s.publish("Valid-Until: Sat, 1 Jan 2000 00:00:00 UTC\n", "Packages", s.index())
		}},
		{"an edited index", "Packages.gz has the checksum", false, func(s *site) { s.write(suite+"main/binary-amd64/Packages.gz", []byte("x")) }},
		{"an edited deb", "jq_1.7-3_amd64.deb has the checksum", false, func(s *site) {
			s.edit("apt/pool/main/jq_1.7-3_amd64.deb", "100644", "100755")
		}},
		{"a deb with no SHA256", "no size and SHA-2 checksum", false, func(s *site) {
			s.publish("", "Packages", bytes.ReplaceAll(s.index(), []byte("SHA256"), []byte("MD5sum")))
		}},
		{"a file outside the repository", "points outside", false, func(s *site) {
			s.publish("", "Packages", bytes.ReplaceAll(s.index(), []byte("pool/"), []byte("../")))
		}},
		{"a pin that differs", "but is pinned to", false, func(s *site) { s.apt.KeySHA256 = strings.Repeat("0", 64) }},
		{"a plain-HTTP key", "plain HTTP", false, func(s *site) { s.apt.Key = strings.Replace(s.apt.Key, "https", "http", 1) }},
		{"a key that is redirected to plain HTTP", "redirects to plain HTTP", false, func(s *site) {
			plain := httptest.NewServer(http.FileServer(http.Dir(s.dir)))
			s.t.Cleanup(plain.Close)
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				http.Redirect(w, r, plain.URL+"/key.asc", http.StatusFound)
				return true
			}
		}},
		{"a web page for a key", "is not an OpenPGP public key", false, func(s *site) { s.write("key.asc", []byte("<html>Sign in</html>")) }},
		{"a key outside the inputs", "nor a path inside --inputs", false, func(s *site) { s.apt.Key = "../key.asc" }},
		{"an edited repomd.xml", "repomd.xml has no good signature", true, func(s *site) {
			s.edit("yum/repodata/repomd.xml", "primary", "other")
		}},
		{"an unsigned repomd.xml", "no repomd.xml.asc", true, func(s *site) { s.remove("yum/repodata/repomd.xml.asc") }},
		{"an edited primary index", "primary.xml.gz has the checksum", true, func(s *site) {
			s.write("yum/repodata/primary.xml.gz", []byte("x"))
		}},
		{"an edited rpm", "jq-1.6-17.el9.x86_64.rpm has the checksum", true, func(s *site) {
			s.edit("yum/Packages/jq-1.6-17.el9.x86_64.rpm", "jq", "qj")
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t)
			test.harm(s)
			repository := s.apt
			if test.yum {
				repository = s.yum
			}
			_, err := s.find(repository)
			expectError(t, err, test.want)
			parts, _ := filepath.Glob(filepath.Join(s.cacheDir, "partial", "*"))
			if len(parts) > 0 {
				t.Errorf("left behind: %s", parts)
			}
		})
	}
}

func TestTextAroundASignedReleaseIsIgnored(t *testing.T) {
	s := newSite(t)
	const name = "apt/dists/noble/InRelease"
	s.write(name, append([]byte("Codename: jammy\n\n"), append(s.read(name), "\nCodename: jammy\n"...)...))
	got, err := s.find(s.apt)
	expect(t, got, err, debClosure)
}

func TestCacheHoldsOnlyWholeFiles(t *testing.T) {
	s := newSite(t)
	var requests atomic.Int32
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if path.Ext(r.URL.Path) != ".deb" || requests.Add(1) > 1 {
			return false
		}
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("cut short"))
		return true
	}
	_, err := s.find(s.apt)
	expectError(t, err, "libonig5_6.9-1_amd64.deb: unexpected EOF")
	got, err := s.find(s.apt)
	expect(t, got, err, debClosure)

	before := requests.Load()
	must(t, os.WriteFile(filepath.Join(s.cacheDir, "blobs", got[0].Digest.Encoded()), []byte("rot"), 0o644))
	got, err = s.find(s.apt)
	expect(t, got, err, debClosure)
	if n := requests.Load() - before; n != 1 {
		t.Errorf("the second build downloaded %d packages, want only the damaged one", n)
	}
}

func TestLoginsAreSentButNeverShown(t *testing.T) {
	s := newSite(t)
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "secret" && r.URL.RawQuery == "token=secret" || r.URL.Path == "/key.asc" {
			return false
		}
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	s.yum.URL = strings.Replace(s.yum.URL, "://", "://user:secret@", 1) + "?token=secret"
	got, err := s.find(s.yum)
	expect(t, got, err, rpmClosure)
	s.remove("yum/repodata/repomd.xml")
	_, err = s.find(s.yum)
	expectError(t, err, "404 Not Found", "packages/os under --inputs")
	if shown := got[0].Source + got[0].From + err.Error(); strings.Contains(shown, "secret") {
		t.Errorf("the login shows in %q", shown)
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	public := newKey(t).Public
	block, err := armor.Decode(bytes.NewReader(public))
	must(t, err)
	binary, err := io.ReadAll(block.Body)
	must(t, err)
	windows := bytes.ReplaceAll(public, []byte("\n"), []byte("\r\n"))
	wide := []byte{0xff, 0xfe}
	for _, b := range windows {
		wide = append(wide, b, 0)
	}
	for name, data := range map[string][]byte{"binary": binary, "BOM and CRLF": append([]byte("\ufeff"), windows...), "UTF-16": wide} {
		if keys, err := parseKeys(data); err != nil || len(keys) != 1 {
			t.Errorf("%s: got %d keys and %v", name, len(keys), err)
		}
	}
	if keys, err := parseKeys(append(public, newKey(t).Public...)); err != nil || len(keys) != 2 {
		t.Errorf("two armoured keys: got %d and %v", len(keys), err)
	}
}

func TestReleaseThatIsStillValid(t *testing.T) {
	for _, until := range []string{"Sat, 02 Jan 2027 08:11:21 UTC", "Sat, 2 Jan 2027 08:11:21 +0000"} {
		files, err := parseRelease([]byte("Suite: noble\nValid-Until: "+until+"\nSHA256:\n ab 1 main/x\n"), "noble",
			time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
		if err != nil || files["main/x"].size != 1 {
			t.Errorf("%s: got %v and %v", until, files, err)
		}
	}
}
