package install_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// asReader gives a run the read-only role, and fails the test if it asks for more than the refusal that tells it so.
func asReader(r *run) {
	r.Deny("list", "secrets")
	r.Intercept(func(req memcluster.Request) error {
		if req.Writes() || req.DryRun || req.Resource == "secrets" && req.Verb != "list" {
			r.w.t.Errorf("a reader asked to %s", req)
			return memcluster.Forbidden(req)
		}
		return nil
	})
}

// installWithSecret installs the example with a Secret that its plugin reads. Each text that begins with "hush" is secret.
func (w *world) installWithSecret(version string, opts install.Options) command {
	files := exampleFiles(w.t, example, version)
	from := w.shelf.publish(w.t, example, version+"-secret", func(file string) []byte {
		text := strings.NewReplacer(
			"values:\n", "values:\n  - {name: token, type: string, stage: install, description: A token, default: hush-default}\n",
			"    patches:\n", "    patches:\n      - {kind: Secret, merge: {stringData: {token: '${token}', fixed: hush-recipe}}}\n",
			"      volumes:\n", "      volumes:\n        - {name: login, secret: {secretName: login}}\n",
			"data: {mode: fast}\n", "data: {mode: fast}\n---\napiVersion: v1\nkind: Secret\n"+
				"metadata: {name: login, namespace: example-system, annotations: {copy: hush-note}}\nstringData: {password: hush-manifest}\n",
		).Replace(string(files(file)))
		return []byte(text)
	})
	return func(ctx context.Context, c *install.Client) (*install.Result, error) {
		return c.Install(ctx, from, w.complete(opts))
	}
}

func secretChoices() install.Options {
	opts := withPatches("{kind: Secret, metadata: {name: login}, stringData: {more: hush-patch}}",
		"{kind: ServiceAccount, metadata: {name: plugin, labels: {site: a}}}")
	opts.Values, opts.PullSecretFromLogin = map[string]string{"token": "hush-value", "licence": "hush-host", "exporter": "true"}, true
	return opts
}

func asPlan(opts install.Options) install.Options {
	opts.DryRun = true
	return opts
}

// wantPlans has an administrator and a reader plan a command. Both must tell whether there is work, and show no secret.
func (w *world) wantPlans(cmd command, work bool, texts ...string) {
	w.t.Helper()
	for _, rights := range [][]fault{nil, {asReader}} {
		r := w.run(cmd, rights...).succeeds().writesNothing().says(texts...)
		if r.result.NeedsWork() != work || (len(r.result.Unchecked) > 0) != (rights != nil) {
			w.t.Errorf("needs work: %v, want %v; unchecked: %q\n%s", !work, work, r.result.Unchecked, r)
		}
		shown, err := json.Marshal(r.result)
		check(w.t, err)
		w.wantNoSecret("the plan", string(shown)+r.String())
	}
}

func (w *world) wantNoSecret(where, text string) {
	w.t.Helper()
	for _, secret := range []string{"hush", base64.StdEncoding.EncodeToString([]byte("hush-x"))[:6], "push-password"} {
		if strings.Contains(text, secret) {
			w.t.Errorf("%s shows %q:\n%s", where, secret, text)
		}
	}
}

func (w *world) views() []*corev1.ConfigMap {
	return slices.DeleteFunc(memcluster.All[*corev1.ConfigMap](w.Cluster), func(c *corev1.ConfigMap) bool {
		return c.Labels[record.RevisionLabel] == ""
	})
}

func TestAReaderPlansWhatAnAdministratorDoes(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.wantPlans(w.installWithSecret("1.0", asPlan(secretChoices())), true)
		w.run(w.installWithSecret("1.0", secretChoices())).succeeds()
		same := w.installWithSecret("1.0", asPlan(install.Options{}))
		w.wantPlans(same, false)
		w.wantPlans(w.reconcile(asPlan(install.Options{})), false)
		w.wantPlans(w.reconcile(asPlan(install.Options{Values: map[string]string{"logLevel": "debug"}})), true,
			"-        - -log-level=info\n+        - -log-level=debug")
		w.wantPlans(w.reconcile(asPlan(install.Options{Values: map[string]string{"exporter": "false"}})), true, "delete NetworkPolicy")
		w.wantPlans(w.reconcile(asPlan(install.Options{Values: map[string]string{"token": "hush-other"}})), true)
		w.wantPlans(w.reconcile(asPlan(withMode("slow"))), true, "-  mode: fast\n+  mode: slow", "-    site: a")
		w.wantPlans(w.installWithSecret("2.0", asPlan(install.Options{})), true, "create ConfigMap settings-2.0")

		for _, drift := range []func(){
			func() { w.Patch("ConfigMap", exampleNamespace, exampleSettings, `{"data": {"mode": "odd"}}`) },
			func() { w.Delete("ServiceAccount", exampleNamespace, "plugin") },
			func() {
				w.Patch("DaemonSet", exampleNamespace, w.plugin("a").OwnerReferences[0].Name,
					`{"spec": {"template": {"spec": {"containers": [{"name": "plugin", "env": [{"name": "BY", "value": "hand"}]}]}}}}`)
			},
			func() { w.Join(carded("c")) },
		} {
			drift()
			w.settle()
			w.wantPlans(same, true)
			w.run(w.reconcile(install.Options{})).succeeds()
			w.wantPlans(same, false)
		}

		// The copy of the Secret that the first revision lists is gone, which a reader cannot see.
		w.run(w.reconcile(install.Options{Values: map[string]string{"token": "hush-other"}})).succeeds()
		w.wantPlans(same, false)
		w.run(w.reconcile(install.Options{})).succeeds().writesNothingThatLasts()
		w.setDown("c", true)
		w.settle()
		w.wantPlans(same, true)
	})
}

