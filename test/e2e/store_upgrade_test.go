package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// storeBundleWithoutTLS builds a bundle whose agent does not say that it speaks TLS. Its host step writes the value token.
func storeBundleWithoutTLS(l *lab.Lab) string {
	ctx, built, dir := l.T().Context(), l.TempDir(), l.TempDir()
	l.Accel("build", "--to", built, exampleRecipe(l, example.Options{Edit: strings.NewReplacer(
		"\nvalues:\n", "\nvalues:\n  - {name: token, type: string, stage: install, description: A login, default: none}\n",
		"\nhost:\n", "\nhost:\n  - {name: login, file: {path: /etc/example-token, content: '${token}'}}\n",
	).Replace})).OK()
	b, err := bundle.Open(ctx, bundle.Location{Path: built}, bundle.OpenOptions{})
	must(l, err)
	defer b.Close()
	top, err := layout.ImageIndexFromPath(built)
	must(l, err)
	root, err := top.ImageIndex(v1.Hash{Algorithm: "sha256", Hex: b.Digest.Encoded()})
	must(l, err)
	contents := pack.Contents{Recipe: b.Recipe, Manifests: b.Manifests}
	for _, locked := range b.Lock.Images {
		var index v1.ImageIndex = empty.Index
		for _, p := range locked.Platforms {
			image, err := root.Image(v1.Hash{Algorithm: "sha256", Hex: p.Digest.Encoded()})
			must(l, err)
			config, err := image.ConfigFile()
			must(l, err)
			config.Config.Labels = nil
			image, err = mutate.Config(image, config.Config)
			must(l, err)
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
		}
		contents.Images = append(contents.Images, pack.Image{Name: locked.Name, Index: index})
	}
	repacked, err := pack.Bundle(ctx, contents)
	must(l, err)
	_, err = mirror.Copy(ctx, repacked, bundle.Location{Path: dir}, mirror.Options{})
	must(l, err)
	return dir
}

const openDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: accel-system, labels: {%[2]s, kubectl-accel.dev/store-template: open}}
spec:
  selector: {matchLabels: {%[2]s}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%%}}
  template:
    metadata: {labels: {%[2]s, kubectl-accel.dev/store-template: open}}
    spec:
      hostNetwork: true
      serviceAccountName: accel-store
      nodeSelector: {%[3]s}
      containers:
        - {name: open, image: %[4]s, command: [/openstore, %[5]s],
           volumeMounts: [{name: program, mountPath: /openstore}, {name: data, mountPath: %[6]s}]}
      volumes: [{name: program, hostPath: {path: /usr/local/bin/openstore}}, {name: data, hostPath: {path: %[6]s}}]
