# The labels that ascend-deployer sets, and what is checked on each node with an NPU.

labels:
  - {allNodes: true, when: {node.role: master}, set: {masterselector: dls-master-node}}
  - allNodes: true
    when: {node.role: worker}
    set: {workerselector: dls-worker-node, node-role.kubernetes.io/worker: worker}
    rules:
      - {when: {node.arch: amd64}, set: {host-arch: huawei-x86}}
      - {when: {node.arch: arm64}, set: {host-arch: huawei-arm}}
      - {when: {noded: true}, set: {nodeDEnable: "on"}}
  - when: {node.role: worker}
    rules:
      - {when: {device.id: d100}, set: {accelerator: huawei-Ascend310}}
      - {when: {device.id: d500}, set: {accelerator: huawei-Ascend310P}}
      - {when: {device.id: [d801, d802, d803]}, set: {accelerator: huawei-Ascend910}}
      - {when: {device.id: d806}, set: {accelerator: huawei-npu}}
      # From 26.1 the plugin overwrites this label, so what it wrote stands.
      - when: {version: {atLeast: "26.1"}, node.label.huawei.com/driver.version: {exists: true}, node.label.accelerator: {exists: true}}
        set: {accelerator: "${node.label.accelerator}"}
        shared: true
      # Board ids repeat from one generation to the next, so the rules are grouped by chip.
      - when: {device.id: d801}
        rules:
          - {when: {ascend.boardID: &modules ["0x02", "0x21", "0x24", "0x27", "0x28"], ascend.chips: 8}, set: {accelerator-type: module}}
          - {when: {ascend.boardID: *modules, ascend.chips: 4}, set: {accelerator-type: half}}
          - {when: {ascend.boardID: ["0x01", "0x03", "0x06"]}, set: {accelerator-type: card}}
      - when: {device.id: d802}
        rules:
          - {when: {device.subsystem: ["19e5:3004", "19e5:3005"]}, set: {server-usage: infer}}
          - {when: {ascend.boardID: ["0x30", "0x31", "0x32", "0x34", "0x38"]}, set: {accelerator-type: module-910b-8}}
          - {when: {ascend.boardID: ["0x50", "0x51", "0x52", "0x53"]}, set: {accelerator-type: module-910b-16}}
          - {when: {ascend.boardID: ["0x10", "0x11", "0x12", "0x13"]}, set: {accelerator-type: card-910b-2}}
          - {when: {ascend.boardID: ["0x28", "0x29"]}, set: {accelerator-type: card-910b-infer}, shared: true}
      - when: {device.id: d803}
        rules:
          - when: [{ascend.boardID: ["0xb0", "0xb2"]}, {device.subsystem: ["19e5:3000", "19e5:3001", "19e5:3002"]}]
            set: {accelerator-type: module-a3-16-super-pod}
          - when: [{ascend.boardID: ["0xb1", "0xb3"]}, {device.subsystem: ["19e5:0100", "19e5:3003"]}]
            set: {accelerator-type: module-a3-16}

checks:
  - when: {node.role: {notIn: worker}}
    action: skip
    reason: NotWorker
    message: the inventory lists this node only as a master; add it to [worker] to use its NPUs
  - when: [{ascend.soc: true}, {node.label.servertype: soc}]
    action: skip
    reason: UnsupportedBoard
    message: the Atlas 200I SoC A1 board needs Huawei's 1usoc images and DaemonSets, which this bundle lacks; install those by hand
  - when: {device.name: ascend-unknown}
    action: skip
    reason: UnknownCard
    message: the Huawei accelerator 19e5:${device.id} is not in this recipe; run "kubectl accel init ascend DIR" and add it under devices
  - when: {device.driver: vfio-pci, ascend.driverLoaded: {notIn: true}}
    action: skip
    reason: PassedThrough
    message: the NPUs are bound to vfio-pci for virtual machines; bind them to Huawei's driver to use them in pods
  - when: {ascend.driverVersion: {exists: false}}
    action: skip
    reason: NoDriver
    message: there is no ${ascend.root}/driver/version.info; install Huawei's NPU driver and firmware, then run install again
  - when: {ascend.driverLoaded: {notIn: true}}
    action: skip
    reason: DriverNotLoaded
    message: driver ${ascend.driverVersion} is installed, but there is no /dev/davinci_manager; reboot the node, then run install again
  - when: {device.name: ascend-a5, version: {below: "26.0"}}
    action: skip
    reason: ReleaseTooOld
    message: A5 chips need MindCluster 26.0 or later, and this bundle has ${version}; build a newer one

  - when: {devicePlugin: true, presetVirtualDevice: false, volcano: false, device.name: [ascend-310p, ascend-910b, ascend-a3]}
    action: stop
    reason: RefusedMode
    message: the device plugin refuses presetVirtualDevice=false without Volcano; pass --set volcano=true or --set presetVirtualDevice=true
  - when: {devicePlugin: true, mixedInsert: true, volcano: true, device.name: ascend-310p}
    action: stop
    reason: RefusedMode
    message: the device plugin refuses mixedInsert=true with Volcano; pass --set volcano=false or --set mixedInsert=false

  - when: {ascend.firmwareFits: false}
    action: note
    reason: FirmwareMismatch
    message: driver ${ascend.driverVersion} does not list firmware ${ascend.firmwareVersion} as compatible; install both from one release and reboot
  - when: {ascend.smi: missing}
    action: note
    reason: NoNpuSmi
    message: npu-smi is in neither /usr/local/sbin nor /usr/local/bin, so the board id behind accelerator-type is unknown; reinstall the driver, or set that label by hand
  - when: {ascend.smi: failed}
    action: note
    reason: NpuSmiFailed
    message: "the board id behind accelerator-type is unknown: ${ascend.smiError}; run \"npu-smi info\" on the node, and reboot it if the driver was just upgraded"
  - when: {device.name: ascend-a5, images: {notIn: published-openeuler}}
    action: note
    reason: NeedsUMDK
    message: Atlas 850 and 950 servers need the UMDK packages of Huawei's openEuler images; for those, build with --set images=published-openeuler
  - when: {devicePlugin: true, node.label.ascend: "on"}
    action: note
    reason: OtherPlugin
    message: the label ascend=on selects HAMi's device plugin, which claims the same chips; keep one of the two off this node
  - when: {exporter: true, node.runtime.name: {notIn: [containerd, docker, isulad]}}
    action: note
    reason: NoPodMetrics
    message: npu-exporter reads only containerd, Docker and iSulad, so this node's metrics name no pods
  - when: {exporter: true, version: {below: "7.3"}, node.runtime.name: containerd, node.runtime.version: {atLeast: "2"}}
    action: note
    reason: NoPodMetrics
    message: npu-exporter ${version} speaks only CRI v1alpha2, which containerd 2 dropped, so metrics name no pods; build 7.3.0 or later
