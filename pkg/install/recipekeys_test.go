package install_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// installEdited installs the example with pairs of old and new text in its files.
func (w *world) installEdited(opts install.Options, edits ...string) command {
	from := w.shelf.publish(w.t, example, "edited", func(file string) []byte {
		return []byte(strings.NewReplacer(edits...).Replace(string(exampleFiles(w.t, example, "edited")(file))))
	})
	return func(ctx context.Context, c *install.Client) (*install.Result, error) {
		return c.Install(ctx, from, w.complete(opts))
	}
}

func TestAValueWithACautionNeverChangesUnannounced(t *testing.T) {
	const vendors = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: scheduler, namespace: kube-system},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: vendor-build}]}}}}`
	edits := []string{
		"cluster.scheduler: true}, action", "cluster.scheduler: true, licence: none}, action",
		"default: info,", "default: info, caution: Disks fill., defaults: [{when: {cluster.scheduler: true}, value: debug}],",
	}
	simulate(t, smallFleet(), func(w *world) {
		wantNotes := func(cmd command, want ...string) {
			w.t.Helper()
			notes := slices.DeleteFunc(w.run(cmd).succeeds().result.Notes, func(note string) bool { return !strings.Contains(note, "Disks") })
			if !slices.Equal(notes, want) {
				w.t.Errorf("the run says %q, want %q", notes, want)
			}
			w.settle()
		}
		const on, off = "a, b: logLevel changes from info to debug. Disks fill.", "a, b: logLevel changes from debug to info. Disks fill."
		wantNotes(w.installEdited(install.Options{}, edits...))
		w.Create(vendors)
		wantNotes(w.reconcile(install.Options{RunOptions: dryRun()}), on)
		// A run that fails has not changed the nodes, so the next must say it again.
		w.doom("a", memcluster.Crashes, func(pod *corev1.Pod) bool { return slices.Contains(pod.Spec.Containers[0].Args, "-log-level=debug") })
		w.run(w.reconcile(install.Options{})).fails()
		w.mend("a")
		w.settle()
		wantNotes(w.reconcile(install.Options{}), on)
		wantNotes(w.reconcile(install.Options{}))
		wantNotes(w.reconcile(install.Options{Values: map[string]string{"logLevel": "info"}}), off)
		wantNotes(w.rollback(install.RollbackOptions{}), on)
	})
}

func TestHandingNodesBackAnnouncesAValueWithACaution(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.run(w.installEdited(install.Options{Adopt: true}, "default: info,", "default: info, caution: Disks fill.,")).succeeds()
		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).succeeds().says("a, b: logLevel is info, and goes back", "Disks fill.")
	})
}

func TestAnAdoptionNamesTheSettingsThatItReplaces(t *testing.T) {
	const theirs = "{apiVersion: v1, kind: ConfigMap, metadata: {name: tuned, namespace: default}, data: {conf: mine}}"
	edits := []string{"data: {mode: fast}\n", "data: {mode: fast}\n---\n" + strings.Replace(theirs, "mine", "plain", 1) + "\n"}
	simulate(t, smallFleet(), func(w *world) {
		w.Create(theirs)
		w.run(w.installEdited(install.Options{Adopt: true}, edits...)).succeeds().says("loses these settings", "conf: mine")
	})
}

func TestACheckOfTheClusterSeesOthersDeploymentsAndNotOurs(t *testing.T) {
	edits := []string{"workloads:", `cluster:
  [{name: rival, when: {ledger: true}, deployment: {contains: [plugin, registry.test], lacks: tame}}]
checks: [{scope: cluster, when: {cluster.rival: true}, action: stop, reason: Rival, message: remove it}]
workloads:`}
	other := func(name, image string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ` + name + `, namespace: default},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
    spec: {containers: [{name: a, image: ` + image + `}]}}}}`
	}
	simulate(t, onePlainNode(), func(w *world) {
		w.Create(other("tame", "tame-plugin"))
		w.run(w.installApp("1-checked", install.Options{}, edits...)).succeeds()
		w.run(w.installApp("1-checked", install.Options{})).succeeds()
		w.Create(other("wild", "plugin"))
		w.runIdle(w.installApp("1-checked", install.Options{Adopt: true})).fails("Rival: remove it")
		unasked := install.Options{Values: map[string]string{"ledger": "false"}}
		w.run(w.installApp("1-checked", unasked)).succeeds()
	})
}

func TestAnotherBuildThatWasAppliedOverOursIsNeitherOverwrittenNorDeleted(t *testing.T) {
	edits := []string{"workloads:", "cluster: [{name: rival, deployment: {contains: upstream, lacks: tame}}]\nworkloads:"}
	simulate(t, onePlainNode(), func(w *world) {
		w.run(w.installApp("1-overlaid", install.Options{}, edits...)).succeeds()
		ours := memcluster.All[*appsv1.Deployment](w.Cluster)[0]
		container := ours.Spec.Template.Spec.Containers[0].Name
		w.Patch("Deployment", ours.Namespace, ours.Name,
			`{"spec": {"template": {"spec": {"containers": [{"name": "`+container+`", "image": "upstream"}]}}}}`)
		w.settle()
		for _, run := range []command{
			w.installApp("1-overlaid", install.Options{Adopt: true}),
			w.installApp("1-overlaid", install.Options{Values: map[string]string{"ledger": "false"}}),
			uninstallApp,
		} {
			w.runIdle(run).fails(ours.Name + " has been applied over the bundle's build")
		}
		w.Patch("Deployment", ours.Namespace, ours.Name, `{"metadata": {"labels": {"`+record.BundleLabel+`": null}}}`)
		w.run(uninstallApp).succeeds()
		if w.Get("Deployment", ours.Namespace, ours.Name) == nil {
			t.Error("the other build is gone")
		}
	})
}

func TestAWorkloadIsHealthyOnlyOnceItHasMadeItsSign(t *testing.T) {
	edits := []string{"manifests: controller.yaml", `manifests: controller.yaml
    creates: [{apiVersion: v1, kind: ConfigMap, namespace: default, name: sign},
      {apiVersion: v1, kind: ConfigMap, namespace: default, name: of-no-node, fromNodes: true}]`}
	simulate(t, onePlainNode(), func(w *world) {
		w.run(w.installApp("1-signed", install.Options{}, edits...)).fails("controller").
			ends("controller", install.StateFailed, "Timeout", "ConfigMap/default/sign").ends("ledger", install.StatePending, install.ReasonHeldBack)
		time.AfterFunc(timeout/2, func() { w.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: sign, namespace: default}}") })
		w.run(w.installApp("1-signed", install.Options{})).succeeds().says("waiting for ConfigMap/default/sign").
			ends("ledger", install.StateReady, "")
		w.Delete("ConfigMap", "default", "sign")
		w.settle()
		findings, err := w.examine(w.Connect()).Examine(w.t.Context())
		if err != nil || len(findings) != 1 || findings[0].Problem != "NotWorking" {
			w.t.Errorf("without the sign, doctor finds %+v, %v", findings, err)
		}
	})
}
