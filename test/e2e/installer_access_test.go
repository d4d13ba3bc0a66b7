package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// TestAccess covers what stands between the plugin, the registry and the nodes: trust, logins, keys and rights.
func TestAccess(t *testing.T) {
	a := x1Node("a")
	a.Proxy = lab.NFTables // The watcher reaches the API server through its Service.
	o := operator{lab.Start(t, lab.Spec{Nodes: []lab.Node{a, {Name: "npu", Card: lab.Ascend910B, Count: 2, Containerd: 2}}}), t}
	// The namespace is not the plugin's, so the failures below need not wait for it to go and come.
	o.Kubectl("create", "namespace", "accel-system").OK()
	archive := filepath.Join(o.TempDir(), "example.tar")
	o.Accel("build", exampleRecipe(o.Lab, example.Options{}), "--to", archive).OK()
	untouched := func(o operator) {
		o.t.Helper()
		o.equal("marks on the node", o.ourMarks("a"), []string{})
		o.equal("Secrets", o.names("secrets", "accel-system"), []string{})
	}

	o.step("a loopback registry is refused", func(o operator) {
		wantText(o.Lab, o.Accel("install", archive, "--registry", "127.0.0.1:5000/accel/example").Exits(1).Stderr, "--registry-node-address")
		untouched(o)
	})
	o.step("a plain-HTTP registry that nodes do not know gets the file to write", func(o operator) {
		r := o.AddRegistry(lab.RegistrySpec{Port: 5001, Untrusted: true})
		wantText(o.Lab, o.Accel("install", archive, "--registry", r.Address+"/accel/example", plainHTTP).Exits(1).Stderr,
			"nothing was changed", "HTTP response to HTTPS client", "/etc/containerd/certs.d/"+r.Address+"/hosts.toml",
			`server = "http://`+r.Address+`"`)
		untouched(o)
	})

	private := o.AddRegistry(lab.RegistrySpec{Port: 5443, TLS: true, Login: true, Untrusted: true})
	o.Login(private)
	install := []string{"install", archive, "--registry-ca-file", private.CAFile}
	toPrivate := append(install[:len(install):len(install)], "--registry", private.Address+"/accel/example")
	o.step("so does an untrusted certificate and the advice works", func(o operator) {
		advice := o.Accel(toPrivate...).Exits(1).Stderr
		dir := "/etc/containerd/certs.d/" + private.Address
		wantText(o.Lab, advice, "x509", dir+"/ca.crt")
		_, hosts, _ := strings.Cut(advice, dir+"/hosts.toml:\n")
		hosts, _, _ = strings.Cut(hosts, "containerd reads it")
		for _, node := range []string{"a", "npu"} {
			o.Node(node).Disk().Copy(dir+"/ca.crt", private.CAFile)
			o.Node(node).Disk().Write(dir+"/hosts.toml", hosts, 0o644)
		}
		wantText(o.Lab, o.Accel(toPrivate...).Exits(1).Stderr, "--registry-pull-secret")
		untouched(o)
	})
	o.step("Pod Security admission is met before anything changes", func(o operator) {
		o.PullSecret(private, "default", "pull")
		toPrivate = append(toPrivate, "--registry-pull-secret", "default/pull")
		o.Kubectl("create", "namespace", example.Namespace).OK()
		for _, namespace := range []string{"accel-system", example.Namespace} {
			o.Kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline").OK()
			cure := "kubectl label namespace " + namespace + " --overwrite pod-security.kubernetes.io/enforce=privileged"
			wantText(o.Lab, o.Accel(toPrivate...).Exits(1).Stderr, "nothing was changed", cure)
			untouched(o)
			o.Kubectl(strings.Fields(cure)[1:]...).OK()
		}
	})
	copyOfLogin := func(o operator) string {
		secrets, err := o.Client.CoreV1().Secrets(example.Namespace).List(o.t.Context(), metav1.ListOptions{})
		must(o.Lab, err)
		o.equal("pull secrets beside the plugin", len(secrets.Items), 1)
		return string(secrets.Items[0].Data[".dockerconfigjson"])
	}
	o.step("the pull secret is copied and then refreshed by a rerun with no flags", func(o operator) {
		o.Accel(toPrivate...).OK()
		o.serves("a")
		secret, err := o.Client.CoreV1().Secrets("default").Get(o.t.Context(), "pull", metav1.GetOptions{})
		must(o.Lab, err)
		rotated := string(secret.Data[".dockerconfigjson"]) + "\n"
		secret.Data[".dockerconfigjson"] = []byte(rotated)
		_, err = o.Client.CoreV1().Secrets("default").Update(o.t.Context(), secret, metav1.UpdateOptions{})
		must(o.Lab, err)
		plan := o.Accel(append(install, "--dry-run")...).OK()
		if wantText(o.Lab, plan, "(hidden"); strings.Contains(plan, ".dockerconfigjson") {
			o.t.Fatalf("the plan shows a login:\n%s", plan)
		}
		before := o.pluginUIDs()
		o.Accel(install...).OK()
		o.equal("the copy", copyOfLogin(o), rotated)
		o.equal("the plugin", o.pluginUIDs(), before)
	})
	o.step("one made from the local login comes with a warning", func(o operator) {
		run := o.Accel(append(install, "--registry-pull-secret-from-login")...).Exits(0)
		if wantText(o.Lab, run.Stderr, "push rights"); strings.Contains(run.Stderr+run.Stdout, private.Password) {
			o.t.Fatal("the password was printed")
		}
		wantText(o.Lab, copyOfLogin(o), private.Address)
	})
	o.step("the read-only role serves four commands, and gives no secret away", func(o operator) { o.provesReadOnlyRole(archive, private) })
	o.step("a key is enforced and remembered", func(o operator) {
		public, sign := newSigningKey(o.Lab)
		key := []string{"--key", public}
		withKey, reconcile := slices.Concat(install, key), slices.Concat([]string{"install", "--registry-ca-file", private.CAFile}, key)
		requests := len(o.Requests())
		wantText(o.Lab, o.Accel(withKey...).Exits(1).Stderr, "sign")
		o.equal("requests to the cluster", len(o.Requests()), requests)
		onInstalled := [][]string{{"status", "--refresh"}, {"doctor", "--smoke"}, {"rollback", example.Name},
			{"uninstall", example.Name, "--purge"}}
		o.equal("writes for a bundle that was installed unsigned", o.writesOf(func() {
			wantText(o.Lab, o.Accel(reconcile...).Exits(1).Stderr, "is not yet verified", "sign")
			for _, command := range onInstalled {
				wantText(o.Lab, o.Accel(slices.Concat(command, key)...).Exits(1).Stderr, "not verified with this key")
			}
		}), []string{})

		sign(archive)
		o.Accel("mirror", archive, private.Address+"/accel/example", "--registry-ca-file", private.CAFile).OK()
		o.Accel(reconcile...).OK()
		o.Accel(slices.Concat(onInstalled[0], key)...).OK()
		wantText(o.Lab, o.Accel("rollback", example.Name).OK(), "was not verified")
		o.Accel(withKey...).OK()
		var verified []bool
		for _, rev := range o.history(example.Name) {
			verified = append(verified, rev.Verified)
		}
		o.equal("which revisions are verified", verified, []bool{false, false, true, false, true})

		unsigned := buildExample(o.Lab, example.Options{Version: "2.0.0"})
		o.leavesNothing(func() { wantText(o.Lab, o.Accel("install", unsigned, plainHTTP).Exits(1).Stderr, "--drop-key") })
		o.Accel("install", unsigned, "--registry", lab.Registry+"/accel/example", plainHTTP, "--drop-key").OK()
		o.serves("a")
		o.equal("pull secrets that nothing uses", o.names("secrets", example.Namespace), []string{})
	})

	o.step("missing rights are listed and the shipped role has all that is needed", func(o operator) {
		inputs, reference := o.TempDir(), lab.Registry+"/accel/ascend:1"
		must(o.Lab, ascend.Inputs{Archs: []string{"amd64"}}.Write(o.t.Context(), inputs))
		o.Accel("build", "ascend", "--inputs", inputs, "--platform", "linux/amd64", "--to", reference, plainHTTP).OK()
		limited := func(args ...string) lab.Result {
			return o.Accel(append(args, "--kubeconfig", o.KubeconfigOf(lab.LimitedUser))...)
		}
		o.equal("writes", o.writesOf(func() {
			wantText(o.Lab, limited("install", reference, plainHTTP).Exits(1).Stderr,
				"list, watch, patch nodes (cluster-wide)", "daemonsets.apps in namespace kube-system", "jobs.batch in namespace accel-system")
		}), []string{})

		role, err := os.ReadFile("../../deploy/rbac.yaml")
		must(o.Lab, err)
		o.Apply(strings.ReplaceAll(string(role), "kind: Group, name: kubectl-accel", "kind: User, name: "+string(lab.LimitedUser)))
		limited("install", reference, plainHTTP).OK()
		o.equal("devices", o.Allocatable("npu", "huawei.com/Ascend910"), 2)
		o.diffs(0, []string{reference, plainHTTP})
		for _, command := range []string{"status ascend --refresh", "doctor ascend --smoke", "history ascend", "uninstall ascend --purge"} {
			limited(strings.Fields(command)...).OK()
		}
		o.equal("DaemonSets", o.names("daemonsets", "kube-system"), []string{})
	})

	o.step("the watcher is signed, mirrored and upgraded like any bundle, and serves a node that joins", func(o operator) {
		limited := func(args ...string) lab.Result {
			return o.Accel(append(args, "--kubeconfig", o.KubeconfigOf(lab.LimitedUser))...)
		}
		o.Accel(toPrivate...).OK()
		o.Kubectl("cordon", "npu").OK()
		watcher := filepath.Join(o.TempDir(), "watcher.tar")
		o.Accel("build", "watcher", "--to", watcher).OK()
		key, sign := newSigningKey(o.Lab)
		sign(watcher)
		install := []string{"install", watcher, "--key", key, "--registry", lab.Registry + "/accel/watcher", plainHTTP}
		limited(install...).OK()
		limited(append(install, "--set", "startupTaint="+startupTaint)...).OK()

		late := x1Node("late")
		late.Prepare = func(d lab.Disk) { d.Trust(private.Address, private.CAFile) }
		o.joinUnattended(late, example.Resource)
		limited("uninstall", "watcher").OK()
		o.watcherGone()
		o.serves("a", "late")
	})
	o.step("a node that joins a pool is moved, in the same revision", func(o operator) {
		file := filepath.Join(o.TempDir(), "fleet.yaml")
		must(o.Lab, os.WriteFile(file, []byte(`{apiVersion: kubectl-accel.dev/v1, kind: Fleet, registry: "`+lab.Registry+`/accel", bundles: [{
  source: "`+archive+`", selector: kubernetes.io/hostname=a,
  pools: [{name: loud, selector: pool=loud, values: {logLevel: debug}}]}]}`), 0o600))
		revision := o.result(0, "install", "-f", file, plainHTTP).Revision
		o.Kubectl("label", "node", "a", "pool=loud").OK()
		wantText(o.Lab, o.Accel("status", example.Name).Stdout, "POOL", "loud", "PoolChanged")
		moved := o.result(0, "install")
		o.equal("the revision and the pool", []any{moved.Revision, o.nodeIn(moved, "a").Pool}, []any{revision, "loud"})
		o.equal("the plugin's flags", o.plugins()["a"].Spec.Containers[0].Args, []string{"-log-level=debug"})
	})
}
