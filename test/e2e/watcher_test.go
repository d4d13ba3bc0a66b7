package e2e

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

const (
	startupTaint = "example.com/no-devices-yet"
	watcherPods  = "app.kubernetes.io/name=accel-watcher"
)

// joinUnattended has a node join with the startup taint while no command runs, and wants a pod that waits for its device to start.
func (o operator) joinUnattended(node lab.Node, resource string) {
	o.t.Helper()
	o.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: waiting, namespace: default, labels: {app: waiting}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[1]s}
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: %[2]q, resources: {limits: {%[3]s: 1}}}
---
apiVersion: v1
kind: Node
metadata: {name: %[1]s}
spec: {taints: [{key: %[4]s, effect: NoSchedule}]}`, node.Name, lab.Pause, resource, startupTaint))
	watcherLog := func() string { return o.Kubectl("logs", "-n", "accel-system", "-l", watcherPods, "--tail=100").Stdout }
	defer func() {
		if o.t.Failed() {
			o.t.Logf("the watcher's log:\n%s", watcherLog())
		}
	}()
	commands := len(o.Requests())
	o.AddNode(node)
	o.WaitFor(2*time.Minute, "the waiting pod to get its device", func() bool {
		return o.pods("default", "app=waiting")[0].Status.Phase == corev1.PodRunning
	})
	o.equal("requests from the plugin's user", len(o.Requests()), commands)
	o.Wait("an Event on the node", func() bool {
		return o.Kubectl("get", "events", "--field-selector=reason=AccelServed,involvedObject.name="+node.Name, "-o", "name").OK() != ""
	})
	o.equal("whether the watcher lacked a right", strings.Contains(strings.ToLower(watcherLog()), "forbidden"), false)
	o.Kubectl("delete", "pod", "waiting").OK()
}

// watcherGone checks that nothing of the watcher is left, least of all its rights.
func (o operator) watcherGone() {
	o.t.Helper()
	left := o.Kubectl("get", "deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-A", "-o", "name").OK()
	o.equal("whether an object of the watcher is left", strings.Contains(left, "accel-watcher"), false)
	o.equal("the watcher's pods", len(o.pods("accel-system", watcherPods)), 0)
}
