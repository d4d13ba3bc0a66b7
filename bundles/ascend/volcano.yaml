# Huawei's build of Volcano, which --set scheduler=true turns on. Its zip has several Volcano versions, and install takes one.
# The CRDs, roles and settings come from the zip. The two Deployments are ours.

downloads:
  - file: &zip Ascend-mindxdl-volcano_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-volcano_${version}_linux-${machine}.zip

cluster:
  # Huawei's build logs under mindx-dl and has no admission server. Any other has objects of the same names, in whatever namespace.
  - name: otherVolcano
    when: {scheduler: true}
    deployment:
      contains: [vc-scheduler, vc-controller-manager, vc-webhook-manager, volcano-scheduler.conf, volcano-admission.conf]
      lacks: mindx-dl
  - {name: clusterd, when: {scheduler: true}, deployment: {namespace: mindx-dl, name: clusterd}}

checks:
  - scope: cluster
    when: {scheduler: true, cluster.otherVolcano: true}
    action: stop
    reason: UpstreamVolcano
    message: the cluster runs a Volcano that is not Huawei's build, and not even --adopt overwrites it; remove it but keep its CRDs, or pass --set scheduler=false and add Huawei's plugin to it
  - scope: cluster
    when: {scheduler: true, volcanoVersion: {notIn: "${volcanoVersions}"}}
    action: stop
    reason: VolcanoNotInBundle
    message: the bundle has Volcano ${volcanoVersions}, and not ${volcanoVersion}; set volcanoVersion to one that it has, or build 26.1.0 or later with --set volcanoVersions=${volcanoVersion}
  - scope: cluster
    when:
      - {<<: &strict {scheduler: true, allowUnsupportedVolcano: false}, cluster.version: {below: "1.19"}}
      - {<<: *strict, volcanoVersion: ["1.9", "1.12"], cluster.version: {below: "1.21"}}
      - {<<: *strict, volcanoVersion: "1.7", cluster.version: {atLeast: "1.29"}}
      - {<<: *strict, volcanoVersion: "1.9", cluster.version: {atLeast: "1.30"}}
      - {<<: *strict, volcanoVersion: "1.12", cluster.version: {atLeast: "1.35"}}
    action: stop
    reason: UnsupportedVolcano
    message: Huawei does not support Volcano ${volcanoVersion} of MindCluster ${version} on Kubernetes ${cluster.version}. Volcano 1.7 is for 1.19 to 1.28, 1.9 for 1.21 to 1.29, and 1.12 (from MindCluster 26.1.0) for 1.21 to 1.34; use a pair that fits, or pass --set allowUnsupportedVolcano=true
  - when: {scheduler: true, devicePlugin: true, volcano: false}
    action: note
    reason: NotInVolcanoMode
    message: the device plugin is not in Volcano mode, so it ignores the chips that Volcano chooses; to run Volcano's jobs here, pass --set volcano=true