`

// storeToFormat1 turns the store on the first of the nodes into one with a record of format 1: no key, and plain HTTP for all.
func storeToFormat1(l *lab.Lab, nodes ...string) {
	program, err := standin.Compile(l.T().Context(), "test/standin/openstore", runtime.GOARCH)
	must(l, err)
	for _, node := range nodes {
		l.Node(node).Disk().Copy("/usr/local/bin/openstore", program)
		l.Node(node).Run("chmod", "755", "/usr/local/bin/openstore").OK()
	}
	l.Node(nodes[0]).Run("chmod", "755", storeDir).OK()
	l.Kubectl("delete", "-n", "accel-system", "daemonsets,secrets", "-l", "kubectl-accel.dev/store-part", "--cascade=foreground").OK()
	record := strings.NewReplacer(`,"tls":true`, "", `"formatVersion":2`, `"formatVersion":1`).Replace(storeRecord(l))
	l.Kubectl("patch", "-n", "accel-system", "configmap", "accel-store", "-p", fmt.Sprintf(`{"data":{"store.json":%q}}`, record)).OK()

	hash := l.Kubectl("get", "node", nodes[0], "-o", `jsonpath={.metadata.labels.kubectl-accel\.dev/store-base}`).OK()
	base, server := fmt.Sprintf("kubectl-accel.dev/store-base: %q", hash), l.Node(nodes[0]).Address+":5731"
	apply := l.Command("kubectl", "apply", "--server-side", "--field-manager=kubectl-accel", "--filename=-")
	apply.Stdin = strings.NewReader(
		fmt.Sprintf(openDaemonSet, "accel-store", "kubectl-accel.dev/store-part: server", "kubernetes.io/hostname: "+nodes[0], lab.Pause,
			server, storeDir) + "---" +
			fmt.Sprintf(openDaemonSet, "accel-store-forwarder-"+hash, "kubectl-accel.dev/store-part: forwarder, "+base, base, lab.Pause,
				storeAddress+", "+server, "/tmp"))
	l.Exec(apply).OK()
}

func storeRecord(l *lab.Lab) string {
	return l.Kubectl("get", "-n", "accel-system", "configmap", "accel-store", "-o", `jsonpath={.data.store\.json}`).OK()
}

// oneWriteEach returns a flag with which a run gets one lasting write through, and then none, as if it had been killed.
// next lets the following run make one, and returns the last that was made.
func oneWriteEach(l *lab.Lab) (flag string, next func() string) {
	config := rest.CopyConfig(l.Config)
	config.NextProtos = []string{"http/1.1"} // for exec
	target, err := url.Parse(config.Host)
	must(l, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	must(l, err)
	var made atomic.Pointer[string]
	passing := regexp.MustCompile(`reviews|/leases|dryRun=|/exec`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && !passing.MatchString(r.RequestURI) && !made.CompareAndSwap(nil, new(r.Method+" "+r.URL.Path)) {
			http.Error(w, "the run ends here", http.StatusGone)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	l.T().Cleanup(server.Close)
	kubeconfig := filepath.Join(l.TempDir(), "kubeconfig")
	must(l, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"lab": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"lab": {Cluster: "lab"}}, CurrentContext: "lab",
	}, kubeconfig))
	return "--kubeconfig=" + kubeconfig, func() string {
		last := made.Swap(nil)
		check(l, last != nil, "the run wrote nothing")
		return *last
	}
}

// TestStoreUpgrade takes over an open store, whose bundle has no agent that could close it.
func TestStoreUpgrade(t *testing.T) {
	l := storeLab(t, lab.Spec{Nodes: []lab.Node{storeNode("a"), storeNode("b")}})
	o, old := operator{l, t}, storeBundleWithoutTLS(l)
	var plugins, manifest string
	direct := l.Node("a").Address + ":5731"
	reads := func(l *lab.Lab, address string) bool {
		return l.Node("b").Run("busybox", "wget", "-qO-", "http://"+address+manifest).Status == 0
	}

	o.step("such a bundle gets a closed store, and its values stay out of pods", func(o operator) {
		tasks := o.Background(o.Command("kubectl", "get", "pods", "-A", "-l", "kubectl-accel.dev/task", "--watch", "-o",
			`jsonpath={.spec.containers[0].command}{"\n"}`))
		o.Accel("install", old, "--store-node=a", "--set=token=swordfish").OK()
		tasks.Kill()
		wantText(o.Lab, tasks.Stdout(), "$(ACCEL_TASK)")
		wantText(o.Lab, o.Node("b").Run("cat", "/etc/example-token").OK(), "swordfish")
		check(o.Lab, o.Kubectl("get", "secrets", "-A", "-l", "kubectl-accel.dev/task", "-o", "name").OK() == "", "a task's Secret is left")
		plugins, manifest = storePods(o.Lab, example.Namespace), storeImagePath(o.Lab)
		check(o.Lab, reads(o.Lab, storeAddress) && !reads(o.Lab, direct), "the store does not serve its forwarders alone")
		wantText(o.Lab, storeRecord(o.Lab), `"bundle":""`)
	})
	o.step("status tells of an open store", func(o operator) {
		storeToFormat1(o.Lab, "a", "b")
		o.Wait("the open store", func() bool {
			return reads(o.Lab, direct) && reads(o.Lab, storeAddress) && storeStatus(o.Lab).Store.State == "Ready"
		})
		wantOutput(o.Lab, o.Accel("status"), 0, "It answers anyone")
	})
	o.step("nodes pull wherever the upgrade stops", func(o operator) {
		flag, next := oneWriteEach(o.Lab)
		for {
			o.Accel("install", flag)
			last := next()
			o.t.Logf("stopped after %s", last)
			if last == "DELETE /api/v1/namespaces/accel-system/pods" {
				break
			}
			check(o.Lab, reads(o.Lab, storeAddress) && storeStatus(o.Lab).Store.Insecure,
				"after %s nodes cannot pull, or the store passes for closed", last)
		}
		o.Wait("the closed store, with no further run", func() bool { return !reads(o.Lab, direct) && reads(o.Lab, storeAddress) })
		wantText(o.Lab, o.Node("a").Run("stat", "-c", "%a", storeDir).OK(), "750")
		wantText(o.Lab, storeRecord(o.Lab), `"formatVersion":2`)
	})
	o.step("the bundle does not open it again", func(o operator) {
		o.Accel("install").OK()
		pods := storePods(o.Lab, "accel-system")
		o.Accel("install", old).OK()
		check(o.Lab, pods == storePods(o.Lab, "accel-system") && !storeStatus(o.Lab).Store.Insecure, "the store's pods were\n%s", pods)
		check(o.Lab, plugins == storePods(o.Lab, example.Namespace), "the plugins were\n%s", plugins)
	})
	o.step("the store moves with its data", func(o operator) {
		o.Accel("install", "--store-node=b").OK()
		store := storeStatus(o.Lab).Store
		check(o.Lab, store.Node == "b" && store.State == "Ready" && reads(o.Lab, storeAddress), "%s", store)
		o.Node("a").Run("test", "!", "-e", storeDir).OK()
	})
}
