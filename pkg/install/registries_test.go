package install_test

import (
	"crypto/elliptic"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func (w *world) wantPulledFrom(repository, node string) {
	w.t.Helper()
	if image := w.plugin(node).Spec.Containers[0].Image; !strings.HasPrefix(image, repository+"@sha256:") {
		w.t.Errorf("%s pulls %s, want it from %s", node, image, repository)
	}
}

func TestANamedRegistryGetsEachLaterBundle(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		opts := install.Options{Repository: "registry.test/site/example", NodeAddress: "inside.test:5000"}
		w.run(w.install("1.0", opts)).succeeds().says("copy the bundle to registry.test/site/example")
		w.given("2.0", install.Options{})
		w.wantPulledFrom("inside.test:5000/site/example", "a")
		w.wantIdle(w.install("2.0", install.Options{}))

		w.run(w.reconcile(install.Options{Repository: "second.test"})).succeeds()
		w.wantPulledFrom("second.test/example", "a")
		copied, err := bundle.ParseLocation("oci://second.test/example:2.0")
		check(w.t, err)
		b, err := bundle.Open(w.t.Context(), copied, bundle.OpenOptions{Registry: w.shelf.registry})
		check(w.t, err)
		check(w.t, b.Close())

		w.runIdle(w.reconcile(install.Options{Repository: "localhost:5000/example"})).fails("loopback", "--registry-node-address")
	})
}

func TestANodeAddressAloneMovesTheInstalledBundle(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.given("1.0", install.Options{PullSecretFromLogin: true})
		w.runIdle(w.reconcile(install.Options{NodeAddress: "inside.test/path"})).fails("is not HOST or HOST:PORT")
		moved := install.Options{NodeAddress: "inside.test:5000"}
		w.run(w.reconcile(moved)).succeeds()
		w.wantPulledFrom("inside.test:5000/accel/example", "a")
		if got := w.pullSecret("a"); got != "" {
			w.t.Errorf("the login for the old address went along: %s", got)
		}
		w.wantIdle(w.reconcile(moved))
		w.wantIdle(w.reconcile(install.Options{}))
		w.wantIdle(w.install("1.0", install.Options{}))
	})
}

func TestARerunTellsOfTheChoicesThatItCannotUse(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.given("1.0", install.Options{})
		w.runIdle(w.reconcile(install.Options{Store: install.StoreOptions{Image: "pause"}})).succeeds().says("--store-image")
		w.pretendStore()
		for _, opts := range []install.Options{{NodeAddress: "inside.test"}, {PullSecret: new("default/login")}, {PullSecretFromLogin: true}} {
			w.run(w.reconcile(opts)).fails("belong to a registry")
		}
	})
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.givenLegacy()
		w.given("1.0", install.Options{Adopt: true})
		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).succeeds()
		w.run(w.reconcile(install.Options{NodeAddress: "inside.test"})).succeeds().says("takes no new settings")
	})
}

func TestARerunNeedsNoRegistryAndAnUpgradeNamesOneThatIsDown(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		down := install.Options{Registry: w.shelf.through(memcluster.DeadRegistry())}
		w.wantIdle(w.reconcile(down))
		w.run(w.install("2.0", down)).fails("registry.test").writesNothing()
	})
}

func dockerLogin(password string) string {
	return base64.StdEncoding.EncodeToString([]byte(`{"auths":{"registry.test":{"username":"puller","password":"` + password + `"}}}`))
}

// pullSecret returns the login that a node's plugin pulls with.
func (w *world) pullSecret(node string) string {
	pod := w.plugin(node)
	if len(pod.Spec.ImagePullSecrets) == 0 {
		return ""
	}
	return string(w.Get("Secret", pod.Namespace, pod.Spec.ImagePullSecrets[0].Name).(*corev1.Secret).Data[corev1.DockerConfigJsonKey])
}

