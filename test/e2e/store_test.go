package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/link"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

func storeNode(name string) lab.Node { return lab.Node{Name: name, Card: lab.ExampleX1, Count: 2} }

// storeDropImages removes all that a node has pulled, as its kubelet does when the disk is short.
func storeDropImages(l *lab.Lab, node string) {
	l.Node(node).Shell("ctr -n k8s.io images ls | grep -v lab/pause |" +
		" grep -v $(ctr -n k8s.io images ls | awk '/lab.pause/ {print $3; exit}') |" +
		" awk 'NR > 1 {print $1}' | xargs ctr -n k8s.io images rm --sync").OK()
}

// storePulledAgain waits until the node runs the plugin from an image that it has pulled.
func storePulledAgain(l *lab.Lab, node string) {
	l.T().Helper()
	l.Wait("the plugin on "+node, func() bool {
		return strings.Contains(l.Node(node).Run("ctr", "-n", "k8s.io", "images", "ls", "-q").Stdout, storeAddress+"/example") &&
			l.Node(node).Run("pgrep", "-x", "device-plugin").Status == 0 && l.Allocatable(node, example.Resource) == 2
	})
}

// TestStore follows one store through its life, with no kube-proxy and the lab's registry switched off.
func TestStore(t *testing.T) {
	l := storeLab(t, lab.Spec{Nodes: []lab.Node{storeNode("a"), storeNode("b")}, NodeGrace: 12 * time.Second})
	first, firstSize := storeArchive(l, "1.0.0", 40<<20)
	second, secondSize := storeArchive(l, "1.1.0", 0)
	key, sign := newSigningKey(l)
	sign(first)
	var firstDigest string
	wire := link.Start(l)
	o := operator{l, t}
	join := l.AddNode // for the whole test, not one stage

	o.step("discover starts no store", func(o operator) {
		wantOutput(o.Lab, o.Accel("discover", first), 0, "Discovered")
		storeGone(o.Lab, "a", "b")
	})
	o.step("a port clash is found early", func(o operator) {
		o.Node("b").Shell("systemd-run --unit squatter busybox httpd -f -p 5731").OK()
		wantOutput(o.Lab, o.Accel("install", first, wire.Flag), 1, "b: another program on the node listens on "+storeAddress, "--store-port")
		check(o.Lab, wire.Take() < firstSize/4, "the bundle was sent all the same")
		storeGone(o.Lab, "a", "b")
		o.Node("b").Run("systemctl", "stop", "squatter").OK()
	})
	o.step("the bundle crosses once, though the link breaks and the plugin stops", func(o operator) {
		canary := []string{"install", first, "-l", "kubernetes.io/hostname=a", wire.Flag}
		cut := wire.CutAt(firstSize / 2)
		p := o.Background(o.AccelCommand(canary...))
		o.Wait("the cut", func() bool { return len(cut) > 0 || p.Done() })
		p.Signal(os.Interrupt)
		wantOutput(o.Lab, p.Wait(), 1, "interrupted")
		<-cut
		wire.CutAt(firstSize * 3 / 4)
		o.Accel(canary...).OK()
		sent := wire.Take()
		o.t.Logf("sent %d bytes for a bundle of %d", sent, firstSize)
		// What was in the buffers at a cut is sent again.
		check(o.Lab, len(cut) == 1 && sent < firstSize*5/4, "sent %d bytes for a bundle of %d", sent, firstSize)
	})
	o.step("a bare rerun changes nothing, and does not spread the canary", func(o operator) {
		before := len(o.Requests())
		o.Accel("install").OK()
		for _, r := range o.Requests()[before:] {
			lasts := slices.Contains([]string{"nodes", "daemonsets", "configmaps", "secrets"}, r.Resource)
			check(o.Lab, !lasts || !r.Writes(), "the rerun wrote: %+v", r)
		}
		pods := storePods(o.Lab, "accel-system") + storePods(o.Lab, example.Namespace)
		check(o.Lab, !strings.Contains("\n"+pods, "\nb "), "the node out of scope has pods:\n%s", pods)
	})
	o.step("a node's runtime can read images, and no one more", func(o operator) {
		a, image, wget := o.Node("a"), storeImagePath(o.Lab), "busybox wget -qO- http://"
		wantOutput(o.Lab, a.Shell(wget+storeAddress+image), 0, "schemaVersion")
		wantOutput(o.Lab, a.Shell(wget+storeAddress+"/v2/example/manifests/"+storeStatus(o.Lab).Bundles[0].Digest), 1, "404")
		wantOutput(o.Lab, a.Shell(wget+storeAddress+"/sync --post-data={}"), 1, "405")
		wantOutput(o.Lab, a.Shell(wget+a.Address+":5731"+image), 1, "400")
		const user = "setpriv --reuid=1000 --regid=1000 --clear-groups "
		wantOutput(o.Lab, a.Shell(user+wget+storeAddress+image), 1, "403")
		wantOutput(o.Lab, a.Shell(user+"ls "+storeDir), 2, "Permission denied")
		wantOutput(o.Lab, o.Accel("install", first, "--kubeconfig", o.KubeconfigOf(lab.LimitedUser)), 1, "you lack these rights")
	})
	o.step("an upgrade sends only new blobs", func(o operator) {
		firstDigest = storeStatus(o.Lab).Bundles[0].Digest
		o.Accel("install", second, "--all-nodes", wire.Flag).OK()
		sent := wire.Take()
		// The base and both agents are in the store already.
		check(o.Lab, sent < secondSize-7<<20, "sent %d bytes for a bundle of %d", sent, secondSize)
	})
	o.step("a reader's diff needs neither the store's key nor exec", func(o operator) {
		o.grantReadOnlyRole()
		o.diffs(0, []string{second})
		o.diffs(1, []string{first}, "from 1.1.0")
		wantOutput(o.Lab, o.Accel(asReader("status")...), 0, "Ready")
	})
	o.step("a cold start with the images gone", func(o operator) {
		for _, node := range []string{"a", "b"} {
			storeDropImages(o.Lab, node)
			o.Node(node).Stop()
		}
		o.Daemon(lab.APIServer).Restart()
		o.Node("b").Start()
		o.Node("a").Start()
		storePulledAgain(o.Lab, "a")
		storePulledAgain(o.Lab, "b")
	})
	o.step("a node that joins is served by a rerun, unless it cannot be", func(o operator) {
		c, d := join(storeNode("c")), join(lab.Node{Name: "d"})
		c.Run("mv", "/usr/bin/gzip", "/").OK()
		route := "prohibit " + o.Node("a").Address
		d.Shell("ip route add " + route).OK()
		wantOutput(o.Lab, o.Accel("install"), 3, "the node has no gzip", "cannot reach the store on node a", "allow TCP port 5731")
		d.Shell("ip route del " + route).OK()
		c.Run("mv", "/gzip", "/usr/bin").OK()
		o.Accel("install").OK()
		check(o.Lab, o.Allocatable("c", example.Resource) == 2, "the new node has no devices")
	})
	o.step("a lost store is refilled", func(o operator) {
		plugins := storePods(o.Lab, example.Namespace)
		o.Node("a").Stop()
		o.Wait("status to say so", func() bool { return storeStatus(o.Lab).Store.State == "Lost" })
		wantOutput(o.Lab, o.Accel("status"), 3, "Device plugins keep running")
		wantOutput(o.Lab, o.Accel("install", second), 3, "starting a registry inside the cluster, on node b")
		check(o.Lab, storeStatus(o.Lab).Store.State == "Ready" && plugins == storePods(o.Lab, example.Namespace), "the plugins were\n%s", plugins)
		o.Node("a").Start()
	})
	o.step("the move to a real registry", func(o operator) {
		o.Daemon(lab.RegistryDaemon).Start()
		moved := o.Accel("install", "--registry", lab.Registry+"/accel/example", plainHTTP)
		wantOutput(o.Lab, moved, 0, "removing the registry inside the cluster")
		// Only the first store had this one, and its signature.
		verified := o.Accel("verify", lab.Registry+"/accel/example@"+firstDigest, "--key", key, plainHTTP)
		wantOutput(o.Lab, verified, 0, "for the bundle and for each image")
		check(o.Lab, !strings.Contains(moved.Stderr, "UnhandledError"), "the client's log shows:\n%s", moved.Stderr)
		storeGone(o.Lab, "a", "b", "c", "d")
		report := storeStatus(o.Lab)
		check(o.Lab, report.Store == nil && report.Bundles[0].Healthy &&
			report.Bundles[0].Repository == lab.Registry+"/accel/example", "%+v", report)
	})
}
