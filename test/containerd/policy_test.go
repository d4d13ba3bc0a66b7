//go:build linux

package containerd

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

func TestAPullThatHarborsPolicyRefusesGetsItsCause(t *testing.T) {
	policy := front.Answering("/manifests/", http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION", "The image is not signed by cosign.")
	harbor := httptest.NewServer(policy(http.NotFoundHandler()))
	t.Cleanup(harbor.Close)
	for major := 1; major <= 2; major++ {
		n := newNode(t, major)
		n.mustRestart()
		n.advise(setup{}, harbor.Listener.Addr().String(), "").need("Harbor: Deployment security")
	}
}
