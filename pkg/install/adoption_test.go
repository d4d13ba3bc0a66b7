package install_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func adoptOnly(node string) install.Options {
	return install.Options{Adopt: true, Selector: new(corev1.LabelHostname + "=" + node)}
}

func TestAnAdoptionMovesNodesOneByOneAndCanBeTakenBack(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		found, stays := w.state(), w.plugin("b").UID
		w.runIdle(w.install("1.0", install.Options{})).fails("DaemonSet kube-system/legacy", "--adopt")

		w.given("1.0", adoptOnly("a"))
		w.wantServed("1.0", "a")
		if args := w.plugin("a").Spec.Containers[0].Args; !slices.Contains(args, "-pass-through=true") {
			w.t.Errorf("the old plugin's flag is not among %v", args)
		}
		if adopted := w.history()[0].Adopted; !slices.Equal(adopted, []string{"kube-system/legacy"}) {
			w.t.Errorf("revision 0 holds %v", adopted)
		}

		w.run(w.rollback(install.RollbackOptions{})).succeeds().leaves("a", install.StateReady, "HandedBack")
		w.wantServed("legacy", "a", "b")
		returned := w.plugin("a").UID
		w.wantIdle(w.reconcile(install.Options{}))
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(found)
		if w.plugin("a").UID != returned || w.plugin("b").UID != stays {
			w.t.Error("handing the DaemonSet back restarted its pods")
		}
	})
}

func TestAnAdoptedDaemonSetGoesWithItsLastNode(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.given("1.0", adoptOnly("a"))
		w.wantObject(true, "DaemonSet", "kube-system", "legacy")
		w.run(w.reconcile(install.Options{AllNodes: true})).succeeds().says("delete DaemonSet legacy")
		w.wantServed("1.0", "a", "b")
		w.wantIdle(w.reconcile(install.Options{}))
	})
}

func TestAnUninstallInMidAdoptionGivesTheNodesBack(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		found := w.state()
		w.given("1.0", adoptOnly("a"))
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(found)
	})
}

func TestNoPluginIsStartedBesideOneThatTheRecipeDoesNotList(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.Create(strings.ReplaceAll(testdata(w.t, "legacy.yaml"), "legacy-example", "home-made"))
		w.runIdle(w.install("1.0", install.Options{})).fails("kube-system/legacy", "--adopt")
		w.given("1.0", install.Options{Adopt: true})
		w.wantServed("1.0", "a", "b")
	})
}

func TestAPluginWithNoDaemonSetCostsOnlyItsNode(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.Create(`{apiVersion: v1, kind: Pod, metadata: {name: by-hand, namespace: default},
  spec: {nodeName: b, containers: [{name: main, env: [{name: RESOURCE, value: example.com/x1}]}]}}`)
		w.settle()
		w.run(w.install("1.0", install.Options{Adopt: true})).fails().says("by-hand")
		w.wantServed("1.0", "a")
		w.wantServed("legacy", "b")
	})
}

func TestAnOwnerThatWouldUndoAnAdoptionStopsIt(t *testing.T) {
	shelf := newShelf(t)
	for name, c := range map[string]struct{ marks, cure string }{
		"Flux": {
			`"labels": {"kustomize.toolkit.fluxcd.io/name": "gpu", "kustomize.toolkit.fluxcd.io/namespace": "flux"}`, "reconcile=disabled",
		},
		"Flux's Helm": {`"labels": {"helm.toolkit.fluxcd.io/name": "gpu", "helm.toolkit.fluxcd.io/namespace": "flux"}`, "suspend"},
		"Argo CD":     {`"annotations": {"argocd.argoproj.io/tracking-id": "gpu:apps/DaemonSet:kube-system/legacy"}`, "skip-reconcile=true"},
		"a controller": {
			`"ownerReferences": [{"apiVersion": "vendor.test/v1", "kind": "Policy", "name": "gpu", "uid": "1", "controller": true}]`,
			"ownerReferences",
		},
	} {
		t.Run(name, func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.givenLegacy()
				w.Patch("DaemonSet", "kube-system", "legacy", `{"metadata": {`+c.marks+`}}`)
				w.runIdle(w.install("1.0", install.Options{Adopt: true})).fails("nothing was changed", c.cure)
			})
		})
	}
}

const helmRecord = "sh.helm.release.v1.gpu.v1"

// givenHelmRelease is givenLegacy, installed by Helm.
func (w *world) givenHelmRelease() {
	w.givenLegacy()
	w.Patch("DaemonSet", "kube-system", "legacy",
		`{"metadata": {"annotations": {"meta.helm.sh/release-name": "gpu", "meta.helm.sh/release-namespace": "kube-system"}}}`)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	check(w.t, json.NewEncoder(zip).Encode(map[string]string{"name": "gpu", "manifest": "---\n" + testdata(w.t, "legacy.yaml")}))
	check(w.t, zip.Close())
	encode := base64.StdEncoding.EncodeToString
	w.Create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: kube-system, "+
		"labels: {owner: helm, name: gpu}}, data: {release: %s}}",
		helmRecord, encode([]byte(encode(packed.Bytes())))))
}

func TestHelmCannotDeleteWhatWasAdopted(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenHelmRelease()
		w.runIdle(w.install("1.0", adoptOnly("a")), refuse(func(req memcluster.Request) bool { return req.Name == helmRecord })).
			fails("its records cannot be changed")
		w.run(w.install("1.0", adoptOnly("a"))).succeeds().says("Helm release kube-system/gpu gives up")

		stored := w.Get("Secret", "kube-system", helmRecord).(*corev1.Secret).Data["release"]
		zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored)))
		check(w.t, err)
		release, err := io.ReadAll(zip)
		check(w.t, err)
		if bytes.Contains(release, []byte("DaemonSet")) {
			w.t.Errorf("the release still lists it: %s", release)
		}
		w.wantIdle(w.reconcile(install.Options{}))
	})
}

func TestARerunWakesThePodThatAKilledHandBackLeftWaiting(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.given("1.0", install.Options{Adopt: true})
		handBack := w.rollback(install.RollbackOptions{Revision: new(0)})
		w.run(handBack, at("a", install.StepPlace, killAfter(1))).fails()
		w.run(handBack).succeeds().takesAtMost(2 * timeout)
		w.wantServed("legacy", "a", "b")
	})
}

func TestCtrlCInAnAdoptionGivesTheNodeItsOldPluginAtOnce(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		onceOursRuns := at("a", install.StepVerify, later(1500*time.Millisecond, func(r *run) { r.interrupt() }))
		w.run(w.install("1.0", install.Options{Adopt: true}), onceOursRuns).fails("interrupted")
		time.Sleep(10 * time.Second)
		w.wantServed("legacy", "a", "b")
	})
}

func TestAHandBackIsRepeatedAfterAKilledUninstallHasForgottenRevisionZero(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.given("1.0", install.Options{Adopt: true})
		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).succeeds()
		w.Delete("Secret", record.Namespace, example+".v0")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantServed("legacy", "a", "b")
	})
}

func TestAHandBackNamesTheSkippedNodeThatItCouldNotMove(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.given("1.0", install.Options{Adopt: true})
		w.Patch("Node", "", "b", `{"metadata": {"labels": {"`+record.SkipLabel+`": "true"}}}`)
		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).fails("failed on some nodes: b")
	})
}
