package e2e

import (
	"runtime"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// ascendJob asks for one chip of the eight on train-2, which the plugin gives only if Volcano has chosen it.
const ascendJob = `
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata: {name: train, namespace: default}
spec:
  replicaSpecs:
    Master:
      template:
        spec:
          schedulerName: volcano
          terminationGracePeriodSeconds: 0
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [train-2]}]}]
          containers: [{name: ascend, image: "` + lab.Busybox + `", command: [sleep, "3600"],
            resources: {limits: {huawei.com/Ascend910: "1"}}}]
`

// ascendParts follows Volcano, Ascend Operator, ClusterD and NodeD through the lab in which the deployer's work is taken over.
type ascendParts struct {
	bundle string
	// jobPod is the id, the phase and the restarts of the AscendJob's pod, once it ran.
	jobPod string
}

func (p *ascendParts) install(o operator, flags ...string) lab.Result {
	// The lab's Kubernetes is newer than any that 7.3.0 supports.
	return o.Accel(append([]string{"install", p.bundle, plainHTTP, "--yes", "--set", "scheduler=true", "--set", "operator=true",
		"--set", "clusterd=true", "--set", "nodedDaemon=true", "--set", "allowUnsupportedVolcano=true"}, flags...)...)
}

func ascendJobPod(o operator) string {
	return o.Kubectl("get", "pod", "train-master-0", "-o",
		"jsonpath={.metadata.uid} {.status.phase} {.status.containerStatuses[0].restartCount}").Stdout
}

func (p *ascendParts) wantJobUntouched(o operator) {
	o.t.Helper()
	o.Kubectl("get", "ascendjobs/train", "podgroups/train", "queues/default").OK()
	if now := ascendJobPod(o); now != p.jobPod {
		o.t.Errorf("the job's pod is %q, and was %q", now, p.jobPod)
	}
}

func (p *ascendParts) refusals(o operator) {
	wantText(o.Lab, o.Accel("install", "--yes", "--set", "clusterd=true").Stderr, "7.2.RC1 cannot hold")
	p.bundle = ascendBuild(o.Lab, "7.3.0", ascend.Parts()...)
	o.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: batch-scheduler, namespace: default}, spec: {replicas: 0,
selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: volcanosh/vc-scheduler}]}}}}`)
	wantText(o.Lab, p.install(o, "--adopt", "--set", "allowUnsupportedVolcano=false").Exits(1).Stderr, "UpstreamVolcano", "UnsupportedVolcano")
	o.Kubectl("delete", "deployment", "batch-scheduler").OK()
}

func (p *ascendParts) adoption(o operator) {
	// The deployer's pods never start here, since nobody has imported their images.
	var manifests []string
	// A lab's node may have only two CPUs. With their own requests, these pods would fill the master. A Deployment of ours
	// could then go to a worker, and take the room that the exporter needs there.
	smaller := strings.NewReplacer("cpu: 2000m", "cpu: 200m", "cpu: 500m", "cpu: 50m")
	for _, part := range ascend.Parts() {
		text, err := ascend.PartManifest{Component: part, Release: program.Release("7.3.0"), Arch: runtime.GOARCH, Volcano: "1.9"}.Text()
		if err != nil {
			o.t.Fatal(err)
		}
		manifests = append(manifests, smaller.Replace(text))
	}
	o.Apply("---\n" + strings.Join(manifests, "\n---\n"))
	o.Kubectl("taint", "node", "plain", "node-role.kubernetes.io/control-plane:NoSchedule").OK()
	o.Kubectl("wait", "--for=condition=Established", "crd/ascendjobs.mindxdl.gitee.com").OK()
	o.Apply(ascendJob)

	p.install(o, "--adopt").OK()
	wantText(o.Lab, o.Node("plain").Shell("cd /var/log/mindx-dl; stat -c %n=%u:%a *").OK(),
		"ascend-operator=9000:750", "clusterd=9000:750", "volcano-controller=9000:750", "volcano-scheduler=9000:750")
	o.Wait("NodeD to run on just the nodes with an NPU", func() bool {
		return ascendOwners(o.Lab, "app=noded") == "infer=ours train-1=ours train-2=ours"
	})
	o.Wait("the AscendJob's pod", func() bool { return strings.Contains(ascendJobPod(o), "Running") })
	p.jobPod = ascendJobPod(o)
}

func (p *ascendParts) afterUpgrade(o operator) {
	p.wantJobUntouched(o)
	wantText(o.Lab, o.Kubectl("get", "configmap", "-n", "volcano-system", "volcano-scheduler-configmap", "-o", "yaml").OK(),
		"volcano-npu_v26.1.0")
	o.Kubectl("patch", "configmap", "-n", "cluster-system", "clusterd-config-cm", "-p", `{"data": {"site": "ours"}}`).OK()
	if smoke := o.Accel("doctor", "ascend", "--smoke").OK(); !strings.Contains(smoke, "/dev/davinci") || strings.Contains(smoke, "NotTried") {
		o.t.Errorf("no smoke pod got a chip through Volcano:\n%s", smoke)
	}
	wantText(o.Lab, o.Accel("install", "--dry-run", "--set", "volcano=false").OK(), "volcano changes from true to false", "schedulerName")
}

func (p *ascendParts) uninstall(o operator) {
	o.Accel("uninstall", "ascend", "--yes", "--allow-in-use").OK()
	p.wantJobUntouched(o)
	o.Kubectl("get", "configmap", "-n", "cluster-system", "clusterd-config-cm").OK()
	wantText(o.Lab, o.Kubectl("get", "deployments", "-A", "-o", "jsonpath={..image}").OK(), "volcanosh/vc-scheduler:v1.9.0", "clusterd:v7.3.0")
}
