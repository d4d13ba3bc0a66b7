apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: nvidia
version: 0.20.2
description: NVIDIA GPUs, with the device plugin, the container toolkit and dcgm-exporter
platforms: [linux/amd64, linux/arm64]
include: diagnoses.yaml

values:
  - {name: version, type: string, stage: build, default: 0.20.2, description: Version of the device plugin}
  - {name: exporterVersion, type: string, stage: build, default: 4.6.0-4.8.3-distroless, description: Tag of dcgm-exporter's image}
  - {name: imageRepository, type: string, stage: build, default: nvcr.io/nvidia,
     description: Registry and namespace that hold NVIDIA's images}
  - {name: toolkitVersion, type: string, stage: build, default: 1.20.2, atLeast: "1.18",
     description: "Version of the container toolkit, 1.18 or later"}
  - {name: packageKinds, type: list, stage: build, default: [deb, rpm], choices: [deb, rpm],
     description: Kinds of system whose toolkit packages are stored in the bundle}
  - {name: nvidiaRepository, type: string, stage: build, default: &repository "https://nvidia.github.io/libnvidia-container/stable",
     description: "Where the build finds the toolkit, in the folders deb and rpm"}
  - {name: nvidiaKey, type: string, stage: build, default: &key "https://nvidia.github.io/libnvidia-container/gpgkey",
     description: URL or input file of the key that signs nvidiaRepository}
  - {name: nvidiaKeySHA256, type: string, stage: build, description: Checksum that pins nvidiaKey}

  - {name: toolkit, type: bool, stage: install, default: true, description: Install the container toolkit on the nodes}
  - {name: toolkitSource, type: string, stage: install, default: bundle, choices: [bundle, repository],
     description: "Whether nodes take the toolkit from the bundle, or online from toolkitMirror"}
  - {name: toolkitMirror, type: string, stage: install, default: *repository,
     description: The repository that nodes add when toolkitSource is repository}
  - {name: toolkitKey, type: string, stage: install, default: *key,
     description: "URL, or path on the nodes, of the key that signs toolkitMirror"}
  - {name: toolkitKeySHA256, type: string, stage: install, description: Checksum that pins toolkitKey; a plain-HTTP key needs it}
  - {name: devicePlugin, type: bool, stage: install, default: true, description: Run the device plugin}
  - {name: runtimeClass, type: string, stage: install,
     description: "A RuntimeClass of NVIDIA's runtime to use instead of CDI. A pod that does not name it then starts with no GPU"}
  - {name: timeSlicing, type: int, stage: install, default: 1,
     description: "How many pods may share each GPU, with no limit on the memory that each takes"}
  - {name: renameShared, type: bool, stage: install, default: false, description: Advertise time-sliced GPUs as nvidia.com/gpu.shared}
  - {name: migStrategy, type: string, stage: install, default: none, choices: [none, single, mixed],
     description: "Advertise MIG devices as nvidia.com/gpu (single), or by profile, such as nvidia.com/mig-1g.10gb (mixed)"}
  - {name: exporter, type: bool, stage: install, default: false, description: Run dcgm-exporter}
  - {name: monitor, type: string, stage: install, default: none, choices: [service, pod, none],
     defaults: [{when: {cluster.serviceMonitor: true}, value: service}, {when: {cluster.podMonitor: true}, value: pod}],
     description: Add a ServiceMonitor or a PodMonitor. By default the first that the cluster knows}
  - {name: monitorLabels, type: map, stage: install,
     description: "Labels by which Prometheus selects the monitor, such as release=prometheus"}
  - {name: networkPolicy, type: bool, stage: install, default: true, description: Let only the scrapers reach the exporter}
  - {name: scrapers, type: map, stage: install, default: app=prometheus,
     defaults: [{when: {monitor: [service, pod]}, value: app.kubernetes.io/name=prometheus}],
     description: "Labels of the pods, in any namespace, that may reach the exporter"}

images:
  - name: nvidia-device-plugin
    from: {image: "${imageRepository}/k8s-device-plugin:v${version}", archives: "*.tar"}
  - name: nvidia-dcgm-exporter
    from: {image: "${imageRepository}/k8s/dcgm-exporter:${exporterVersion}", archives: "*.tar"}

devices:
  - name: nvidia-gpu
    # VGA and 3D controllers. A card's audio function and an NVSwitch share the vendor id.
    pci: {vendor: 10de, class: ["0300", "0302"], physical: true}
    labels: {kubectl-accel.dev/nvidia.present: "true"}
    resource: [nvidia.com/gpu, nvidia.com/gpu.shared, nvidia.com/mig-*]
    units: ${nvidia.units}
    replicas: ${timeSlicing}
    nodes: ["/dev/nvidia[0-9]*", /dev/nvidiactl, /dev/nvidia-uvm]

probes: [nvidia]

cluster:
  - {name: serviceMonitor, api: {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor}}
  - {name: podMonitor, api: {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor}}

report:
  driver: ${nvidia.driverVersion}
  state: ${nvidia.state}
  product: ${nvidia.product}
  mig: ${nvidia.migProfiles}
  runtimeCDI: ${node.runtime.cdi}

labels:
  - set: {kubectl-accel.dev/nvidia.state: "${nvidia.state}"}
  # The keys of NVIDIA's feature discovery, which has the last word where it runs.
  - when: {nvidia.state: ready}
    shared: true
    set:
      nvidia.com/gpu.present: "true"
      nvidia.com/gpu.product: ${nvidia.product}
      nvidia.com/gpu.count: ${nvidia.ready}
      nvidia.com/gpu.memory: ${nvidia.memory}
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.strategy: ${migStrategy}
      nvidia.com/cuda.driver-version.full: ${nvidia.driverVersion}
      nvidia.com/cuda.driver-version.major: ${nvidia.driverMajor}
      nvidia.com/cuda.driver-version.minor: ${nvidia.driverMinor}
      nvidia.com/cuda.driver-version.revision: ${nvidia.driverRevision}
      nvidia.com/cuda.driver.major: ${nvidia.driverMajor}
      nvidia.com/cuda.driver.minor: ${nvidia.driverMinor}
      nvidia.com/cuda.driver.rev: ${nvidia.driverRevision}
    rules:
      - when: {migStrategy: single, nvidia.migUniform: true}
        set: {nvidia.com/gpu.count: "${nvidia.units}", nvidia.com/gpu.memory: ""}
      - when: &oneProfile {migStrategy: single, nvidia.migUniform: true, nvidia.product: {exists: true}}
        set: {nvidia.com/gpu.product: "${nvidia.product}-MIG-${nvidia.migProfiles}"}
      - when: &sliced {timeSlicing: {atLeast: 2}}
        set: {nvidia.com/gpu.replicas: "${timeSlicing}", nvidia.com/gpu.sharing-strategy: time-slicing}
        rules:
          - when: {renameShared: false, nvidia.product: {exists: true}}
            set: {nvidia.com/gpu.product: "${nvidia.product}-SHARED"}
          - when: {<<: *oneProfile, renameShared: false}
            set: {nvidia.com/gpu.product: "${nvidia.product}-MIG-${nvidia.migProfiles}-SHARED"}

checks:
  - when: {nvidia.state: no-driver}
    action: skip
    reason: NoDriver
    message: no driver is bound to the GPUs; install NVIDIA's driver or load it (modprobe nvidia), then install again
  - when: {nvidia.state: nouveau}
    action: skip
    reason: Nouveau
    message: >-
      the GPUs are bound to nouveau, which cannot run CUDA; blacklist nouveau, install NVIDIA's driver,
      rebuild the initramfs and reboot, then install again
  - when: [{nvidia.state: passthrough}, {node.label.nvidia.com/gpu.workload.config: vm-passthrough}]
    action: skip
    reason: PassedThrough
    message: >-
      the GPUs are set aside for virtual machines; to use them in pods, bind them to nvidia instead of vfio-pci,
      and remove the node's label nvidia.com/gpu.workload.config if it has one
  - when: [{nvidia.state: vgpu-host}, {node.label.nvidia.com/gpu.workload.config: vm-vgpu}]
    action: skip
    reason: VGPUHost
    message: >-
      the node is a vGPU host, whose GPUs are only for virtual machines; install in the guests' cluster,
      or replace the vGPU manager by NVIDIA's data center driver
  - when: {nvidia.state: no-library}
    action: skip
    reason: NoDriverLibrary
    message: >-
      the kernel driver is loaded, but libnvidia-ml.so.1 is missing; install the driver's libraries
      (libnvidia-compute, libnvidia-ml1 or nvidia-driver-cuda), then install again
  - when: {nvidia.state: mismatch}
    action: skip
    reason: DriverMismatch
    message: >-
      the kernel runs driver ${nvidia.driverVersion}, and its libraries are ${nvidia.libraryVersion};
      reboot the node, then install again
  - when: {nvidia.state: no-fabric-manager}
    action: skip
    reason: NoFabricManager
    message: >-
      the node has NVSwitches and no fabric manager runs, so CUDA would fail with error 802; install nvidia-fabricmanager
      ${nvidia.driverVersion} (with NVLink 5, nvlsm too), run 'systemctl enable --now nvidia-fabricmanager', then install again

  - when: {devicePlugin: true, migStrategy: none, nvidia.migGPUs: {exists: true}}
    action: skip
    reason: MIGEnabled
    message: MIG is on for ${nvidia.migGPUs} of the GPUs, which pods then cannot use whole; install with --set migStrategy=single or mixed
  - when: {devicePlugin: true, nvidia.migGPUs: {exists: true}, nvidia.migProfiles: {exists: false}}
    action: skip
    reason: NoMIGDevices
    message: MIG is on, but no MIG device exists; create them (nvidia-smi mig -cgi PROFILE -C) or turn MIG off, then install again
  - when: {devicePlugin: true, migStrategy: single, nvidia.migUniform: false}
    action: skip
    reason: MIGNotUniform
    message: >-
      migStrategy=single needs all GPUs divided into one profile, which they are not (${nvidia.migProfiles});
      use --set migStrategy=mixed
  - when: {devicePlugin: true, migStrategy: mixed, nvidia.migGPUs: {exists: true}, <<: *sliced}
    action: skip
    reason: MIGNotShared
    message: time-slicing does not share the MIG devices of migStrategy=mixed; give this node timeSlicing=1 or migStrategy=single

  # A node that is served through NVIDIA's runtime needs no CDI, and has the toolkit that this runtime came with.
  - when: &noHooks
      <<: &needsCDI {devicePlugin: true, runtimeClass: {exists: false}, node.runtime.defaultProgram: {notIn: nvidia-container-runtime*}}
      nvidia.hooks: {notIn: "true"}
      nvidia.fullToolkit: true
    action: skip
    reason: ToolkitTooOld
    message: >-
      the node's own container toolkit lacks hooks that CDI needs;
      upgrade nvidia-container-toolkit to 1.18 or later, then install again
  - when:
      - {<<: *noHooks, nvidia.fullToolkit: false, toolkit: false}
      - {<<: *noHooks, nvidia.fullToolkit: false, node.os.packages: {exists: false}}
      - {<<: *noHooks, nvidia.fullToolkit: false, toolkitSource: bundle, node.os.packages: {notIn: "${packageKinds}"}}
    action: skip
    reason: NoToolkit
    message: >-
      the node lacks nvidia-ctk 1.18 or later, which gives pods the driver's libraries; install the container toolkit there. On a deb or
      rpm system --set toolkit=true does it, from a bundle that has that kind in packageKinds, or with --set toolkitSource=repository
  - when: {<<: *needsCDI, node.runtime.cdi: {notIn: "on"}}
    action: skip
    reason: NoCDI
    curedBy: runtime
    message: >-
      ${node.runtime.name} ${node.runtime.version} has neither CDI on nor NVIDIA's runtime as its default, so pods would start with no GPU;
      give it one of them, or use --set runtimeClass=NAME if your pods name a RuntimeClass of NVIDIA's runtime
  - when: {<<: *needsCDI, node.runtime.cdiDirs: &otherFolders {exists: true, notIn: [/var/run/cdi, /run/cdi]}}
    action: skip
    reason: CDIFolderNotRead
    message: >-
      containerd does not read /var/run/cdi, where the device plugin writes its spec;
      add it to cdi_spec_dirs and restart containerd, then install again
  - when: {devicePlugin: true, node.runtime.cdi: "on", nvidia.uvm: false, nvidia.ctk: {exists: true}}
    action: skip
    reason: NoUVM
    message: >-
      /dev/nvidia-uvm is missing, so CUDA would fail in pods; have the node run
      'nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules', now and at boot, then install again

  - when: {nvidia.passedThrough: {exists: true}}
    action: note
    reason: SomePassedThrough
    message: ${nvidia.passedThrough} of ${device.count} GPUs are bound to vfio-pci, for virtual machines, and are left out
  - when: {nvidia.unbound: {exists: true}}
    action: note
    reason: SomeWithoutDriver
    message: >-
      ${nvidia.unbound} of ${device.count} GPUs are not bound to nvidia and are left out;
      look for NVRM in the node's kernel log (dmesg)
  - when: {nvidia.modelsDiffer: true}
    action: note
    reason: ModelsDiffer
    message: the GPUs are of several models and a pod may get any of them, so the node is not labelled with a product or its memory
  - when: {nvidia.smiError: {exists: true}}
    action: note
    reason: NoSMI
    message: the GPUs' memory and MIG devices are unknown (${nvidia.smiError}); make nvidia-smi work on the node, then install again
  - when: {devicePlugin: true, nvidia.root: /run/nvidia/driver}
    action: note
    reason: DriverContainer
    message: >-
      the driver comes from the GPU Operator's driver container. Keep that running, and before it is upgraded,
      label the node kubectl-accel.dev/skip=true and install, since the device plugin holds the driver open
  - when: {devicePlugin: true, node.runtime.defaultProgram: nvidia-container-runtime*}
    action: note
    reason: NVIDIARuntime
    message: pods can get GPUs through NVIDIA's runtime, which gives them to any pod that sets NVIDIA_VISIBLE_DEVICES, as CUDA images do
  - when: &byClass {devicePlugin: true, runtimeClass: {exists: true}, node.runtime.defaultProgram: {notIn: nvidia-container-runtime*}}
    action: note
    reason: NeedsRuntimeClass
    message: "only pods with runtimeClassName: ${runtimeClass} get the GPUs that they ask for"

skipSmoke:
  - {when: *byClass, message: "only a pod with runtimeClassName: ${runtimeClass} gets a GPU on this node; try one of your own"}

host:
  - name: toolkit
    when: {toolkit: true}
    skip:
      # The other packages of the toolkit need exactly their own version of this one.
      - {when: {nvidia.fullToolkit: true}, message: the node has its own nvidia-container-toolkit}
      - {when: {node.os.packages: {exists: false}}, message: "${node.os.id} has neither dpkg nor rpm"}
      - when: {toolkitSource: bundle, node.os.packages: {notIn: "${packageKinds}"}}
        message: >-
          the bundle has no ${node.os.packages} packages;
          build it with them in packageKinds, or install with --set toolkitSource=repository
    packages:
      names: [nvidia-container-toolkit-base]
      version: ${toolkitVersion}
      systems: ${packageKinds}
      assume: [libc6, glibc, systemd, init-system-helpers, libc.so.*, libdl.so.*, libpthread.so.*, libresolv.so.*,
               ld-linux*, rtld(GNU_HASH), /bin/sh]
      repositories:
        - {system: deb, url: "${nvidiaRepository}/deb/${arch}", suites: /, key: "${nvidiaKey}", keySHA256: "${nvidiaKeySHA256}"}
        - {system: rpm, url: "${nvidiaRepository}/rpm/${machine}", key: "${nvidiaKey}", keySHA256: "${nvidiaKeySHA256}"}
      source: ${toolkitSource}
      online:
        - {system: deb, url: "${toolkitMirror}/deb/$(ARCH)", suites: /, key: "${toolkitKey}", keySHA256: "${toolkitKeySHA256}"}
        - {system: rpm, url: "${toolkitMirror}/rpm/$basearch", signedIndex: true, key: "${toolkitKey}", keySHA256: "${toolkitKeySHA256}"}
  # The runtime gets CDI if it can have that, and else the handler.
  - name: runtime
    when: {<<: *needsCDI, node.runtime.cdi: {notIn: "on"}, node.runtime.name: [containerd, docker]}
    runtime: {cdi: true, handler: nvidia, program: /usr/bin/nvidia-container-runtime, default: true}

workloads:
  - name: device-plugin
    manifests: manifests/device-plugin
    when: {devicePlugin: true}
    container: device-plugin
    patches:
      - args: ["--mig-strategy=${migStrategy}", "--driver-root=${nvidia.root}"]
        # The plugin reads the driver and the GPUs only when it starts, so a change in them must make a new pod.
        merge:
          spec:
            template:
              metadata: {annotations: {kubectl-accel.dev/nvidia: "${nvidia.driverVersion} ${nvidia.units} ${nvidia.migLayout}"}}
        mounts:
          - {name: driver-root, host: "${nvidia.root}", to: /driver-root, type: Directory, readOnly: true, propagation: HostToContainer}
          - &nvml {name: nvml, host: "${nvidia.library}", to: /opt/nvml/libnvidia-ml.so.1, type: File, readOnly: true}
      # A plugin that starts before this device node exists leaves it out of its spec for good. With the mount, the kubelet waits for it.
      - when: {node.runtime.cdi: "on", nvidia.root: /}
        mounts: [{name: uvm, host: /dev/nvidia-uvm, to: /opt/nvml/uvm, type: CharDevice}]
      - when: {nvidia.ctk: {exists: true, notIn: /usr/bin/nvidia-ctk}, nvidia.hooks: true}
        args: ["--nvidia-cdi-hook-path=${nvidia.ctk}"]
      # These runtimes drop a spec of version 0.7.0, which device nodes with a group would make it.
      - when:
          - {node.runtime.name: containerd, node.runtime.version: {below: 1.7.16}}
          - {node.runtime.name: cri-o, node.runtime.version: {below: "1.30"}}
        args: [--cdi-feature-flags=no-additional-gids-for-device-nodes]
      # The checks have skipped those of these nodes that lack NVIDIA's runtime.
      - when: &withoutCDI
          - {runtimeClass: {exists: true}}
          - {node.runtime.cdi: {notIn: "on"}}
          - {node.runtime.cdiDirs: *otherFolders}
          - {nvidia.hooks: {notIn: "true"}, nvidia.fullToolkit: true}
          - {nvidia.hooks: {notIn: "true"}, toolkit: false}
          - {nvidia.hooks: {notIn: "true"}, node.os.packages: {exists: false}}
          - {nvidia.hooks: {notIn: "true"}, toolkitSource: bundle, node.os.packages: {notIn: "${packageKinds}"}}
        args: [--device-list-strategy=envvar]
      # The pod cannot start unless the class exists and the node has its handler.
      - when: *byClass
        merge: {spec: {template: {spec: {runtimeClassName: "${runtimeClass}"}}}}
      - when: *sliced
        args: [--config-file=/etc/nvidia-device-plugin/config.yaml]
        merge:
          spec:
            template:
              spec:
                containers: [{name: device-plugin, volumeMounts: [{name: config, mountPath: /etc/nvidia-device-plugin, readOnly: true}]}]
                volumes: [{name: config, configMap: {name: nvidia-time-slicing}}]
      - kind: ConfigMap
        when: *sliced
        merge:
          data:
            config.yaml: |
              version: v1
              sharing:
                timeSlicing:
                  renameByDefault: ${renameShared}
                  resources: [{name: nvidia.com/gpu, replicas: ${timeSlicing}}]
    operators:
      - {kind: ClusterPolicy.nvidia.com, release: {spec: {devicePlugin: {enabled: false}}}}
    replaces:
      # The static manifests and the Helm chart. The chart gives its other DaemonSets the same pod labels.
      - &upstream
        container: nvidia-device-plugin-ctr
        flags:
          - {names: mig-strategy, env: MIG_STRATEGY, value: migStrategy, absent: none, renamesResources: true}
          - {names: config-file, env: CONFIG_FILE, drop: true, needs: timeSlicing}
          # NVIDIA's runtime may be set to accept only the way that the old plugin used.
          - {names: device-list-strategy, env: DEVICE_LIST_STRATEGY, when: *withoutCDI}
          - {names: device-list-strategy, env: DEVICE_LIST_STRATEGY, drop: true}
          - {names: cdi-annotation-prefix, env: CDI_ANNOTATION_PREFIX, when: *withoutCDI}
          - {names: cdi-annotation-prefix, env: CDI_ANNOTATION_PREFIX, drop: true}
          - names: [driver-root, nvidia-driver-root, dev-root, nvidia-dev-root, driver-root-ctr-path, container-driver-root,
                    nvidia-cdi-hook-path, nvidia-ctk-path, mps-root, fail-on-init-error]
            drop: true
          - names: [pass-device-specs, device-id-strategy, gdrcopy-enabled, gds-enabled, mofed-enabled, device-discovery-strategy,
                    shared-devices-allocation-policy, imex-channel-ids, imex-required, cdi-feature-flags, cdi-disable-hooks]
        dropEnv: [NVIDIA_DRIVER_ROOT, NVIDIA_DEV_ROOT, DRIVER_ROOT_CTR_PATH, CONTAINER_DRIVER_ROOT, NVIDIA_CDI_HOOK_PATH, NVIDIA_CTK_PATH,
                  CDI_ENABLED, MPS_ROOT, FAIL_ON_INIT_ERROR, NVIDIA_VISIBLE_DEVICES, NVIDIA_DRIVER_CAPABILITIES,
                  NVIDIA_MIG_MONITOR_DEVICES]
        dropMounts: [/, /run/nvidia*, ConfigMap *]
      - <<: *upstream
        podLabels: {app: nvidia-device-plugin-daemonset}
        container: nvidia-device-plugin
        script: /bin/entrypoint.sh
        switch: nvidia.com/gpu.deploy.device-plugin
      - {<<: *upstream, podLabels: {name: nvidia-device-plugin-ds}, container: ""}

  - name: exporter
    manifests: manifests/exporter
    when: {exporter: true}
    container: exporter
    patches:
      - merge: {spec: {template: {metadata: {annotations: {kubectl-accel.dev/nvidia: "${nvidia.driverVersion} ${nvidia.migLayout}"}}}}}
        mounts: [*nvml]
      - when: {node.kubeletRoot: {exists: true}}
        merge: {spec: {template: {spec: {volumes: [{name: pod-resources, hostPath: {path: "${node.kubeletRoot}/pod-resources"}}]}}}}

  - name: network-policy
    manifests: manifests/network-policy
    when: {exporter: true, networkPolicy: true}
    patches:
      - kind: NetworkPolicy
        merge: {spec: {ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: "${scrapers}"}}], ports: [{port: metrics}]}]}}
  - name: service-monitor
    manifests: manifests/service-monitor
    when: {exporter: true, monitor: service}
    patches: [{kind: ServiceMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]
  - name: pod-monitor
    manifests: manifests/pod-monitor
    when: {exporter: true, monitor: pod}
    patches: [{kind: PodMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]