func (r *run) writesNothingThatLasts() {
	r.w.t.Helper()
	if r.result.Changed || slices.ContainsFunc(r.Writes(), func(req memcluster.Request) bool { return req.Resource == "configmaps" }) {
		r.w.t.Errorf("the run wrote %v\n%s", r.Writes(), r)
	}
}

func TestAReaderCannotTestAGuess(t *testing.T) {
	var views [][]byte
	for _, token := range []string{"hush-value", "hush-a-longer-one"} {
		simulate(t, smallFleet(), func(w *world) {
			opts := secretChoices()
			opts.Values["token"] = token
			w.run(w.installWithSecret("1.0", opts)).succeeds()
			for _, obj := range memcluster.All[memcluster.Object](w.Cluster) {
				if _, isSecret := obj.(*corev1.Secret); !isSecret {
					text, err := json.Marshal(obj)
					check(w.t, err)
					w.wantNoSecret(obj.GetName(), string(text))
				}
			}
			rev, err := record.FromView(w.views()[0])
			check(w.t, err)
			text, err := json.Marshal(rev)
			check(w.t, err)
			w.wantNoSecret("the view", string(text))
			views = append(views, text)

			// The right guess gets the answer of a wrong one.
			w.run(w.installWithSecret("1.0", asPlan(opts)), asReader).succeeds().
				says("record a new revision if this differs", "value licence, value token, patch 1 of site.yaml")
		})
	}
	if !bytes.Equal(views[0], views[1]) {
		t.Errorf("the view depends on the secret:\n%s\n%s", views[0], views[1])
	}
}

func TestAReaderIsToldOfWorkWhereverARunWasKilled(t *testing.T) {
	shelf, fleet := newShelf(t), []memcluster.Machine{carded("a")}
	var writes []memcluster.Request
	shelf.simulate(t, fleet, func(w *world) {
		w.given("1.0", install.Options{})
		writes = w.run(w.install("2.0", install.Options{})).succeeds().Writes()
	})
	for i, write := range writes {
		if !strings.HasPrefix(write.Name, example+".v") && (write.Name != "" || write.Resource != "secrets" && write.Resource != "configmaps") {
			continue
		}
		t.Run(fmt.Sprint(i+1, " ", write), func(t *testing.T) {
			shelf.simulate(t, fleet, func(w *world) {
				w.given("1.0", install.Options{})
				w.run(w.install("2.0", install.Options{}), killAfter(i+1))
				w.settle()
				for _, version := range []string{"1.0", "2.0"} {
					cmd := w.install(version, asPlan(install.Options{}))
					if w.run(cmd).succeeds().result.NeedsWork() && !w.run(cmd, asReader).succeeds().result.NeedsWork() {
						w.t.Errorf("only a reader finds nothing to do for %s", version)
					}
				}
				w.given("2.0", install.Options{})
				w.wantPlans(w.install("2.0", asPlan(install.Options{})), false)
			})
		})
	}
}

func TestARefreshGivesViewsToAnInstallThatHasNone(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		noViews := func(r *run) { r.DenyIn(record.Namespace, "create", "configmaps") }
		w.run(w.install("1.0", install.Options{}), noViews).succeeds().says("may see an old state")
		w.run(w.reconcile(install.Options{})).succeeds().writesNothingThatLasts()
		w.run(w.install("1.0", asPlan(install.Options{})), asReader).fails("no view", "status --refresh")

		_, err := w.client().Refresh(w.t.Context(), example, install.RefreshOptions{})
		check(w.t, err)
		w.wantPlans(w.install("1.0", asPlan(install.Options{})), false)
		w.run(w.uninstall(install.UninstallOptions{})).succeeds()
		if left := w.views(); len(left) > 0 {
			t.Errorf("an uninstall leaves the view %s", left[0].Name)
		}
	})
}

func TestANodeRecordQuotesALogWithoutItsSecrets(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		const secret = "container's log"
		w.doom("a", memcluster.Crashes, labelled("app", "example-plugin"))
		w.run(w.installWithSecret("1.0", install.Options{Values: map[string]string{"token": secret}})).fails().says(memcluster.Log)
		stored := w.Get("Node", "", "a").GetAnnotations()[record.NodeAnnotation(example)]
		if !strings.Contains(stored, strings.Replace(memcluster.Log, secret, record.Hidden, 1)) {
			w.t.Errorf("the node's record is %s", stored)
		}
	})
}

func TestAReaderFollowsPoolsAndObjectsThatHaveSecrets(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		objects := func(password string) []install.File {
			text := "{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: default}}\n" +
				"---\n{apiVersion: v1, kind: Secret, metadata: {name: site, namespace: default}, stringData: {password: " + password + "}}"
			return []install.File{{Name: "site.yaml", Data: []byte(text)}}
		}
		pools := []install.Pool{{Name: "second", Selector: corev1.LabelHostname + "=b", Values: map[string]string{"token": "hush-pool"}}}
		w.run(w.installWithSecret("1.0", install.Options{Pools: pools, Objects: objects("hush-site")})).succeeds()
		w.wantPlans(w.installWithSecret("1.0", asPlan(install.Options{})), false)
		w.wantPlans(w.reconcile(asPlan(install.Options{Objects: objects("hush-other")})), true)
		w.run(w.reconcile(asPlan(install.Options{Objects: objects("hush-other")})), asReader).succeeds().says("if this differs", "site's objects")
	})
}
