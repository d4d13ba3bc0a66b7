package build

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const versioned = `
values:
  - {name: version, type: string, stage: build, description: d, detect: &zip "plugin_${version}_linux-${machine}.zip"}
images:
  - {name: plugin, base: scratch, files: [{archive: *zip, path: data, to: /data}]}
`

func TestFlatFoldersAndTreesGiveOneBundle(t *testing.T) {
	flat, tree := newFixture(t, versioned), newFixture(t, versioned)
	for _, machine := range []string{"x86_64", "aarch64"} {
		name, content := "plugin_7.2.RC1_linux-"+machine+".zip", buildtest.Zip(t, entry{Name: "data", Content: machine})
		flat.input(name, content)
		flat.input("._plugin_9_linux-"+machine+".zip", "a resource fork")
		tree.input("mindxdl/dlPackage/"+machine+"/"+name, content)
		tree.input("backup/"+name, content)
	}
	b := flat.build()
	flat.equal("version", b.Lock.Version, "7.2.RC1")
	tree.equal("digest", tree.build().Digest, b.Digest)
}

func TestTwoVersionsAreBothNamed(t *testing.T) {
	f := newFixture(t, versioned)
	f.fails("file plugin_1.0_linux-x86_64.zip")
	content := buildtest.Zip(t, entry{Name: "data"})
	f.input("plugin_6.0.0.SPC1_linux-x86_64.zip", content)
	f.input("new/plugin_26.1.0.beta.2_linux-aarch64.zip", content)
	f.fails("more than one version", "/plugin_6.0.0.SPC1_linux-x86_64.zip)", "new/plugin_26.1.0.beta.2_linux-aarch64.zip)", "--set version=")

	f.Platforms = []string{arm64}
	b := f.build()
	f.equal("one architecture alone", []any{b.Lock.Version, b.Lock.Platforms}, []any{"26.1.0.beta.2", []string{arm64}})
	f.input("plugin_7.3.0_linux-aarch64.zip", content)
	f.Values = map[string]string{"version": "7.3.0"}
	f.equal("set", f.build().Lock.Version, "7.3.0")
}

const downloaded = `
values:
  - {name: url, type: string, stage: build, description: d}
  - {name: sum, type: string, stage: build, description: d}
downloads: [{file: data, url: "${url}", sha256: "${sum}"}]
images: [{name: plugin, base: scratch, files: [{path: data, to: /data}]}]
`

// serveDownloads returns the addresses of a plain and a trusted TLS server, and a count of their requests.
func (f *fixture) serveDownloads() (plain, secure string, requests *atomic.Int32) {
	requests = &atomic.Int32{}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/data":
			_, _ = io.WriteString(w, "content")
		case "/login":
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		case "/downgrade":
			http.Redirect(w, r, plain+"/data", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	})
	open, closed := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	f.Cleanup(open.Close)
	f.Cleanup(closed.Close)
	f.Registry.Transport = closed.Client().Transport
	plain = open.URL
	return plain, closed.URL, requests
}

func TestPinnedDownload(t *testing.T) {
	f := newFixture(t, downloaded)
	plain, _, requests := f.serveDownloads()
	sum := digest.FromString("content")
	f.Values = map[string]string{"url": plain + "/data", "sum": sum.Encoded()}
	b := f.build()
	f.equal("lock", b.Lock.Inputs, []bundle.Input{{Name: "data", Source: plain + "/data", Size: 7, Digest: sum, Pinned: true}})
	f.equal("layer", f.top(f.image(b, "plugin", amd64)), []string{"data 0644 0:0 content"})
	f.equal("warnings", f.warnings, []string(nil))
	f.equal("cached", []any{f.build().Digest, requests.Load()}, []any{b.Digest, int32(1)})

	buildtest.Write(t, f.CacheDir, "blobs/"+sum.Encoded(), "damaged")
	f.equal("fetched again", []any{f.build().Digest, requests.Load()}, []any{b.Digest, int32(2)})

	f.input("data", "content")
	f.equal("a copy at hand", f.build().Digest, b.Digest)
	f.input("data", "altered")
	f.fails("/data has the checksum " + digest.FromString("altered").String() + ", but the recipe pins " + sum.String())
}

func TestUnpinnedDownloadWarnsAndKeepsLoginsOut(t *testing.T) {
	f := newFixture(t, downloaded)
	_, secure, requests := f.serveDownloads()
	f.Values = map[string]string{"url": strings.Replace(secure, "://", "://me:secret@", 1) + "/data?token=secret"}
	for range 2 {
		b := f.build()
		f.equal("warned", has(f.warnings, "sha256: "+digest.FromString("content").Encoded()), true)
		stored, err := json.Marshal([]any{b.Lock, b.Recipe, f.steps, f.warnings})
		f.must(err)
		f.equal("a login in "+string(stored), strings.Contains(string(stored), "secret"), false)
	}
	f.equal("requests", requests.Load(), int32(1))
}

func TestDownloadsThatAreRefused(t *testing.T) {
	f := newFixture(t, downloaded)
	plain, secure, _ := f.serveDownloads()
	for _, tc := range []struct{ url, sum, want string }{
		{plain + "/data", "", "only an https URL can do without sha256"},
		{secure + "/downgrade", "", "it redirects to plain HTTP"},
		{secure + "/login", "", "the server sent a web page"},
		{secure + "/absent", "", "note: the server answered 404 Not Found"},
		{secure + "/data", digest.FromString("other").Encoded(), "its checksum is " + digest.FromString("content").String()},
		{secure + "/data", "abc", "64 hex digits"},
		{secure + "/%zz", "", "not a valid URL"},
	} {
		f.Values = map[string]string{"url": strings.Replace(tc.url, "://", "://me:secret@", 1) + "?secret", "sum": tc.sum}
		message := f.fails(tc.want)
		f.equal("a login in "+message, strings.Contains(message, "secret"), false)
	}

	f.Registry = bundle.RegistryOptions{InsecureSkipTLSVerify: true}
	f.Values = map[string]string{"url": secure + "/data"}
	f.fails("certificate")
}
