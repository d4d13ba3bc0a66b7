package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// asReader adds to a command the flags that make it a member of the read-only role's group.
func asReader(args ...string) []string {
	return slices.Concat(args, []string{"--as", "reader", "--as-group", "kubectl-accel-readers"})
}

func (o operator) grantReadOnlyRole() {
	role, err := os.ReadFile("../../deploy/rbac-read-only.yaml")
	must(o.Lab, err)
	o.Apply(string(role))
	o.Wait("the role", func() bool { return o.Kubectl(asReader("get", "configmaps", "-n", record.Namespace)...).Status == 0 })
}

// diffs has an administrator and a reader run diff. Both must end with the status, print the texts and write nothing.
func (o operator) diffs(status int, args []string, texts ...string) {
	o.t.Helper()
	args = slices.Concat([]string{"diff"}, args)
	o.equal("writes", o.writesOf(func() {
		for _, command := range [][]string{args, asReader(args...)} {
			wantText(o.Lab, o.Accel(command...).Exits(status).Stdout, texts...)
		}
	}), []string{})
}

// provesReadOnlyRole runs where the example is installed from archive, with a login to its registry.
func (o operator) provesReadOnlyRole(archive string, registry *lab.RegistryServer) {
	login := []string{archive, "--registry-ca-file", registry.CAFile}
	o.grantReadOnlyRole()

	for _, command := range [][]string{{"status"}, {"doctor"}, slices.Concat([]string{"diff"}, login)} {
		wantText(o.Lab, o.Accel(asReader(command...)...).OK(), "Not checked", "whether these Secrets exist")
		wantText(o.Lab, o.Accel(asReader(append(command, "-o", "json")...)...).OK(), `"unchecked": [`)
	}
	history := []string{"history", example.Name, "-o", "json"}
	o.equal("the history", o.Accel(asReader(history...)...).OK(), o.Accel(history...).OK())
	o.diffs(0, login, "Nothing would change")
	o.diffs(1, append(login, "--set", "logLevel=debug"), "-log-level=info\n+", "-log-level=debug", "start ")
	o.diffs(1, []string{buildExample(o.Lab, example.Options{Version: "2.0.0"}), plainHTTP}, "from 1.0.0")
	o.diffs(2, []string{archive, "--set", "nonsense=1"})

	plugin := o.serves("a").OwnerReferences[0].Name
	o.Kubectl("label", "daemonset", plugin, "-n", example.Namespace, record.WorkloadLabel+"-").OK()
	o.diffs(1, nil, "+    "+record.WorkloadLabel)
	o.Accel("install").OK()
	fleet := filepath.Join(o.TempDir(), "fleet.yaml")
	must(o.Lab, os.WriteFile(fleet, []byte(o.Accel("export").OK()), 0o600))
	o.diffs(0, []string{"-f", fleet, "--registry-ca-file", registry.CAFile})

	wantText(o.Lab, o.Accel(asReader("install", archive)...).Exits(1).Stderr, "you lack these rights")
	o.readerOnlyReads()
	views, err := o.Client.CoreV1().ConfigMaps(record.Namespace).List(o.t.Context(), metav1.ListOptions{LabelSelector: record.RevisionLabel})
	must(o.Lab, err)
	o.equal("views", len(views.Items), len(o.history(example.Name)))
	for i := range views.Items {
		rev, err := record.FromView(&views.Items[i])
		must(o.Lab, err)
		text, err := json.Marshal(rev)
		must(o.Lab, err)
		check(o.Lab, !strings.Contains(string(text), registry.Password), "a view holds the password: %s", text)
	}
}

// readerOnlyReads holds all the rules that the API server knows for the reader to reading, and to neither Secrets nor logs.
func (o operator) readerOnlyReads() {
	for _, namespace := range []string{record.Namespace, example.Namespace} {
		wantText(o.Lab, o.Kubectl(asReader("get", "secrets", "-n", namespace)...).Exits(1).Stderr, "Forbidden")
		wantText(o.Lab, o.Kubectl(asReader("create", "configmap", "x", "-n", namespace, "--dry-run=server")...).Exits(1).Stderr, "forbidden")
		rules := strings.Split(strings.TrimSpace(o.Kubectl(asReader("auth", "can-i", "--list", "--no-headers", "-n", namespace)...).OK()), "\n")
		check(o.Lab, len(rules) > 10, "the reader has only the rules %q", rules)
		for _, rule := range rules {
			resource, verbs := strings.Fields(rule)[0], strings.Fields(strings.Trim(rule[strings.LastIndex(rule, "["):], "[] "))
			verbs = slices.DeleteFunc(verbs, func(verb string) bool { return verb == "get" || verb == "list" || verb == "watch" })
			// Every user has the paths, which are in brackets, and may ask about their own rights.
			everyones := strings.HasPrefix(resource, "[") || strings.HasPrefix(resource, "selfsubject")
			check(o.Lab, everyones || len(verbs) == 0 && resource != "secrets" && !strings.ContainsAny(resource, "/*"), "the reader may: %s", rule)
		}
	}
}
