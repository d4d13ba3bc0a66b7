apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: ascend
version: 26.1.0
description: Huawei Ascend device plugin and npu-exporter of MindCluster 6.0 to 26.1, and from 7.3 its other parts
platforms: [linux/amd64, linux/arm64]

include:
  - nodes.yaml      # labels, and what is checked on each node
  - runtime.yaml    # ascend-docker-runtime
  - plugin.yaml     # the device plugin and npu-exporter
  - volcano.yaml    # Huawei's Volcano
  - training.yaml   # Ascend Operator, ClusterD and NodeD

values:
  - name: version
    type: string
    stage: build
    description: MindCluster release, such as 7.2.RC1. Taken from the zips' names where there are any.
    detect:
      - Ascend-mindxdl-device-plugin_${version}_linux-${machine}.zip
      - Ascend-mindxdl-npu-exporter_${version}_linux-${machine}.zip
  - {name: images, type: string, stage: build, default: zips, choices: [zips, published, published-openeuler],
     description: "Assemble the images from the release zips, or take Huawei's published ones (openEuler from 26.1)."}
  - {name: base, type: string, stage: build, default: "docker.io/library/ubuntu:22.04",
     defaults: [{when: {version: {below: 7.2.RC1}}, value: "docker.io/library/ubuntu:18.04"}],
     description: Base of the assembled images. It must have glibc.}
  - {name: downloadURL, type: string, stage: build, default: "https://gitcode.com/Ascend/mind-cluster/releases/download",
     description: Where to fetch zips that are not among the inputs.}
  - {name: imageRepository, type: string, stage: build, default: swr.cn-south-1.myhuaweicloud.com/ascendhub,
     description: Where the published images are.}
  - name: imageTag
    type: string
    stage: build
    default: v${version}
    defaults:
      - {when: {images: published-openeuler}, value: "v${version}-openeuler24.03"}
      - {when: {version: {atLeast: "26.1"}}, value: "v${version}-ubuntu22.04"}
    description: Tag of the published images.
  - {name: volcanoVersions, type: list, stage: build, choices: ["1.7", "1.9", "1.12"], default: ["1.7", "1.9", "1.12"],
     defaults: [{when: {version: {below: "26.1"}}, value: ["1.7", "1.9"]}], description: The Volcano versions to take from its zip.}
  - {name: volcanoBase, type: string, stage: build, default: "docker.io/library/alpine:latest",
     description: Base of Volcano's images. It must have musl.}
  - {name: volcanoFolder, type: string, stage: build, defaults: [{when: {version: {atLeast: "26.1"}}, value: /alpine}],
     description: "Where the zip has each Volcano version's files, below that version's folder."}

  - {name: dl, type: bool, stage: install, default: false, description: "Turn on every optional part, as ascend-deployer's dl scene does."}
  - name: scheduler
    <<: &part {type: bool, stage: install, default: "${dl}"}
    part: {when: &from7_3 {version: {atLeast: "7.3"}}, files: "Ascend-mindxdl-volcano_${version}_linux-${machine}.zip"}
    description: Run Huawei's Volcano, and put the device plugin in Volcano mode. From 7.3.
  - name: operator
    <<: *part
    part: {when: *from7_3, files: "Ascend-mindxdl-ascend-operator_${version}_linux-${machine}.zip"}
    description: Run Ascend Operator, for AscendJobs. From 7.3.
  - name: clusterd
    <<: *part
    part: {when: *from7_3, files: "Ascend-mindxdl-clusterd_${version}_linux-${machine}.zip"}
    description: Run ClusterD. From 7.3.
  - name: nodedDaemon
    <<: *part
    part: {when: *from7_3, files: "Ascend-mindxdl-noded_${version}_linux-${machine}.zip"}
    description: Run NodeD on the nodes with an NPU. From 7.3.
  - name: volcanoVersion
    type: string
    stage: install
    choices: ["1.7", "1.9", "1.12"]
    defaults:
      - {when: {scheduler: false}, value: ""}
      - {when: {volcanoVersions: "1.12", cluster.version: {atLeast: "1.21"}}, value: "1.12"}
      - {when: {volcanoVersions: "1.9", cluster.version: {atLeast: "1.21"}}, value: "1.9"}
    default: "1.7"
    description: The scheduler's Volcano version. By default the bundle's newest that fits the cluster.
  - {name: allowUnsupportedVolcano, type: bool, stage: install, default: false,
     description: Run the scheduler on a Kubernetes version for which Huawei does not support it.}
  - {name: devicePlugin, type: bool, stage: install, default: true, description: Run the device plugin.}
  - {name: exporter, type: bool, stage: install, default: true, description: Run npu-exporter.}
  - name: volcano
    type: bool
    stage: install
    default: false
    defaults: [{when: [{scheduler: true}, {cluster.huaweiVolcano: true}], value: true}]
    description: Let Volcano choose the chips. On by default where Huawei's scheduler runs.
    caution: 'With true, the device plugin rejects pods that lack "schedulerName: volcano". With false, it ignores the chips that Volcano chooses.'
  - {name: presetVirtualDevice, type: bool, stage: install, default: true,
     description: "Advertise whole chips and static vNPUs. With false, 310P, 910B and A3 nodes advertise huawei.com/npu-core."}
  - {name: mixedInsert, type: bool, stage: install, default: false, description: Give each model of 310P card its own resource name.}
  - {name: allowOldRuntime, type: bool, stage: install, default: false,
     description: Install 26.1 or later beside an earlier ascend-docker-runtime.}
  - {name: noded, type: bool, stage: install, default: "${nodedDaemon}", description: "Label workers nodeDEnable=on, for MindCluster's NodeD."}
  - {name: account, type: bool, stage: install, default: true,
     description: "Add the hwMindX account (9000:9000), which other MindCluster parts run as."}
  - {name: exporterPort, type: int, stage: install, default: 8082, description: Port of the exporter's pods. The Service's port stays 8082.}
  - {name: monitor, type: string, stage: install, default: none, choices: [service, pod, none],
     defaults: [{when: {cluster.serviceMonitor: true}, value: service}, {when: {cluster.podMonitor: true}, value: pod}],
     description: Add a ServiceMonitor or a PodMonitor. By default the first that the cluster knows.}
  - {name: monitorLabels, type: map, stage: install,
     description: "Labels by which Prometheus selects the monitor, such as release=prometheus."}
  - {name: networkPolicy, type: bool, stage: install, default: true, description: Let only the scrapers reach the exporter.}
  - {name: scrapers, type: map, stage: install, default: app=prometheus,
     defaults: [{when: {monitor: [service, pod]}, value: app.kubernetes.io/name=prometheus}],
     description: "Labels of the pods, in any namespace, that may reach the exporter."}

# Huawei's network cards share the vendor id, so every entry tests the class.
# The prefixes take in vNPUs and mixed insert; npu-core is the dynamic vNPU.
devices:
  - {name: ascend-310, pci: {<<: &npu {vendor: "19e5", class: "1200"}, device: d100}, resource: huawei.com/Ascend310,
     units: &chips "${ascend.chips}"}
  - {name: ascend-310b, pci: {<<: *npu, device: [d105, d107]}, resource: huawei.com/Ascend310, units: *chips}
  - {name: ascend-310p, pci: {<<: *npu, device: d500}, resource: [huawei.com/Ascend310P*, huawei.com/npu-core], units: *chips}
  - {name: ascend-910, pci: {<<: *npu, device: d801}, resource: huawei.com/Ascend910*, units: *chips}
  - {name: ascend-910b, pci: {<<: *npu, device: d802}, resource: [huawei.com/Ascend910*, huawei.com/npu-core], units: *chips}
  - {name: ascend-a3, pci: {<<: *npu, device: d803}, resource: [huawei.com/Ascend910*, huawei.com/npu-core], units: *chips}
  - {name: ascend-a5, pci: {<<: *npu, device: d806}, resource: huawei.com/npu, units: *chips}
  # Where the chip is the host's own processor, it shows only as a PCI bridge.
  - {name: ascend-onboard, fallback: true, pci: {vendor: "19e5", class: "0604", device: [d100, d105, d107, d500]},
     resource: huawei.com/Ascend310*, units: *chips}
  # a250 and a251 are the compression engine of Kunpeng processors.
  - {name: ascend-unknown, fallback: true, pci: {<<: *npu, except: [a250, a251]}}

probes: [ascend]

cluster:
  - {name: huaweiVolcano, deployment: {namespace: volcano-system, name: volcano-scheduler, contains: [mindx-dl, ascendhub]}}
  - {name: podGroups, api: {apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup}}
  - {name: serviceMonitor, api: {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor}}
  - {name: podMonitor, api: {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor}}

report:
  driver: ${ascend.driverVersion}
  firmware: ${ascend.firmwareVersion}
  ascend-docker-runtime: ${ascend.runtimeVersion}
  board: ${ascend.boardID}

leftovers:
  nodeLabels: [servertype, huawei.com/driver.version, mind-cluster/npu-chip-memory, node.kubernetes.io/npu.chip.name]
  nodeAnnotations: [baseDeviceInfos, serverIndex, serverType, superPodID]
  configMaps: kube-system/mindx-dl-deviceinfo-${node.name}
