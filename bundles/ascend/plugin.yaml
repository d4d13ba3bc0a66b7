# The device plugin and npu-exporter, which every bundle holds.

downloads:
  - file: &pluginZip Ascend-mindxdl-device-plugin_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-device-plugin_${version}_linux-${machine}.zip
  - file: &exporterZip Ascend-mindxdl-npu-exporter_${version}_linux-${machine}.zip
    url: ${downloadURL}/v${version}/Ascend-mindxdl-npu-exporter_${version}_linux-${machine}.zip

images:
  - name: ascend-k8sdeviceplugin
    when: {images: zips}
    base: &base {image: "${base}", archives: ["baseImages/${machine}/*", "*.tar"]}
    users: &users
      - {name: root, uid: 0, gid: 0, shell: /usr/sbin/nologin}
      - {name: HwHiAiUser, uid: 1000, gid: 1000, home: /home/HwHiAiUser}
    # Both programs refuse libdcmi.so unless every folder above it is root's alone to write.
    directories: &directories
      - {path: /usr, mode: "0755"}
      - {path: /usr/local, mode: "0755"}
      - {path: /usr/local/Ascend, mode: "0755"}
      - {path: /usr/local/bin, mode: "0550"}
    files:
      - {archive: *pluginZip, path: device-plugin, to: /usr/local/bin/device-plugin, mode: "0550"}
      - {archive: *pluginZip, path: faultCode.json, to: /usr/local/, mode: "0440"}
      - {archive: *pluginZip, path: faultCustomization.json, to: /usr/local/, mode: "0440"}
      - {archive: *pluginZip, path: SwitchFaultCode.json, to: /usr/local/, mode: "0440"}
      - {archive: *pluginZip, path: deviceNameCustomization.json, to: /usr/local/, mode: "0440", when: {version: {atLeast: 7.2.RC1}}}
      - {archive: *pluginZip, path: hangDetectionConfig.json, to: /usr/local/, mode: "0440", when: &from26_1 {version: {atLeast: "26.1"}}}
      - {archive: *pluginZip, path: hotResetPluginConfiguration.json, to: /usr/local/, mode: "0440", when: *from26_1}
      - {archive: *pluginZip, path: agreement.txt, to: /usr/local/, mode: "0440", when: *from26_1}
      # /user is Huawei's spelling.
      - {archive: *pluginZip, path: npu-nic-mapping.json, to: /user/mindx-dl/npu/, mode: "0440", when: *from26_1}
    env:
      LD_LIBRARY_PATH: /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64/driver:/usr/local/Ascend/driver/lib64/common
    entrypoint: [/usr/local/bin/device-plugin]
  - name: npu-exporter
    when: {images: zips}
    base: *base
    users: *users
    directories: *directories
    files:
      - {archive: *exporterZip, path: npu-exporter, to: /usr/local/bin/npu-exporter, mode: "0500"}
      - {archive: *exporterZip, path: "*Configuration.json", to: /usr/local/, mode: "0440", when: {version: {atLeast: "7.3", below: "26.1"}}}
      - {archive: *exporterZip, path: "*Configuration.json", to: /user/mind-cluster/npu-exporter-config/, mode: "0440", when: *from26_1}
      - {archive: *exporterZip, path: agreement.txt, to: /usr/local/, mode: "0440", when: *from26_1}
    env:
      LD_LIBRARY_PATH: /usr/local/Ascend/driver/lib64/driver:/usr/local/Ascend/driver/lib64/common:/usr/local/Ascend/add-ons:/usr/local/Ascend/driver/lib64:/usr/local/dcmi
    entrypoint: [/usr/local/bin/npu-exporter]
  - {name: ascend-k8sdeviceplugin, when: {images: published*}, from: "${imageRepository}/ascend-k8sdeviceplugin:${imageTag}"}
  - {name: npu-exporter, when: {images: published*}, from: "${imageRepository}/npu-exporter:${imageTag}"}

