package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// sharedWorkload begins a recipe's workloads with a ConfigMap that two bundles want.
const sharedWorkload = "workloads:\n  - {name: shared, manifests: shared}\n"

func withSharedObject(o operator, recipeDir string) string {
	must(o.Lab, os.Mkdir(filepath.Join(recipeDir, "shared"), 0o700))
	must(o.Lab, os.WriteFile(filepath.Join(recipeDir, "shared", "map.yaml"),
		[]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, namespace: default}, data: {a: b}}"), 0o600))
	return recipeDir
}

// TestLifeOfABundle follows one bundle from its first survey to its removal.
func TestLifeOfABundle(t *testing.T) {
	large := lab.Node{Name: "b", Card: lab.ExampleX1, Count: x1Cards, Containerd: 2, Labels: map[string]string{"accelerator": "theirs"}}
	large.Prepare = func(d lab.Disk) {
		for i := range 300 {
			d.PCI(fmt.Sprintf("0001:%02x:00.%d", i/8, i%8), lab.Function{Vendor: "8086", Device: fmt.Sprintf("%04x", i), Class: "060400"})
		}
	}
	o := operator{lab.Start(t, lab.Spec{Nodes: []lab.Node{x1Node("a"), large, {Name: "plain"}}}), t}
	v1 := lab.Registry + "/accel/example:1.0.0"
	o.Accel("build", withSharedObject(o, exampleRecipe(o.Lab, example.Options{Edit: func(recipe string) string {
		return strings.Replace(recipe, "workloads:\n", sharedWorkload, 1)
	}})), "--to", v1, plainHTTP).OK()
	o.Kubectl("cordon", "a").OK()
	o.Kubectl("taint", "node", "b", "dedicated=training:NoExecute").OK()

	o.step("a dry run with no facts says so and writes nothing", func(o operator) {
		o.equal("writes", o.writesOf(func() {
			o.ended(o.result(0, "install", v1, plainHTTP, "--dry-run"), "a=Unknown/NoFacts", "b=Unknown/NoFacts", "plain=Unknown/NoFacts")
		}), []string{})
	})
	o.step("discover records the facts that a dry run plans from", func(o operator) {
		o.ended(o.result(0, "discover", v1, plainHTTP), "a=Discovered", "b=Discovered", "plain=NoDevice")
		o.equal("label", o.node("a").Labels["accelerator"], "")
		o.equal("writes", o.writesOf(func() {
			wantText(o.Lab, o.Accel("install", v1, plainHTTP, "--dry-run").OK(),
				"label accelerator=example-x1", "prepare log-folder", "start example-device-plugin-", "+kind: DaemonSet")
		}), []string{})
	})
	o.step("install serves cordoned and tainted nodes and keeps a label that is not ours", func(o operator) {
		result := o.result(0, "install", v1, plainHTTP)
		o.ended(result, "a=Ready", "b=Ready", "plain=NoDevice")
		o.serves("a", "b")
		o.equal("labels", []string{o.node("a").Labels["accelerator"], o.node("b").Labels["accelerator"]}, []string{"example-x1", "theirs"})
		wantText(o.Lab, strings.Join(o.nodeIn(result, "b").Notes, "\n"), "accelerator=theirs was kept")
		o.equal("the log folder", o.Node("a").Run("stat", "-c", "%a", example.LogFolder).OK(), "750\n")
	})
	o.step("a second install writes nothing that lasts", func(o operator) {
		o.leavesNothing(func() { wantText(o.Lab, o.Accel("install", v1, plainHTTP).OK(), "revision 1: nothing changed") })
	})
	o.step("an edit to our DaemonSet is pointed out", func(o operator) {
		set := o.names("daemonsets", example.Namespace)[0]
		o.Kubectl("patch", set, "-n", example.Namespace, "-p", `{"spec": {"minReadySeconds": 1}}`).OK()
		wantText(o.Lab, o.Accel("install", v1, plainHTTP, "--dry-run").OK(), "was edited (by kubectl-patch)", "--patch")
	})
	o.AddNode(x1Node("c"))
	o.step("a dry run does not speak for a node that joined", func(o operator) {
		wantText(o.Lab, o.Accel("install", v1, plainHTTP, "--dry-run").OK(), "What would change on c is not known")
	})
	o.step("a rerun mends drift and serves a node that joined and leaves the rest alone", func(o operator) {
		before := o.pluginUIDs()
		o.Node("a").Run("rmdir", example.LogFolder).OK()
		o.Kubectl("label", "node", "a", "accelerator-").OK()
		result := o.result(0, "install", v1, plainHTTP, "--overwrite-labels")
		o.equal("what was done to a", o.nodeIn(result, "a").Actions, []string{"label accelerator=example-x1", "prepare log-folder"})
		o.equal("what was done to b", o.nodeIn(result, "b").Actions, []string{"label accelerator=example-x1"})
		o.serves("a", "b", "c")
		after := o.pluginUIDs()
		delete(after, "c")
		o.equal("the plugins of a and b", after, before)
		o.equal("history", o.revisions(example.Name), []string{"1=deployed"})
	})
	holder := o.hold("a")
	o.step("values and overrides reach one node and are remembered", func(o operator) {
		patch := filepath.Join(o.TempDir(), "patch.yaml")
		must(o.Lab, os.WriteFile(patch, []byte("\ufeffapiVersion: apps/v1\r\nkind: DaemonSet\r\nmetadata: {name: example-device-plugin}\r\n"+
			"spec: {template: {spec: {containers: [{name: plugin, env: [{name: TUNING, value: 1.10}]}]}}}\r\n"), 0o600))
		before := o.pluginUIDs()
		o.ended(o.result(0, "install", v1, plainHTTP, "-l", "kubernetes.io/hostname=a", "--set", "logLevel=debug",
			"--patch", patch, "--resources", "device-plugin=limits.memory=200Mi"), "a=Ready")
		o.equal("the plugin of b", o.pluginUIDs()["b"], before["b"])
		o.leavesNothing(func() { o.ended(o.result(0, "install", v1, plainHTTP), "a=Ready") })
		wantText(o.Lab, o.Accel("history", example.Name).OK(),
			"-l kubernetes.io/hostname=a; logLevel=debug; --resources device-plugin=limits.memory=200Mi; patch 1 of patch.yaml")
	})
	o.step("a skipped node is cleared, unless the run names other nodes", func(o operator) {
		o.Kubectl("label", "node", "c", "kubectl-accel.dev/skip=true").OK()
		wantOutput(o.Lab, o.Accel("install", v1, plainHTTP, "-l", "kubernetes.io/hostname=a", "--store-port", "6000"), 0,
			"c: labelled kubectl-accel.dev/skip=true but out of scope", "--store-port are not used")
		o.ended(o.result(0, "install", v1, plainHTTP), "a=Ready", "c=Skipped/SkipLabel")
		o.equal("whether c has a plugin", o.pluginUIDs()["c"] != "", false)
	})
	v2 := buildExample(o.Lab, example.Options{Version: "2.0.0"})
	o.step("they carry over to an upgrade of every node which no pod with a device notices", func(o operator) {
		wantText(o.Lab, o.Accel("install", v2, plainHTTP, "--all-nodes", "--dry-run").OK(), ", from 1.0.0", "stop example-device-plugin-",
			"-        image: ", "+        image: ")
		o.Accel("install", v2, plainHTTP, "--all-nodes").OK()
		plugin := o.serves("a", "b").Spec.Containers[0]
		o.equal("the plugin's settings", fmt.Sprint(plugin.Args, plugin.Env[0].Value, plugin.Resources.Limits.Memory()),
			"[-log-level=debug]1.10200Mi")
		now := o.pods("default", "app=training")[0]
		o.equal("the pod that holds a device", []any{now.UID, now.Status.Phase, now.Status.ContainerStatuses[0].RestartCount},
			[]any{holder.UID, "Running", 0})
	})
	o.step("on a terminal it asks first and a no changes nothing", func(o operator) {
		cmd := o.Command("script", "--quiet", "--return", "--command", `"$ACCEL_PLUGIN" install "$BUNDLE" --reset-values `+plainHTTP, os.DevNull)
		cmd.Env = append(cmd.Env, "SHELL=/bin/sh", "BUNDLE="+v2, "KUBECONFIG="+o.KubeconfigOf(lab.PluginUser))
		cmd.Stdin = strings.NewReader("n\n")
		o.leavesNothing(func() {
			wantOutput(o.Lab, o.Exec(cmd), 1, `context "lab"`, "stop example-device-plugin-", "[y/N]", "not confirmed")
		})
	})
	o.step("rollback and history work with the registry down", func(o operator) {
		o.Daemon(lab.RegistryDaemon).Stop()
		defer o.Daemon(lab.RegistryDaemon).Start()
		result := o.result(0, "rollback", example.Name, "1")
		o.equal("version", result.Version, "1.0.0")
		wantText(o.Lab, strings.Join(result.Notes, "\n"), "hosts stay")
		o.equal("the plugin's flags", o.serves("a", "b").Spec.Containers[0].Args, []string{"-log-level=info"})
		o.equal("history", o.revisions(example.Name), []string{"1=deployed", "2=deployed", "3=deployed", "4=deployed"})
	})
	o.step("uninstall refuses while a pod holds a device or a host cannot be purged", func(o operator) {
		o.leavesNothing(func() {
			wantText(o.Lab, o.Accel("uninstall", example.Name).Exits(1).Stderr, "default/training", "--allow-in-use")
			wantOutput(o.Lab, o.Accel("uninstall", example.Name, "--dry-run"), 1, "Plan for example", "default/training")
			wantOutput(o.Lab, o.Accel("uninstall", example.Name, "--purge", "--allow-in-use"), 1, "cannot be purged, so nothing was changed: c.")
		})
		o.Kubectl("label", "node", "c", "kubectl-accel.dev/skip-").OK()
		wantOutput(o.Lab, o.Accel("status"), 3, "c: its skip label was removed, but it is not set up again")
	})
	o.step("uninstall leaves another bundle working", func(o operator) {
		other := lab.Registry + "/accel/other:1"
		dir := exampleRecipe(o.Lab, example.Options{Edit: func(recipe string) string {
			recipe = strings.Replace(recipe, "name: example\n", "name: other\n", 1)
			return recipe[:strings.Index(recipe, "workloads:")] + sharedWorkload
		}})
		o.Accel("build", withSharedObject(o, dir), "--to", other, plainHTTP).OK()
		o.Accel("install", other, plainHTTP).OK()
		o.Accel("uninstall", example.Name, "--purge", "--allow-in-use").OK()
		o.equal("plugins", len(o.plugins()), 0)
		o.equal("the label that both need", o.node("b").Labels["accelerator"], "example-x1")
		o.Node("a").Run("test", "-d", example.LogFolder).OK()
		o.Kubectl("get", "configmap", "shared").OK()
	})
	o.step("the last uninstall restores what was replaced and leaves nothing", func(o operator) {
		o.Accel("uninstall", "other", "--purge").OK()
		o.equal("labels", []string{o.node("a").Labels["accelerator"], o.node("b").Labels["accelerator"]}, []string{"", "theirs"})
		o.equal("marks", append(o.ourMarks("a"), o.ourMarks("plain")...), []string{})
		o.Kubectl("get", "configmap", "shared").Exits(1)
		o.Node("a").Run("test", "-e", "/var/lib/kubectl-accel").Exits(1)
		o.Wait("our namespaces to go", func() bool {
			all := o.Kubectl("get", "namespaces", "-o", "name").OK()
			return !strings.Contains(all, "accel-system") && !strings.Contains(all, example.Namespace)
		})
	})
}