func TestAPullSecretIsCopiedKeptFreshAndNeverShown(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.Create(`{apiVersion: v1, kind: Secret, metadata: {name: plain, namespace: default}, type: Opaque}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}, type: kubernetes.io/dockerconfigjson,
  data: {.dockerconfigjson: ` + dockerLogin("first") + `}}`)
		w.runIdle(w.install("1.0", install.Options{PullSecret: new("default/plain")})).fails("is not a pull secret")
		w.given("1.0", install.Options{PullSecret: new("default/login")})

		w.Patch("Secret", "default", "login", `{"data": {".dockerconfigjson": "`+dockerLogin("second")+`"}}`)
		plan := w.run(w.reconcile(install.Options{RunOptions: dryRun()})).succeeds().says("update Secret").String()
		if strings.Contains(plan, dockerLogin("first")) || strings.Contains(plan, dockerLogin("second")) {
			w.t.Errorf("the plan shows a login:\n%s", plan)
		}
		w.run(w.reconcile(install.Options{})).succeeds()
		w.Delete("Secret", "default", "login")
		w.runIdle(w.reconcile(install.Options{})).succeeds().says("the copy that was made of it stays in use")
		if got := w.pullSecret("a"); !strings.Contains(got, "second") {
			w.t.Errorf("the plugin pulls with %s", got)
		}

		w.run(w.reconcile(install.Options{PullSecretFromLogin: true})).succeeds().says("may carry push rights")
		if got := w.pullSecret("a"); !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("pusher:push-password"))) {
			w.t.Errorf("the plugin pulls with %s", got)
		}
		w.run(w.reconcile(install.Options{PullSecret: new("")})).succeeds().says("delete Secret")
		if got := w.pullSecret("a"); got != "" {
			w.t.Errorf("the plugin still pulls with %s", got)
		}
	})
}

// sign signs releases with a new key, and returns its public half.
func (w *world) sign(versions ...string) []byte {
	private, public, err := cryptoutils.GeneratePEMEncodedECDSAKeyPair(elliptic.P256(), nil)
	check(w.t, err)
	for _, version := range versions {
		b, err := bundle.Open(w.t.Context(), w.shelf.release(w.t, example, version), bundle.OpenOptions{Registry: w.shelf.registry})
		check(w.t, err)
		_, err = b.Sign(w.t.Context(), bundle.SignOptions{Registry: w.shelf.registry, PrivateKey: private})
		check(w.t, err)
		check(w.t, b.Close())
	}
	return public
}

func TestNewSignaturesArePlannedAndReachTheNamedRegistry(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		opts := install.Options{Repository: "registry.test/site/renamed"}
		w.given("1.0", opts)
		key := w.sign("1.0")
		w.followPlan(w.installing("1.0", opts))
		copied, err := bundle.ParseLocation("oci://registry.test/site/renamed:1.0")
		check(w.t, err)
		signed := bundle.OpenOptions{Registry: w.shelf.registry, PublicKey: key}
		if report, err := bundle.Verify(w.t.Context(), copied, bundle.VerifyOptions{OpenOptions: signed}); err != nil || report.Unsigned != nil {
			w.t.Errorf("got %+v, %v", report, err)
		}
	})
}

func TestAKeyIsEnforcedAndRemembered(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		key, another := w.sign("1.0", "2.0"), w.sign("3.0")
		w.run(w.install("3.0", install.Options{PublicKey: key})).failsWith(bundle.ErrUntrusted).writesNothing()
		w.given("1.0", install.Options{})
		w.run(w.reconcile(install.Options{PublicKey: another})).failsWith(bundle.ErrUntrusted).writesNothing()
		w.run(w.reconcile(install.Options{PublicKey: key})).succeeds()
		w.given("2.0", install.Options{})
		if history := w.history(); history[0].Verified || !history[2].Verified {
			w.t.Errorf("the history has %+v", history)
		}

		w.runIdle(w.install("3.0", install.Options{})).failsWith(bundle.ErrUntrusted).fails("--drop-key")
		w.runIdle(w.install("3.0", install.Options{PublicKey: another})).fails("the key differs")
		w.run(w.rollback(install.RollbackOptions{Revision: new(1), PublicKey: key})).fails("not verified with this key").writesNothing()
		w.run(w.uninstall(install.UninstallOptions{PublicKey: another})).fails("not verified with this key").writesNothing()
		w.run(w.rollback(install.RollbackOptions{Revision: new(1)})).succeeds().says("Upgrades still need the key")
		w.given("3.0", install.Options{PublicKey: another, DropKey: true})
	})
}

