package blobstore

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

func TestLoggingInAheadAsksForNoBlob(t *testing.T) {
	t.Parallel()
	asked := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			asked <- r.Method + " " + r.URL.Path
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	_, stop := LogInAhead(t.Context(), Location{Registry: server.Listener.Addr().String(), Repository: "a/b", Tag: "v1"}, registry.Options{})
	defer stop()
	if got := <-asked; got != "HEAD /v2/a/b/manifests/v1" {
		t.Errorf("the request is %s", got)
	}
}