# Both programs run as root, and Huawei's guide gives root their log folders.
host:
  - {name: logs, when: [{devicePlugin: true}, {exporter: true}, {nodedDaemon: true}], directory: {path: /var/log/mindx-dl, mode: "0755"}}
  - {name: plugin-logs, when: {devicePlugin: true}, directory: {path: /var/log/mindx-dl/devicePlugin, mode: "0750"}}
  - {name: exporter-logs, when: {exporter: true}, directory: {path: /var/log/mindx-dl/npu-exporter, mode: "0750"}}
  - name: vnpu-config
    when: &vnpu
      - {devicePlugin: true, volcano: true, device.id: [d500, d801, d802, d803, d806]}
      - {devicePlugin: true, volcano: true, version: {atLeast: "26.1"}}
    file:
      path: /etc/vnpu.cfg
      mode: "0600"
      content: |
        vnpu_config_recover:enable
        [vnpu-config start]
        [vnpu-config end]
  - {name: account, when: {account: true}, account: {name: hwMindX, uid: 9000, gid: 9000, home: /home/hwMindX}}

workloads:
  - name: device-plugin
    manifests: manifests/device-plugin
    when: {devicePlugin: true}
    container: device-plugin-01
    patches:
      - args: ["-volcanoType=${volcano}"]
        merge: {spec: {template: {spec: {volumes: [&driver {name: driver, hostPath: {path: "${ascend.root}/driver"}}]}}}}
      # The plugin looks for the runtime only at start, so a change must replace the pod.
      - merge: {spec: {template: {metadata: {annotations: {kubectl-accel.dev/ascend-runtime: "active=${ascend.runtimeActive}"}}}}}
      # Where the host lacks the file, this mount would fail or leave a folder in its place.
      - &localtime {when: {ascend.localtime: true}, mounts: [{name: localtime, host: /etc/localtime, readOnly: true}]}
      - when: {node.kubeletRoot: {exists: true}}
        merge: {spec: {template: {spec: {volumes: [{name: pod-resources, hostPath: {path: "${node.kubeletRoot}/pod-resources"}}]}}}}
      - {when: {presetVirtualDevice: false, device.name: [ascend-310p, ascend-910b, ascend-a3]}, args: [-presetVirtualDevice=false]}
      - {when: {mixedInsert: true, device.name: ascend-310p}, args: [-use310PMixedInsert=true]}
      - when: {device.name: ascend-310p, version: {below: "26.1"}}
        merge: {spec: {template: {spec: {containers: [{name: device-plugin-01, securityContext: {readOnlyRootFilesystem: false}}]}}}}
      - when: [{device.id: &training [d801, d802, d803, d806]}, {version: {atLeast: "26.1"}}]
        mounts:
          - {name: lingqu-logs, host: /var/log/lingqu, type: DirectoryOrCreate}
          - {name: data-trace, host: /user/cluster-info/datatrace-config, type: DirectoryOrCreate}
      - {when: *vnpu, mounts: [{name: vnpu-config, host: /etc/vnpu.cfg, type: File}]}
      - when: [{volcano: true, device.id: *training}, {volcano: true, version: {atLeast: "26.1"}}]
        mounts:
          - {name: vnpu-lock, host: /run/vnpu_cfg_lock, type: DirectoryOrCreate}
          - {name: reset, host: /user/restore/reset, type: DirectoryOrCreate}
      - when: {volcano: true, device.id: *training, version: {atLeast: "26.0", below: "26.1"}}
        mounts: [{name: dpu-config, host: /user/mindx-dl/dpu-config, to: /user/mindx-dl/dpu, type: DirectoryOrCreate}]
      # From 26.0 the plugin asks the engine whether two containers hold one chip.
      - when: {version: {atLeast: "26.0"}, node.runtime.containerdSocketDir: {exists: true}}
        mounts:
          - {name: containerd, host: "${node.runtime.containerdSocketDir}", to: /run/containerd,
             <<: &socketFolder {type: Directory, readOnly: true, propagation: HostToContainer}}
      - when: {version: {atLeast: "26.0"}, node.runtime.name: docker}
        mounts:
          - {name: docker-socket, host: /run/docker.sock, type: Socket, readOnly: true}
          - {name: docker, host: /run/docker, readOnly: true, propagation: HostToContainer}
      - when: *from26_1
        args: [-enable-healthz=true, -healthz-address=11251]
        merge: {spec: {template: {spec: {hostPID: true, containers: [{name: device-plugin-01,
          livenessProbe: {httpGet: {path: /, port: 11251}, initialDelaySeconds: 30, periodSeconds: 15, timeoutSeconds: 5}}]}}}}
    replaces:
      - podLabels: {name: ascend-device-plugin-ds}
        flags:
          - {names: [useAscendDocker, enable-healthz, healthz-address], drop: true}
          - {names: volcanoType, value: volcano, absent: "false"}
          - {names: presetVirtualDevice, value: presetVirtualDevice, absent: "true", renamesResources: true}
          - {names: use310PMixedInsert, value: mixedInsert, absent: "false", renamesResources: true}
          - names: [logFile, logLevel, maxAge, maxBackups, fdFlag, edgeLogFile, shareDevCount, listWatchPeriod, autoStowing,
              hotReset, linkdownTimeout, enableSlowNode, dealWatchHandler, checkCachedPods]
          - {names: thirdPartyScanDelay, when: {version: {atLeast: 7.0.RC1}}}
          - &resetTimeout {names: deviceResetTimeout, when: {version: {atLeast: 7.2.RC1}}}
          - {names: [softShareDevConfigDir, useSingleDieMode], when: {version: {atLeast: "26.0"}}}
        dropEnv: MOUNT_BY_RUNTIME_FOR_DP
        dropMounts: [/etc/localtime, /var/log/lingqu, /user/cluster-info/datatrace-config, /etc/vnpu.cfg, /run/vnpu_cfg_lock,
          /user/restore/reset, /user/mindx-dl/dpu-config, /run/docker*, /run/containerd*, /var/lib/kubelet/pod-resources]

  - name: exporter
    manifests: manifests/exporter
    when: {exporter: true}
    container: npu-exporter
    patches:
      - args: ["-port=${exporterPort}"]
        merge: {spec: {template: {spec: {containers: [{name: npu-exporter, ports: [{name: http, containerPort: "${exporterPort}"}]}]}}}}
      - merge: {spec: {template: {spec: {volumes: [*driver]}}}}
      - *localtime
      - when: {node.runtime.name: containerd}
        args: [-containerMode=containerd, "-endpoint=${node.runtime.socket}", "-containerd=${node.runtime.socket}"]
      - when: {node.runtime.name: isulad}
        args: [-containerMode=isula, "-endpoint=${node.runtime.socket}", "-containerd=${node.runtime.socket}"]
      - {when: {node.runtime.name: docker}, args: [-containerMode=docker, "-endpoint=${node.runtime.socket}"]}
      # A socket is mounted by its folder, because a restart replaces the file.
      - when: {node.runtime.name: [containerd, docker, isulad], node.runtime.socketDir: {exists: true}}
        mounts: [{name: cri, host: "${node.runtime.socketDir}", <<: *socketFolder}]
      - when: {node.runtime.name: docker, node.runtime.containerdSocket: {exists: true}}
        args: ["-containerd=${node.runtime.containerdSocket}"]
        mounts: [{name: containerd, host: "${node.runtime.containerdSocketDir}", <<: *socketFolder}]
      - {when: {version: {below: 7.2.RC1}}, mounts: [{name: sys, host: /sys, readOnly: true}]}
      - {when: {version: {below: "26.1"}}, args: [-updateTime=5]}
      - when: *from26_1
        args: [-enable-healthz=true, -healthz-address=11256]
        merge: {spec: {template: {spec: {containers: [{name: npu-exporter,
          livenessProbe: {httpGet: {path: /, port: 11256}, initialDelaySeconds: 20, periodSeconds: 15, timeoutSeconds: 5}}]}}}}
    replaces:
      - podLabels: {app: npu-exporter}
        flags:
          - {names: [containerMode, containerd, endpoint, enable-healthz, healthz-address], drop: true}
          - {names: port, value: exporterPort, absent: "8082"}
          - names: [ip, logFile, logLevel, maxAge, maxBackups, updateTime, concurrency, limitIPReq, limitIPConn, limitTotalConn,
              cacheSize, profilingTime, hccsBWProfilingTime, platform]
          - *resetTimeout
          - {names: textMetricsFilePath, when: [{version: {atLeast: "7.3"}}, {version: 7.2.RC1.SPC2}]}
          - {names: enableLegacyMetrics, when: *from26_1}
        dropMounts: [/etc/localtime, /sys, /var/run/docker*, /var/run/cri-dockerd.sock, /var/run/containerd*, /run/docker*,
          /run/cri-dockerd.sock, /run/containerd*, /run/isulad.sock, /run/k3s/containerd*]

  - name: network-policy
    manifests: manifests/network-policy
    when: {exporter: true, networkPolicy: true}
    patches:
      - kind: NetworkPolicy
        merge: {spec: {ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: "${scrapers}"}}], ports: [{port: http}]}]}}

  - name: service-monitor
    manifests: manifests/service-monitor
    when: {exporter: true, monitor: service}
    patches: [{kind: ServiceMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]

  - name: pod-monitor
    manifests: manifests/pod-monitor
    when: {exporter: true, monitor: pod}
    patches: [{kind: PodMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]

diagnoses:
  - name: DriverLibraryUnsafe
    log: check uid or mode failed
    cause: A file that the program must trust, most often libdcmi.so or a folder above it, is not root's or is writable by others. The log names it.
    cure: Under /usr/local/Ascend/driver, fix owner and mode on the node. For /usr or /usr/local, build the bundle with --set images=zips.
  - name: DriverLibraryMissing
    # A healthy plugin logs these words too, about the optional switch library, but after neither prefix.
    log: ["init err: cannot found valid driver lib", "prepare dcmi failed, err: cannot found valid driver lib"]
    cause: The program found no libdcmi.so that it accepts.
    cure: Check that the driver's lib64/driver/libdcmi.so is on the node and is root's. If not, reinstall the driver.
  - name: DriverNotReady
    log: dcmi init failed
    cause: The driver does not answer. Code -8005 follows a driver or firmware upgrade with no reboot.
    cure: Reboot the node, and check it with "npu-smi info".
  - name: RuntimeUnreachable
    log: connecting to container runtime failed
    whileReady: true
    cause: npu-exporter cannot reach the container runtime's socket, so its metrics name no pods.
    cure: Run install again, which looks for the node's socket again. Remove any --arg that sets -endpoint, -containerd or -containerMode.
  - name: UnknownFlag
    log: flag provided but not defined
    cause: The program was given a flag that this release does not have. The log names it.
    cure: Remove the flag from --arg or --patch, and run install again.

smoke:
  - {when: {volcano: true}, schedulerName: volcano}

skipSmoke:
  - when: {volcano: true, scheduler: false, cluster.podGroups: {notIn: true}}
    message: in Volcano mode the device plugin gives chips only to pods that Volcano has placed; try it with a Volcano job, once the cluster has Volcano
  - when: {volcano: true, presetVirtualDevice: false, device.name: [ascend-310p, ascend-910b, ascend-a3]}
    message: Volcano gives huawei.com/npu-core only to jobs with Huawei's vNPU labels; try it with such a job