// loggedIn returns options for a user with this login to the registry.
func (w *world) loggedIn(user, password string) install.Options {
	opts := install.Options{Registry: w.shelf.registry}
	opts.Registry.ConfigFile = filepath.Join(w.t.TempDir(), "config.json")
	config := fmt.Sprintf(`{"auths": {"registry.test": {"username": %q, "password": %q}}}`, user, password)
	check(w.t, os.WriteFile(opts.Registry.ConfigFile, []byte(config), 0o600))
	return opts
}

func TestAPullSecretFromTheLoginFollowsThatAccountsLogin(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.given("1.0", install.Options{PullSecretFromLogin: true})
		w.run(w.reconcile(w.loggedIn("pusher", "renewed"))).succeeds().says("update Secret")
		if got := w.pullSecret("a"); !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("pusher:renewed"))) {
			w.t.Errorf("the plugin pulls with %s", got)
		}
		w.wantIdle(w.reconcile(w.loggedIn("pusher", "renewed")))
		w.runIdle(w.reconcile(w.loggedIn("admin", "all-rights"))).succeeds().says("another account's login")

		stale := w.loggedIn("pusher", "stale")
		stale.Registry.Transport = memcluster.Refusing(stale.Registry.Transport, http.MethodGet, http.MethodHead)
		w.runIdle(w.reconcile(stale)).succeeds().says("refuses your login")

		none := w.loggedIn("", "")
		check(w.t, os.WriteFile(none.Registry.ConfigFile, []byte("{}"), 0o600))
		w.wantIdle(w.reconcile(none))

		key := w.loggedIn("_json_key", "a reader's")
		key.PullSecretFromLogin = true
		w.run(w.reconcile(key)).succeeds()
		w.runIdle(w.reconcile(w.loggedIn("_json_key", "an owner's"))).succeeds().says("another account's login")
	})
}

func TestAPullSecretThatTheUserMayNotReadIsAMissingRight(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.Create(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}, type: kubernetes.io/dockerconfigjson,
  data: {.dockerconfigjson: ` + dockerLogin("first") + `}}`)
		unreadable := func(r *run) { r.DenyIn("default", "get", "secrets") }
		opts := install.Options{PullSecret: new("default/login")}
		w.runIdle(w.install("1.0", opts), unreadable).
			fails("you lack these rights", "get secrets/login in namespace default", "keep the pull secret there")
		w.given("1.0", opts)
		w.run(w.install("2.0", install.Options{}), unreadable).succeeds().says("the copy that was made of it stays in use")
	})
}

// pretendStore makes revision 1 say that it came from the store. A real one takes an exec into its pod, which only a lab has.
func (w *world) pretendStore() {
	rev, err := record.FromSecret(w.Get("Secret", record.Namespace, example+".v1").(*corev1.Secret))
	check(w.t, err)
	rev.Settings.Source = record.Source{Repository: "127.0.0.1:5731/example", InCluster: true}
	secret, err := rev.Secret()
	check(w.t, err)
	w.Patch("Secret", record.Namespace, secret.Name, w.text(map[string]map[string][]byte{"data": secret.Data}))
}

func TestABundleInARegistryIsPulledFromThereAfterAnInstallWithNone(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.given("1.0", install.Options{})
		w.pretendStore()

		pullOnly := install.Options{PullSecretFromLogin: true}
		pullOnly.Registry = w.shelf.through(memcluster.Refusing(w.shelf.registry.Transport, http.MethodPost, http.MethodPut))
		w.run(w.install("2.0", pullOnly)).succeeds().says("remove the registry inside the cluster")
		w.wantPulledFrom("registry.test/accel/example", "a")
		w.run(w.rollback(install.RollbackOptions{})).succeeds()
		w.wantPulledFrom("registry.test/accel/example", "a")
		w.wantServed("1.0", "a")
	})
}
