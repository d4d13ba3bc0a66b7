# Ascend Operator, ClusterD and NodeD, in Huawei's order. Their CRD, roles and settings come from the zips. What runs their pods is ours.

downloads:
  - file: &operatorZip Ascend-mindxdl-ascend-operator_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-ascend-operator_${version}_linux-${machine}.zip
  - file: &clusterdZip Ascend-mindxdl-clusterd_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-clusterd_${version}_linux-${machine}.zip
  - file: &nodedZip Ascend-mindxdl-noded_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-noded_${version}_linux-${machine}.zip

cluster:
  # An adopted Deployment keeps the fields that ours lacks, and a program before 26.1 fails the liveness probe of a later one.
  - {name: probedOperator, when: {operator: true, version: {below: "26.1"}},
     deployment: {namespace: mindx-dl, name: ascend-operator-manager, contains: enable-healthz}}
  - {name: probedClusterd, when: {clusterd: true, version: {below: "26.1"}},
     deployment: {namespace: mindx-dl, name: clusterd, contains: enable-healthz}}

checks:
  - scope: cluster
    when:
      - {operator: true, version: {below: "26.1"}, cluster.probedOperator: true}
      - {clusterd: true, version: {below: "26.1"}, cluster.probedClusterd: true}
    action: stop
    reason: NewerDeployment
    message: another installer made Ascend Operator's or ClusterD's Deployment for 26.1 or later, with a probe that ${version} cannot pass; use a bundle of 26.1, or delete those Deployments in mindx-dl, which leaves your jobs, and run again
  - scope: cluster
    when:
      - {operator: true, scheduler: false, cluster.podGroups: false}
      - {clusterd: true, scheduler: false, cluster.podGroups: false}
    action: stop
    reason: NoVolcano
    message: Ascend Operator and ClusterD do not start without Volcano's PodGroups; pass --set scheduler=true, or install a Volcano first

images:
  - name: ascend-operator
    when: {operator: true}
    base: &base {image: "${base}", archives: ["baseImages/${machine}/*", "*.tar"]}
    users: &users
      - &root {name: root, uid: 0, gid: 0, shell: /usr/sbin/nologin}
      - {name: hwMindX, uid: 9000, gid: 9000, home: /home/hwMindX}
    files:
      - {archive: *operatorZip, path: ascend-operator, to: /usr/local/bin/, mode: "0500", uid: 9000, gid: 9000}
      - {archive: *operatorZip, path: agreement.txt, to: /usr/local/, <<: &data {mode: "0440", uid: 9000, gid: 9000},
         when: &from26_1 {version: {atLeast: "26.1"}}}
    entrypoint: /usr/local/bin/ascend-operator
    user: "9000:9000"
  - name: clusterd
    when: {clusterd: true}
    base: *base
    users: *users
    directories: [{path: /home/hwMindX, mode: "0750", uid: 9000, gid: 9000}]
    files:
      - {archive: *clusterdZip, path: clusterd, to: /usr/local/bin/, mode: "0555"}
      - {archive: *clusterdZip, path: relationFaultCustomization.json, to: /home/hwMindX/, <<: *data}
      - {archive: *clusterdZip, path: faultDuration.json, to: /home/hwMindX/, <<: *data}
      - {archive: *clusterdZip, path: publicFaultConfiguration.json, to: /home/hwMindX/, <<: *data}
      - {archive: *clusterdZip, path: fdConfig.yaml, to: /home/hwMindX/, <<: *data}
      - {archive: *clusterdZip, path: agreement.txt, to: /usr/local/, <<: *data, when: *from26_1}
    entrypoint: /usr/local/bin/clusterd
    user: "9000:9000"
  - name: noded
    when: {nodedDaemon: true}
    base: *base
    users: [*root]
    # NodeD refuses libdcmi.so unless every folder above it is root's alone to write.
    directories: [{path: /usr}, {path: /usr/local}, {path: /usr/local/Ascend}, {path: /usr/local/bin, mode: "0550"}]
    files:
      - {archive: *nodedZip, path: noded, to: /usr/local/bin/, mode: "0550"}
      - {archive: *nodedZip, path: NodeDConfiguration.json, to: /usr/local/, mode: "0440"}
      - {archive: *nodedZip, path: fdConfig.yaml, to: /usr/local/, mode: "0440"}
      - {archive: *nodedZip, path: agreement.txt, to: /usr/local/, mode: "0440", when: *from26_1}
    env:
      LD_LIBRARY_PATH: /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64/driver:/usr/local/Ascend/driver/lib64/common
    entrypoint: /usr/local/bin/noded

