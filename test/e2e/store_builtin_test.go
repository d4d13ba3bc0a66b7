package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

// TestNoRegistryForBothVendors has the lab's registry switched off.
// The vendors' servers are on the operator's loopback, out of the nodes' reach.
func TestNoRegistryForBothVendors(t *testing.T) {
	l := storeLab(t, lab.Spec{Nodes: []lab.Node{
		{Name: "amd-1", Card: lab.MI300X, Count: 4, Containerd: 2},
		{Name: "cpu-1"},
		{Name: "npu-1", Card: lab.Ascend910B, Proxy: lab.NFTables},
	}})
	inputs := l.TempDir()
	amdFlags, err := amd.Inputs(t.Context(), inputs, registrytest.Start(t))
	check(l, err == nil, "%v", err)
	err = ascend.Inputs{Archs: []string{"amd64"}}.Write(t.Context(), inputs)
	check(l, err == nil, "%v", err)
	downloads := httptest.NewServer(http.NotFoundHandler())
	defer downloads.Close()
	install := slices.Concat([]string{"install", "--set", "downloadURL=" + downloads.URL}, amdFlags)
	runtimes := storeRuntime(l, "amd-1") + storeRuntime(l, "npu-1")
	serving := func(l *lab.Lab) {
		gpus, npus := l.Allocatable("amd-1", "amd.com/gpu"), l.Allocatable("npu-1", "huawei.com/Ascend910")
		check(l, gpus == 4 && npus == 8, "%d GPUs and %d NPUs are allocatable", gpus, npus)
	}
	o := operator{l, t}

	o.step("no card", func(o operator) {
		wantOutput(o.Lab, o.Accel(append(install, "-l", "kubernetes.io/hostname=cpu-1")...), 1, "no card was found on cpu-1",
			"PCI vendor 1002", "PCI vendor 19e5")
		storeGone(o.Lab)
		storeNamespaceGone(o.Lab)
	})
	o.step("an input is missing", func(o operator) {
		zips, _ := filepath.Glob(inputs + "/*npu-exporter*.zip")
		check(o.Lab, len(zips) == 1 && os.Rename(zips[0], zips[0]+".away") == nil, "cannot hide %v", zips)
		wantOutput(o.Lab, o.Accel(install...), 1, "nothing was installed", filepath.Base(zips[0]), "to the same command: amd")
		check(o.Lab, os.Rename(zips[0]+".away", zips[0]) == nil, "cannot restore %v", zips)
		storeGone(o.Lab, "amd-1", "cpu-1", "npu-1")
		storeNamespaceGone(o.Lab)
		nodes := o.Kubectl("get", "nodes", "-o", "yaml").OK()
		check(o.Lab, !strings.Contains(nodes, "kubectl-accel.dev"), "the nodes were changed:\n%s", nodes)
	})
	o.step("a survey by name needs no input", func(o operator) {
		wantOutput(o.Lab, o.Accel("discover", "amd"), 0, "amd-gpu   4", "Discovered", "gfx gfx942")
		storeGone(o.Lab, "amd-1", "cpu-1", "npu-1")
		wantOutput(o.Lab, o.Accel(slices.Concat([]string{"install", "amd", "--dry-run"}, amdFlags)...), 0, "prepare toolkit",
			"start amd-device-plugin-")
	})
	o.step("bare install, stopped between the vendors", func(o operator) {
		first := o.Background(o.AccelCommand(install...))
		o.Wait("the second vendor's turn", func() bool { return first.Done() || strings.Contains(first.Stderr(), "ascend: ") })
		first.Signal(os.Interrupt)
		wantOutput(o.Lab, first.Wait(), 3, "built amd", "for linux/amd64\n", "interrupted")
		wantOutput(o.Lab, o.Accel(install...), 0, "built ascend")
		serving(o.Lab)
		check(o.Lab, runtimes == storeRuntime(o.Lab, "amd-1")+storeRuntime(o.Lab, "npu-1"), "containerd was reconfigured or restarted")
		wantOutput(o.Lab, o.Accel("status"), 0, "Store (the registry inside the cluster): Ready")
		wantOutput(o.Lab, o.Accel("discover", "amd"), 1, "status amd --refresh")
	})
	o.step("built for just what is present", func(o operator) {
		digest := storeStatus(o.Lab).Bundles[0].Digest
		archive := filepath.Join(o.TempDir(), "amd.tar")
		wantOutput(o.Lab, o.Accel(slices.Concat([]string{"build", "amd", "--platform=linux/amd64", "--set=systems=ubuntu-24.04", "--to",
			archive}, amdFlags)...), 0, digest)
	})
	o.step("into a Fleet file", func(o operator) { o.fleetOfBuiltIns(inputs) })
	o.step("uninstall", func(o operator) {
		before := storeStatus(o.Lab).Store.Size
		o.Accel("uninstall", "amd", "--purge").OK()
		after := storeStatus(o.Lab).Store
		check(o.Lab, after.State == "Ready" && after.Size < before, "the store had %d bytes, and now: %s", before, after)
		wantOutput(o.Lab, o.Accel("uninstall", "ascend"), 0, "servertype-", "superPodID-", "kube-system/mindx-dl-deviceinfo-npu-1")
		storeGone(o.Lab, "amd-1", "cpu-1", "npu-1")
		storeNamespaceGone(o.Lab)
	})
	o.step("from a file, and by name", func(o operator) {
		archive := filepath.Join(o.TempDir(), "ascend.tar")
		o.Accel("build", "ascend", "--inputs", inputs, "--platform=linux/amd64", "--to", archive).OK()
		o.Accel(slices.Concat([]string{"install", archive, "amd"}, amdFlags)...).OK()
		serving(o.Lab)

		key, sign := newSigningKey(o.Lab)
		sign(archive)
		o.Accel("install", archive, "--key", key).OK()
		refused := o.Accel("install", "ascend", "--inputs", inputs)
		wantOutput(o.Lab, refused, 1, "has no signature", "--drop-key")
		check(o.Lab, !strings.Contains(refused.Stderr, "surveying"), "the refusal came late:\n%s", refused.Stderr)
		o.fleetOfASignedArchive(archive)
	})
	o.step("the watcher comes only when named, and serves a node that joins", func(o operator) {
		o.watcherGone()
		// Only npu-1 has kube-proxy, through which the watcher reaches the API server.
		o.Kubectl("cordon", "amd-1", "cpu-1").OK()
		wantOutput(o.Lab, o.Accel("install", "watcher", "--set", "startupTaint="+startupTaint), 0, "built watcher")
		o.Kubectl("uncordon", "amd-1", "cpu-1").OK()
		o.joinUnattended(lab.Node{Name: "npu-2", Card: lab.Ascend910B, Proxy: lab.NFTables}, "huawei.com/Ascend910")
		o.Accel("uninstall", "watcher").OK()
		o.watcherGone()
		serving(o.Lab)
	})
}
