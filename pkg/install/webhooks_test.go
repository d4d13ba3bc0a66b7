package install_test

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
	"github.com/kubectl-accel/kubectl-accel/test/standin/widgets"
)

const (
	widgetsRule = "resources: [widgets], operations: [CREATE, UPDATE]}\n"
	secretsRule = "{apiGroups: [''], apiVersions: [v1], resources: [secrets, pods], operations: [CREATE, UPDATE]}"
)

// guard is a webhook on Secrets and pods that no server answers.
func guard(ca string) string {
	return "  - {name: guard.widgets.example, sideEffects: None, admissionReviewVersions: [v1], rules: [" + secretsRule + "],\n" +
		"     clientConfig: {" + ca + "service: {namespace: widgets-system, name: nobody}}}\n"
}

func (w *world) wantSecretsWritable() {
	w.Create("{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: default}}")
}

func TestAWebhookThatJoinsAConfigurationGetsNoRulesUntilItHasItsCA(t *testing.T) {
	simulate(t, onePlainNode(), func(w *world) {
		w.givenApp("1")
		w.run(w.installApp("guard", install.Options{}, widgetsRule, widgetsRule+guard(""))).fails("guard.widgets.example has no caBundle")
		hooks := w.Get("ValidatingWebhookConfiguration", "", "widgets").(*admissionv1.ValidatingWebhookConfiguration).Webhooks
		if len(hooks[0].Rules) != 1 || len(hooks[0].ClientConfig.CABundle) == 0 || len(hooks[1].Rules) != 0 {
			w.t.Errorf("want only the first webhook in force: %+v", hooks)
		}
		w.run(rollBackApp).succeeds()
	})
}

func TestARollbackFreesTheClusterFromTheBundlesOwnWebhook(t *testing.T) {
	const config = "---\napiVersion: admissionregistration.k8s.io/v1\n" +
		"kind: ValidatingWebhookConfiguration\nmetadata: {name: guard}\nwebhooks:\n"
	for name, added := range map[string]string{"guard": config + guard("caBundle: Q0E=, "), "widgets": guard("caBundle: Q0E=, ")} {
		simulate(t, onePlainNode(), func(w *world) {
			w.givenApp("1")
			w.run(w.installApp("locks", install.Options{Values: map[string]string{"ledger": "false"}}, widgetsRule, widgetsRule+added)).
				fails("kubectl delete validatingwebhookconfiguration " + name)
			w.run(rollBackApp).succeeds().says("ValidatingWebhookConfiguration " + name)
			w.wantSecretsWritable()
		})
	}
}

// converting gives the definition a second version to store, and a webhook that converts.
func converting(ca string) []string {
	return []string{
		"      storage: true\n", "      storage: false\n",
		"colour: {type: string} # from release 2\n", "colour: {type: string}\n    - {name: v2, served: true, storage: true}\n" +
			"  conversion: {strategy: Webhook, webhook: {clientConfig: {" + ca + "service: {namespace: widgets-system, name: controller}}}}\n",
	}
}

func (w *world) wantStored(version string) {
	w.t.Helper()
	definition := w.Get("CustomResourceDefinition", "", widgets.Definition).(*unstructured.Unstructured)
	if got := render.DefinitionOf(definition).Storage(); got != version {
		w.t.Errorf("%s is stored, want %s", got, version)
	}
}

func TestAVersionIsStoredOnlyOnceItsWebhookCanConvert(t *testing.T) {
	simulate(t, onePlainNode(), func(w *world) {
		w.givenApp("1")
		w.run(w.installApp("no-ca", install.Options{}, converting("")...)).fails("conversion webhook has no caBundle")
		w.wantStored("v1")

		upgrade := w.installApp("converts", install.Options{}, converting("caBundle: Q0E=, ")...)
		w.doom("plain", memcluster.Crashes, labelled("version", "converts"))
		w.run(upgrade).fails().says("there is no rollback to a bundle that lacks v2")
		w.wantStored("v1")
		w.mend("plain")
		w.run(upgrade).succeeds()
		w.wantStored("v2")

		w.run(uninstallApp).succeeds().says("through Service/widgets-system/controller, which is removed", "widgets.v2.widgets.example")
	})
}

func TestAnUndoRerunsOnlyAJobThatWasReplaced(t *testing.T) {
	const audit = "args: [-role=audit]"
	for _, tc := range []struct {
		failing string
		edits   []string
		reruns  bool
	}{
		{"controller", []string{audit, "args: [-role=audit, -v]"}, false},
		{"controller", []string{"name: audit,", "name: review,"}, false},
		{"audit", []string{"labels: {app: audit}", "labels: {app: audit, version: new}"}, true},
	} {
		simulate(t, onePlainNode(), func(w *world) {
			w.givenApp("1")
			w.doom("plain", memcluster.Crashes, func(pod *corev1.Pod) bool {
				return pod.Labels["app"] == tc.failing && pod.Labels["version"] == "new"
			})
			w.run(w.installApp("new", install.Options{}, tc.edits...)).fails()
			w.settle()
			if r := w.run(rollBackApp).succeeds(); strings.Contains(r.String(), "create Job audit") != tc.reruns {
				w.t.Errorf("with %q, want a rerun to be %t\n%s", tc.edits, tc.reruns, r)
			}
		})
	}
}

func TestAControllerOfALaterWaveOutlastsWhatItHolds(t *testing.T) {
	simulate(t, onePlainNode(), func(w *world) {
		w.run(w.installApp("late", install.Options{}, "            - {name: FINALIZES, value: Widget}\n", "",
			"args: [-role=ledger]", "args: [-role=ledger], env: [{name: FINALIZES, value: Widget}]")).succeeds()
		w.settle()
		w.run(uninstallApp).succeeds()
		w.wantObject(false, "Widget", app, "main")
	})
}