images:
  - name: vc-scheduler-1-7
    when: &holds1_7 {scheduler: true, volcanoVersions: "1.7"}
    <<: &scheduler
      base: &base {image: "${volcanoBase}", archives: ["baseImages/${machine}/*", "*.tar"]}
      users: &users [{name: hwMindX, uid: 9000, gid: 9000, home: /home/hwMindX, shell: /sbin/nologin}]
      directories: [{path: /plugins, mode: "0555", uid: 9000, gid: 9000}]
      entrypoint: /vc-scheduler
      user: "9000:9000"
      workingDir: /
    files:
      - {<<: &schedulerFile {archive: *zip, to: /vc-scheduler, mode: "0500", uid: 9000, gid: 9000}, path: "volcano-v1.7.0${volcanoFolder}/vc-scheduler"}
      # The plugin keeps its file name, under which the scheduler's settings know it.
      - {<<: &pluginFile {archive: *zip, to: /plugins/, mode: "0400", uid: 9000, gid: 9000}, path: "volcano-v1.7.0${volcanoFolder}/volcano-npu_*.so"}
      - &agreement {archive: *zip, path: volcano-v1.7.0/alpine/agreement.txt, to: /usr/local/, when: {version: {atLeast: "26.1"}}}
  - name: vc-scheduler-1-9
    when: &holds1_9 {scheduler: true, volcanoVersions: "1.9"}
    <<: *scheduler
    files:
      - {<<: *schedulerFile, path: "volcano-v1.9.0${volcanoFolder}/vc-scheduler"}
      - {<<: *pluginFile, path: "volcano-v1.9.0${volcanoFolder}/volcano-npu_*.so"}
      - &agreement1_9 {<<: *agreement, path: volcano-v1.9.0/alpine/agreement.txt}
  - name: vc-scheduler-1-12
    when: &holds1_12 {scheduler: true, volcanoVersions: "1.12"}
    <<: *scheduler
    files:
      - {<<: *schedulerFile, path: "volcano-v1.12.0${volcanoFolder}/vc-scheduler"}
      - {<<: *pluginFile, path: "volcano-v1.12.0${volcanoFolder}/volcano-npu_*.so"}
      - &agreement1_12 {<<: *agreement, path: volcano-v1.12.0/alpine/agreement.txt}

  - name: vc-controller-manager-1-7
    when: *holds1_7
    <<: &controller {base: *base, users: *users, entrypoint: /vc-controller-manager, user: "9000:9000"}
    files:
      - {<<: &controllerFile {<<: *schedulerFile, to: /vc-controller-manager}, path: "volcano-v1.7.0${volcanoFolder}/vc-controller-manager"}
      # From 26.1 the controller asks for glibc's loader and needs nothing else of glibc, so musl's will do.
      - &loaderX86 {link: /lib/ld-musl-x86_64.so.1, to: /lib64/ld-linux-x86-64.so.2, when: {arch: amd64}}
      - &loaderArm {link: /lib/ld-musl-aarch64.so.1, to: /lib/ld-linux-aarch64.so.1, when: {arch: arm64}}
      - *agreement
  - name: vc-controller-manager-1-9
    when: *holds1_9
    <<: *controller
    files: [{<<: *controllerFile, path: "volcano-v1.9.0${volcanoFolder}/vc-controller-manager"}, *loaderX86, *loaderArm, *agreement1_9]
  - name: vc-controller-manager-1-12
    when: *holds1_12
    <<: *controller
    files: [{<<: *controllerFile, path: "volcano-v1.12.0${volcanoFolder}/vc-controller-manager"}, *loaderX86, *loaderArm, *agreement1_12]

