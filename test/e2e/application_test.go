package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/widgets"
)

func buildWidgets(o operator, version string) string {
	dir, reference := o.TempDir(), lab.Registry+"/accel/widgets:"+version
	must(o.Lab, widgets.Recipe(o.t.Context(), dir, version))
	o.Accel("build", dir, "--to", reference, plainHTTP).OK()
	return reference
}

// field reads one field of an object in the operator's namespace.
func (o operator) field(object, path string) string {
	o.t.Helper()
	return o.Kubectl("get", "-n", widgets.Namespace, object, "-o", "jsonpath={"+path+"}").OK()
}

// changed checks that a run made these changes, among others, each given as: action Kind name.
func (o operator) changed(result install.Result, want ...string) {
	o.t.Helper()
	var got strings.Builder
	for _, change := range result.Objects {
		fmt.Fprintln(&got, change.Action, change.Kind, change.Name)
	}
	wantText(o.Lab, got.String(), want...)
}

// TestLifeOfAnApplication follows an operator with a CRD, a webhook and Jobs, and no card, from its plan to its removal.
func TestLifeOfAnApplication(t *testing.T) {
	o := operator{lab.Start(t, lab.Spec{Nodes: []lab.Node{{Name: "a", Proxy: lab.IPTables}}}), t}
	// The API server reaches a webhook's Service through the node.
	o.Run("ip", "route", "add", "10.96.0.0/16", "via", o.Node("a").Address).OK()
	v1, v2 := buildWidgets(o, "1"), buildWidgets(o, "2")
	const mine = "{apiVersion: widgets.example/v1, kind: Widget, metadata: {name: mine, namespace: widgets-system}, " +
		"spec: {size: 2, colour: red}}"

	o.step("a dry run says what it cannot judge", func(o operator) {
		o.equal("writes", o.writesOf(func() {
			wantText(o.Lab, o.Accel("install", v1, plainHTTP, "--dry-run").OK(),
				"Without CustomResourceDefinition/"+widgets.Definition+", the cluster cannot check Widget main.", "StatefulSet/ledger")
		}), []string{})
	})
	o.step("install brings up the server, then its webhook, then what that covers", func(o operator) {
		result := o.result(0, "install", v1, plainHTTP)
		o.equal("workloads", len(result.Workloads), 2)
		o.equal("the widget", o.field("widget/main", ".spec.size"), "1")
		refused := o.Kubectl("patch", "-n", widgets.Namespace, "widget/main", "--type=merge", "-p", `{"spec": {"size": 0}}`).Exits(1)
		wantText(o.Lab, refused.Stderr, "a widget needs a size")
	})
	o.step("an unchanged pass runs no Job again, not even one that has been deleted", func(o operator) {
		o.Wait("the audit's end", func() bool { return len(o.names("jobs", widgets.Namespace)) == 1 })
		o.leavesNothing(func() { o.equal("changed", o.result(0, "install").Changed, false) })
		o.Accel("status", widgets.Name).OK()
	})
	o.step("an upgrade uses a field that only its own CRD and webhook know, and runs its Job", func(o operator) {
		o.changed(o.result(0, "install", v2, plainHTTP), "recreate Job certificate", "update Widget main")
		o.equal("the colour", o.field("widget/main", ".spec.colour"), "green")
		o.Apply(mine)
	})
	o.step("a change that would lose a claim stops the run first", func(o operator) {
		patch := filepath.Join(o.TempDir(), "fast.yaml")
		must(o.Lab, os.WriteFile(patch, []byte("{kind: PersistentVolumeClaim, metadata: {name: ledger}, spec: {storageClassName: fast}}"), 0o600))
		o.leavesNothing(func() {
			wantText(o.Lab, o.Accel("install", "--patch", patch).Exits(1).Stderr, "its data would be lost")
		})
	})
	o.step("a StatefulSet that crashes fails with its log, and atomic brings it back", func(o operator) {
		result := o.result(1, "install", "--arg", "ledger=-no-such-flag", "--atomic")
		wantText(o.Lab, result.Workloads[1].Message, "StatefulSet/widgets-system/ledger", "keeps exiting", "not defined: -no-such-flag")
		o.equal("the ledger", o.field("statefulset/ledger", ".status.readyReplicas"), "1")
		o.equal("revisions", o.revisions(widgets.Name), []string{"1=deployed", "2=deployed", "3=failed", "4=deployed"})
	})
	o.step("a rollback takes no field from a user's resource", func(o operator) {
		o.changed(o.result(0, "rollback", widgets.Name, "1"), "update Deployment controller")
		o.equal("our colour", o.field("widget/main", ".spec.colour"), "")
		o.equal("the user's colour", o.field("widget/mine", ".spec.colour"), "red")
		o.equal("changed", o.result(0, "install").Changed, false)
	})
	settingsAndDrift(o)
	o.step("uninstall lets the controller tidy up, and names what stays", func(o operator) {
		wantText(o.Lab, o.Accel("uninstall", widgets.Name).OK(), "widgets-system/mine", "PersistentVolumeClaim/widgets-system/ledger stays")
		o.equal("widgets", o.names("widgets", widgets.Namespace), []string{"widget.widgets.example/mine"})
		o.equal("left", o.names("pods,deployments,statefulsets,jobs,validatingwebhookconfigurations", widgets.Namespace), []string{})
	})
}