host:
  - {name: noded-logs, when: {nodedDaemon: true}, directory: {path: /var/log/mindx-dl/noded, mode: "0750"}}

workloads:
  - name: operator
    manifests: manifests/operator
    imports: [{archive: *operatorZip, path: "ascend-operator-v${version}.yaml", omit: Deployment}]
    scope: cluster
    when: {operator: true}
    after: [volcano-scheduler, volcano-controller]
    patches:
      - kind: Deployment
        when: *from26_1
        args: [-enable-healthz=true, -healthz-address=11252]
        merge: {spec: {template: {spec: {containers: [{name: manager,
          livenessProbe: {httpGet: {path: /, port: 11252}, periodSeconds: 10, timeoutSeconds: 3}}]}}}}

  - name: clusterd
    manifests: manifests/clusterd
    imports: [{archive: *clusterdZip, path: "clusterd-v${version}.yaml", omit: Deployment}]
    scope: cluster
    when: {clusterd: true}
    after: operator
    creates: [{apiVersion: v1, kind: ConfigMap, namespace: mindx-dl, name: cluster-info-device-0, fromNodes: true}]
    patches:
      - kind: ConfigMap
        name: clusterd-config-cm
        when: {version: {atLeast: "26.0"}}
        merge: {metadata: {annotations: {kubectl-accel.dev/editable: "true"}}}
      - kind: Deployment
        when: *from26_1
        args: [-enable-healthz=true, -healthz-address=11253]
        merge: {spec: {template: {spec: {containers: [{name: clusterd,
          livenessProbe: {httpGet: {path: /, port: 11253}, periodSeconds: 10, timeoutSeconds: 3}}]}}}}

  # NodeD exits where there is no driver, so unlike Huawei's it runs only on nodes with an NPU.
  - name: noded
    manifests: manifests/noded
    imports: [{archive: *nodedZip, path: "noded-v${version}.yaml", omit: DaemonSet}]
    when: {nodedDaemon: true}
    after: clusterd
    container: noded
    patches:
      - mounts: [{name: driver, host: "${ascend.root}/driver", to: /usr/local/Ascend/driver, type: Directory, readOnly: true}]
      - {when: {ascend.localtime: true}, mounts: [{name: localtime, host: /etc/localtime, readOnly: true}]}
      - {when: {version: {atLeast: "26.0"}}, merge: {spec: {template: {spec: {hostNetwork: true}}}}}
      - when: *from26_1
        args: [-enable-healthz=true, -healthz-address=11255]
        merge: {spec: {template: {spec: {containers: [{name: noded, securityContext: {readOnlyRootFilesystem: false},
          livenessProbe: {httpGet: {path: /, port: 11255}, initialDelaySeconds: 20, periodSeconds: 15, timeoutSeconds: 5}}]}}}}
    replaces:
      - podLabels: {app: noded}
        flags:
          - {names: [enable-healthz, healthz-address], drop: true}
          - names: [logFile, logLevel, maxAge, maxBackups, reportInterval, monitorPeriod, resultMaxAge, deviceResetTimeout]
        dropMounts: /etc/localtime

diagnoses:
  - name: VolcanoMissing
    log: ["volcano not exist, please deploy volcano", 'no matches for kind "PodGroup"']
    cause: The program needs Volcano's PodGroups, but the cluster does not have that kind.
    cure: Run install with --set scheduler=true.
  - name: LogFolderUnusable
    log: ["hwlog init failed", "logger init failed"]
    cause: The program cannot write its log under /var/log/mindx-dl on the node, or a flag about the log is out of range.
    cure: Make room there, and replace a symbolic link in that path with a folder. Then run install again.
  - name: HealthPortTaken
    log: failed to start healthz server
    cause: The program cannot open its health port. NodeD's, 11255, is on the node's own network.
    cure: Stop what uses that port on the node, or move the flag -healthz-address and the liveness probe with --patch.