workloads:
  - name: volcano-1-7
    scope: cluster
    when: &runs1_7 {<<: *holds1_7, volcanoVersion: "1.7"}
    imports: [{archive: *zip, path: "volcano-v1.7.0${volcanoFolder}/volcano-v1.7.0.yaml", omit: Deployment}]
    patches: &settings
      # As shipped, the scheduler knows of no chip that ClusterD has not reported.
      - kind: ConfigMap
        name: volcano-scheduler-configmap
        when: {clusterd: false, cluster.clusterd: false}
        replace: [{old: '"useClusterInfoManager":"true"', new: '"useClusterInfoManager":"false"'}]
      - kind: ConfigMap
        name: volcano-scheduler-configmap
        when: {presetVirtualDevice: false}
        replace: [{old: '"presetVirtualDevice":"true"', new: '"presetVirtualDevice":"false"'}]
  - name: volcano-1-9
    scope: cluster
    when: &runs1_9 {<<: *holds1_9, volcanoVersion: "1.9"}
    imports: [{archive: *zip, path: "volcano-v1.9.0${volcanoFolder}/volcano-v1.9.0.yaml", omit: Deployment}]
    patches: *settings
  - name: volcano-1-12
    scope: cluster
    when: &runs1_12 {<<: *holds1_12, volcanoVersion: "1.12"}
    imports: [{archive: *zip, path: "volcano-v1.12.0${volcanoFolder}/volcano-v1.12.0.yaml", omit: Deployment}]
    patches: *settings

  - name: volcano-scheduler
    manifests: manifests/volcano-scheduler
    scope: cluster
    when: {scheduler: true}
    creates: [{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, name: default}]
    patches:
      - kind: Deployment
        when: *runs1_7
        merge: {spec: {template: {spec: {containers: [{name: volcano-scheduler, image: vc-scheduler-1-7}],
          initContainers: [{name: init-log-setup, image: vc-scheduler-1-7}, {name: name-plugin, image: vc-scheduler-1-7}]}}}}
      - kind: Deployment
        when: *runs1_9
        args: [--leader-elect=false, --percentage-nodes-to-find=100]
        merge: {spec: {template: {spec: {containers: [{name: volcano-scheduler, image: vc-scheduler-1-9}],
          initContainers: [{name: init-log-setup, image: vc-scheduler-1-9}, {name: name-plugin, image: vc-scheduler-1-9}]}}}}
      - kind: Deployment
        when: *runs1_12
        args: [--leader-elect=false, --percentage-nodes-to-find=100, --enable-healthz=true, --enable-metrics=true,
          --kube-api-qps=2000, --kube-api-burst=2000, --schedule-period=1s, --node-worker-threads=20]
        merge: {spec: {template: {spec: {containers: [{name: volcano-scheduler, image: vc-scheduler-1-12}],
          initContainers: [{name: init-log-setup, image: vc-scheduler-1-12}, {name: name-plugin, image: vc-scheduler-1-12}]}}}}
      - {kind: Deployment, when: {version: {atLeast: "26.1"}}, args: [-v=3]}
      # From 7.3.1 the plugin has one name on both architectures, and the scheduler reads its settings as they are.
      - kind: Deployment
        when: {version: {atLeast: 7.3.1}}
        args: [--scheduler-conf=/volcano.scheduler/volcano-scheduler.conf]
        merge: {spec: {template: {spec: {initContainers: [{name: name-plugin, $patch: delete}]}}}}

  - name: volcano-controller
    manifests: manifests/volcano-controller
    scope: cluster
    when: {scheduler: true}
    patches:
      - kind: Deployment
        when: *runs1_7
        merge: {spec: {template: {spec: {containers: [{name: volcano-controllers, image: vc-controller-manager-1-7}],
          initContainers: [{name: init-log-setup, image: vc-controller-manager-1-7}]}}}}
      - kind: Deployment
        when: *runs1_9
        merge: {spec: {template: {spec: {containers: [{name: volcano-controllers, image: vc-controller-manager-1-9}],
          initContainers: [{name: init-log-setup, image: vc-controller-manager-1-9}]}}}}
      - kind: Deployment
        when: *runs1_12
        args: [--enable-healthz=true, --enable-metrics=true, --worker-threads=3, --worker-threads-for-gc=5, --worker-threads-for-podgroup=5]
        merge: {spec: {template: {spec: {containers: [{name: volcano-controllers, image: vc-controller-manager-1-12}],
          initContainers: [{name: init-log-setup, image: vc-controller-manager-1-12}]}}}}

diagnoses:
  - name: SchedulerPluginUnknown
    log: Failed to get plugin
    cause: The scheduler's settings name a plugin that its image lacks, so it places pods with no chips chosen, and the device plugin rejects them.
    cure: Remove the name from your --patch on volcano-scheduler-configmap, and run install again.
  - name: SchedulerPluginBroken
    log: ["Fail to load custom plugins", "plugin was built with a different version"]
    cause: Huawei's plugin does not load. It fits only the scheduler that is beside it in the zip, and needs musl.
    cure: Build again from Huawei's unchanged zip, with an Alpine image as volcanoBase.
  - name: PodNotFromVolcano
    log: not get valid pod
    whileReady: true
    cause: The device plugin is in Volcano mode, and has rejected a pod whose chips Volcano did not choose.
    cure: 'Give such pods "schedulerName: volcano", or run install with --set volcano=false.'
