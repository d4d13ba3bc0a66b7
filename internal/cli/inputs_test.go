package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

func TestInputsListsAndFetches(t *testing.T) {
	d := newDesk(t)
	t.Setenv(cache.DirEnv, t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "content") }))
	defer server.Close()
	d.write("bundle.yaml", []byte(`{apiVersion: kubectl-accel.dev/v1, kind: Bundle, name: example, version: "1",
  downloads: [{file: &file "data-${arch}", url: "`+server.URL+`/${arch}", sha256: `+digest.FromString("content").Encoded()+`}],
  images: [{name: a, base: scratch, files: [{path: *file, to: /data}]}]}`))

	d.run("inputs bundle.yaml --fetch", exitUsage, "--inputs DIR")
	d.run("inputs bundle.yaml --inputs dl -o json", exitFailed, `"exitStatus": 1`)
	d.run("inputs bundle.yaml", exitPartial, "2 inputs are missing", "from: "+server.URL+"/arm64", "bundle.yaml --fetch --inputs inputs")
	d.run("inputs bundle.yaml --inputs dl --fetch --platform linux/amd64", exitDone, "fetched", "needs no network")
	var list build.InputList
	d.must(json.Unmarshal([]byte(d.run("inputs bundle.yaml --inputs dl -o json", exitPartial)), &list))
	if list.Missing != 1 || !list.Inputs[0].AtHand || list.Inputs[1].Path != "data-arm64" {
		t.Errorf("got %+v", list)
	}
	d.run("inputs bundle.yaml --inputs dl --fetch", exitDone)
	server.Close()
	d.run("inputs bundle.yaml --inputs dl --fetch", exitDone, "present")
}
