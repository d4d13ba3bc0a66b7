package install_test

import (
	"context"
	"net/http"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
	"github.com/kubectl-accel/kubectl-accel/test/standin/widgets"
)

func machineOf(arch string) memcluster.Machine {
	return memcluster.Machine{Name: arch, Arch: arch, Labels: map[string]string{corev1.LabelArchStable: arch}}
}

// installUnindexed is installApp from a registry that lacks the images' indexes, as after a copy by another tool.
func (w *world) installUnindexed(version string, opts install.Options) command {
	cmd := w.installApp(version, opts)
	at := w.shelf.releases["oci://registry.test/accel/"+widgets.Name+":"+version]
	b, err := bundle.Open(w.t.Context(), at, bundle.OpenOptions{Registry: w.shelf.registry})
	check(w.t, err)
	for _, image := range b.Lock.Images {
		url := "https://registry.test/v2/" + at.Repository + "/manifests/" + image.Digest.String()
		req, err := http.NewRequestWithContext(w.t.Context(), http.MethodDelete, url, http.NoBody)
		check(w.t, err)
		resp, err := w.shelf.registry.Transport.RoundTrip(req)
		check(w.t, err)
		check(w.t, resp.Body.Close())
	}
	check(w.t, b.Close())
	return cmd
}

func (w *world) wantControllerOn(arch string) {
	w.t.Helper()
	pod := w.Get("Deployment", app, "controller").(*appsv1.Deployment).Spec.Template.Spec
	if got := pod.NodeSelector[corev1.LabelArchStable]; got != arch {
		w.t.Errorf("the controller is held to %q, want %q", got, arch)
	}
}

func TestPodsWithNoIndexGetAnArchitectureOfTheClusterAndKeepIt(t *testing.T) {
	simulate(t, []memcluster.Machine{machineOf("arm64")}, func(w *world) {
		w.run(w.installUnindexed("1", install.Options{})).succeeds()
		w.wantControllerOn("arm64")

		w.Join(machineOf("amd64"))
		w.settle()
		w.wantIdle(w.installUnindexed("1", install.Options{RunOptions: dryRun()}))
		w.wantIdle(func(ctx context.Context, c *install.Client) (*install.Result, error) {
			return c.Reconcile(ctx, widgets.Name, w.complete(install.Options{}))
		})
		w.run(w.installUnindexed("2", install.Options{})).succeeds()
		w.wantControllerOn("arm64")
		w.run(rollBackApp).succeeds()
		w.wantControllerOn("arm64")
	})
}

func TestPodsWithNoIndexLeaveAnArchitectureThatTheClusterHasLost(t *testing.T) {
	simulate(t, []memcluster.Machine{machineOf("amd64"), machineOf("arm64")}, func(w *world) {
		w.run(w.installUnindexed("1", install.Options{})).succeeds()
		w.wantControllerOn("amd64")
		w.Delete("Node", "", "amd64")
		w.settle()
		w.run(w.installUnindexed("1", install.Options{})).succeeds()
		w.wantControllerOn("arm64")
	})
}
