package install_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

// site is a registry at site.test that stands behind a front. Any other host is the shelf.
type site struct {
	shelf   http.RoundTripper
	handler http.Handler
}

func (w *world) site(before front.Front) site {
	own := &httputil.ReverseProxy{Transport: memcluster.NewRegistry(), Rewrite: func(*httputil.ProxyRequest) {}}
	return site{shelf: w.shelf.registry.Transport, handler: before(own)}
}

func (s site) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != "site.test" {
		return s.shelf.RoundTrip(req)
	}
	answer := httptest.NewRecorder()
	s.handler.ServeHTTP(answer, req.Clone(req.Context()))
	resp := answer.Result()
	resp.Request = req
	return resp, nil
}

func TestPodsCanPullFromARegistryThatRefusesDockersFormat(t *testing.T) {
	for product, before := range map[string]front.Front{"Quay": front.Quay(), "zot": front.Zot()} {
		t.Run(product, func(t *testing.T) {
			simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
				site := w.site(before)
				opts := install.Options{Repository: "site.test/accel/", Registry: w.shelf.through(site), PublicKey: w.sign(dockerRelease)}
				w.run(w.install(dockerRelease, opts)).succeeds().says("Docker's format")
				pulled := w.plugin("a").Spec.Containers[0].Image
				ref, err := name.NewDigest(pulled)
				check(w.t, err)
				image, err := remote.Image(ref, remote.WithTransport(site))
				check(w.t, err)
				check(w.t, validate.Image(image, validate.Fast))
				locked := packRelease(w.t, example, dockerRelease).Lock.Images[0]
				if original := locked.Platforms[0].Digest; strings.HasSuffix(pulled, original.String()) != (product == "Quay") {
					w.t.Errorf("the pod names %s, and the vendor's manifest is %s", pulled, original)
				}

				w.wantIdle(w.install(dockerRelease, opts))
				w.wantIdle(w.reconcile(install.Options{Registry: opts.Registry}))
				there, err := bundle.ParseLocation("site.test/accel/example:" + dockerRelease)
				check(w.t, err)
				w.wantIdle(func(ctx context.Context, c *install.Client) (*install.Result, error) {
					return c.Install(ctx, there, w.complete(install.Options{Registry: opts.Registry}))
				})

				// A registry that takes the originals gets them.
				w.run(w.reconcile(install.Options{Repository: "second.test", Registry: opts.Registry})).succeeds()
				if moved := w.plugin("a").Spec.Containers[0].Image; !strings.HasSuffix(moved, locked.Digest.String()) {
					w.t.Errorf("the pod names %s", moved)
				}
			})
		})
	}
}

func TestAPrefixGivesEachBundleItsOwnRepository(t *testing.T) {
	both := carded("a")
	both.Cards = append(both.Cards, cardsOf(other))
	simulate(t, []memcluster.Machine{both}, func(w *world) {
		wantUnder := func(prefix string) {
			w.t.Helper()
			for _, name := range []string{example, other} {
				if image := w.Plugin("a", resourceOf(name)).Spec.Containers[0].Image; !strings.HasPrefix(image, prefix+name+"@sha256:") {
					w.t.Errorf("%s pulls %s, want it under %s", name, image, prefix)
				}
			}
		}
		for _, name := range []string{example, other} {
			w.run(w.installBundle(name, "1.0", install.Options{Repository: "site.test/project/"})).succeeds()
		}
		w.given("2.0", install.Options{})
		wantUnder("site.test/project/")

		for _, name := range []string{example, other} {
			w.run(func(ctx context.Context, c *install.Client) (*install.Result, error) {
				return c.Reconcile(ctx, name, w.complete(install.Options{Repository: "oci://site.test/"}))
			}).succeeds()
		}
		wantUnder("site.test/")
	})
}
