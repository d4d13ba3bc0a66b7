apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: watcher
# A build puts the version of the plugin that runs it in place of this.
version: source
description: Runs 'install --watch' in the cluster, to set up nodes when they join. Its account is root on every node.
platforms: [linux/amd64, linux/arm64]

values:
  - name: version
    type: string
    stage: build
    description: Release of kubectl accel, such as v0.1.0. Taken from the archives' names if there are any, or else from the running program.
    detect: &release kubectl-accel_${version}_linux_${arch}.tar.gz
  - {name: downloadURL, type: string, stage: build, default: "https://github.com/kubectl-accel/kubectl-accel/releases/download",
     description: Where to fetch archives that are not among the inputs.}

  - {name: startupTaint, type: string, stage: install,
     description: "Key of a taint to remove from each node once its devices are verified, or it is known to have none."}
  - {name: allowRuntimeRestart, type: bool, stage: install, default: false,
     description: Let the watcher edit and restart the container runtime of a node that it sets up.}
  - {name: timeout, type: string, stage: install, default: 5m, description: How long each step on a node may take.}
  - {name: port, type: int, stage: install, default: 9740, description: "Port of /healthz, /readyz and /metrics."}
  - {name: monitor, type: bool, stage: install, default: false, defaults: [{when: {cluster.podMonitor: true}, value: true}],
     description: Add a PodMonitor. On by default where the cluster knows that kind.}
  - {name: monitorLabels, type: map, stage: install,
     description: "Labels by which Prometheus selects the monitor, such as release=prometheus."}

# A release cannot hold its own checksum, so none is pinned.
downloads:
  - file: *release
    url: ${downloadURL}/${version}/kubectl-accel_${version}_linux_${arch}.tar.gz

images:
  - name: watcher
    base: scratch
    users: [{name: watcher, uid: 65532, gid: 65532}]
    files: [{archive: *release, path: kubectl-accel, to: /kubectl-accel, mode: "0555"}]
    user: "65532:65532"
    entrypoint: [/kubectl-accel]

cluster:
  - {name: podMonitor, api: {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor}}

workloads:
  - name: watcher
    manifests: manifests/watcher
    scope: cluster
    patches:
      - kind: Deployment
        args: ["--listen=:${port}", "--timeout=${timeout}"]
        merge: {spec: {template: {spec: {containers: [{name: watcher, ports: [{name: http, containerPort: "${port}"}]}]}}}}
      - {kind: Deployment, when: {allowRuntimeRestart: true}, args: [--allow-runtime-restart]}
      # The pod must run on a node that still has the taint, since every node may have it.
      - kind: Deployment
        when: {startupTaint: {exists: true}}
        args: ["--startup-taint=${startupTaint}"]
        merge: {spec: {template: {spec: {tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists},
          {key: node-role.kubernetes.io/master, operator: Exists}, {key: CriticalAddonsOnly, operator: Exists},
          {key: "${startupTaint}", operator: Exists}]}}}}

  - name: monitor
    manifests: manifests/monitor
    scope: cluster
    when: {monitor: true}
    patches: [{kind: PodMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]
