package build

import (
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func TestTheSBOMCostsNoSecondDownload(t *testing.T) {
	var layers []string
	var downloads atomic.Int32
	host := registrytest.Serve(t, server.Options{}, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && has(layers, filepath.Base(r.URL.Path)) && strings.Contains(r.URL.Path, "/blobs/") {
				downloads.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	f := newFixture(t, "platforms: amd64\nimages:\n- {name: taken, from: "+host+"/taken:1}\n"+
		"- {name: made, base: "+host+"/base:1, files: [{path: tool, to: /tool}]}\n")
	f.input("tool", buildtest.GoProgram(t, "go1.22.1", "dep\texample.com/lib\tv1.0.0\n"))
	for _, name := range []string{"taken", "base"} {
		image := f.baseImage("amd64", []entry{{Name: "lib/apk/db/installed", Content: "P:in-" + name + "\nV:1\n"}})
		f.push(host+"/"+name+":1", image)
		manifest, err := image.Manifest()
		f.must(err)
		layers = append(layers, manifest.Layers[0].Digest.String())
	}

	first := f.build()
	f.copy(first, filepath.Join(t.TempDir(), "first.tar"))
	again := f.build()
	f.copy(again, filepath.Join(t.TempDir(), "again.tar"))
	f.equal("downloads of layers", int(downloads.Load()), len(layers))
	f.equal("the digest of a second build", again.Digest, first.Digest)

	document, err := sbom.Stored(t.Context(), first)
	f.must(err)
	agentStdlib := "pkg:golang/stdlib@" + strings.TrimPrefix(runtime.Version(), "go")
	base := "pkg:oci/base@" + first.Lock.Inputs[0].Digest.String() + "?arch=amd64"
	for _, want := range []string{
		"pkg:apk/unknown/in-taken@1", "pkg:apk/unknown/in-base@1", "pkg:golang/example.com/lib@v1.0.0", agentStdlib, base,
	} {
		if !strings.Contains(string(document), want) {
			t.Errorf("the SBOM lacks %s", want)
		}
	}
	worked, err := sbom.WorkOut(t.Context(), first)
	f.must(err)
	f.equal("the SBOM that is worked out from the layers", string(worked), string(document))
}
