# Every key, in each of its forms.
apiVersion: kubectl-accel.dev/v1
kind: Fleet
registry: harbor.example/accel
registryNodeAddress: harbor.inside:5000
registryPullSecret: default/harbor
storeNode: cpu-1
storePort: 5000
storeImage: pause:3.10
bundles:
  - source: ./ascend.tar
    key: cosign.pub
    selector: site=a
    inventory: {master: cp-1, worker: [npu-1, 192.0.2.7]}
    values:
      volcano: true
      version: 7.10
      monitorLabels: {release: prometheus, team: 010}
      systems: [el9, ubuntu-24.04]
      note: ""
    args: &quiet {device-plugin: [-logLevel=1]}
    resources:
      exporter: {limits: {memory: 2Gi}, requests: {cpu: 0.5}}
    tolerations:
      - pool=infer:NoSchedule
      - {key: busy, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    patches:
      - site.yaml
      - target: {kind: DaemonSet}
        patch: {metadata: {labels: {rack: 1.10}}}
    objects: monitor.yaml
    pools:
      - {name: infer, selector: {pool: infer}, values: {mixedInsert: true}, args: *quiet}
  - source: amd
    inputs: .
    repository: other.example/gpu
    registryPullSecretFromLogin: true
  - harbor.example/vendor/nvidia:1.0
