apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: amd
version: 1.31.0.9
description: AMD GPUs, with the device plugin, the container toolkit and a CDI spec
platforms: [linux/amd64, linux/arm64]

values:
  - name: version
    type: string
    stage: build
    default: 1.31.0.9
    description: Version of the device plugin and the node labeller
  - name: exporterVersion
    type: string
    stage: build
    default: v1.5.1
    description: Version of the metrics exporter
  - name: imageRepository
    type: string
    stage: build
    default: docker.io/rocm
    description: Registry and namespace that hold AMD's images
  - name: imagePlatforms
    type: list
    stage: build
    default: [linux/amd64]
    choices: [linux/amd64, linux/arm64]
    description: Platforms that the images in imageRepository are built for
  - name: toolkitVersion
    type: string
    stage: build
    default: 1.3.0
    description: Version of the container toolkit
  - name: systems
    type: list
    stage: build
    default: [ubuntu-22.04, ubuntu-24.04, el9]
    choices: [ubuntu-22.04, ubuntu-24.04, el9]
    description: Systems whose toolkit packages are stored in the bundle
  - name: amdRepository
    type: string
    stage: build
    default: https://repo.radeon.com/amd-container-toolkit
    description: Where the build finds the toolkit, in the folders apt and el9/main
  - name: amdKey
    type: string
    stage: build
    default: https://repo.radeon.com/rocm/rocm.gpg.key
    description: URL or input file of the key that signs amdRepository
  - name: amdKeySHA256
    type: string
    stage: build
    description: Checksum that pins amdKey
  - name: ubuntuRepository
    type: string
    stage: build
    default: https://archive.ubuntu.com/ubuntu
    description: Where the build finds jq for Ubuntu
  - name: ubuntuKey
    type: string
    stage: build
    default: https://archive.ubuntu.com/ubuntu/project/ubuntu-archive-keyring.gpg
    description: URL or input file of the key that signs ubuntuRepository
  - name: ubuntuKeySHA256
    type: string
    stage: build
    description: Checksum that pins ubuntuKey
  - name: elRepository
    type: string
    stage: build
    default: https://repo.almalinux.org/almalinux/9
    description: Where the build finds jq for EL9, in the folder BaseOS
  - name: elKey
    type: string
    stage: build
    default: https://repo.almalinux.org/almalinux/RPM-GPG-KEY-AlmaLinux-9
    description: URL or input file of the key that signs elRepository
  - name: elKeySHA256
    type: string
    stage: build
    description: Checksum that pins elKey

  - name: toolkit
    type: bool
    stage: install
    default: true
    description: Install the container toolkit on the nodes
  - name: toolkitSource
    type: string
    stage: install
    default: bundle
    choices: [bundle, repository]
    description: Whether nodes take the toolkit from the bundle, or online from toolkitMirror
  - name: toolkitMirror
    type: string
    stage: install
    default: https://repo.radeon.com/amd-container-toolkit
    description: The repository that nodes add when toolkitSource is repository
  - name: toolkitKey
    type: string
    stage: install
    default: https://repo.radeon.com/rocm/rocm.gpg.key
    description: URL, or path on the nodes, of the key that signs toolkitMirror
  - name: toolkitKeySHA256
    type: string
    stage: install
    description: Checksum that pins toolkitKey; a plain-HTTP key needs it
  - name: skipRocmCheck
    type: bool
    stage: install
    default: false
    description: Install the toolkit also on nodes that have no ROCm
  - name: cdi
    type: bool
    stage: install
    default: true
    defaults:
      - {when: {toolkit: false}, value: false}
    description: Keep /etc/cdi/amd.json up to date; without toolkit, this needs your own amd-ctk on the nodes
  - name: devicePlugin
    type: bool
    stage: install
    default: true
    description: Run the device plugin
  - name: resourceNaming
    type: string
    stage: install
    default: single
    choices: [single, mixed]
    description: Advertise amd.com/gpu (single), or one resource for each partition mode, such as amd.com/cpx_nps1 (mixed)
  - name: labeller
    type: bool
    stage: install
    default: false
    description: Run AMD's node labeller, which sets the amd.com/gpu.* labels
  - name: exporter
    type: bool
    stage: install
    default: false
    description: Run the metrics exporter
  - name: monitor
    type: string
    stage: install
    default: none
    choices: [service, pod, none]
    defaults:
      - {when: {cluster.serviceMonitor: true}, value: service}
      - {when: {cluster.podMonitor: true}, value: pod}
    description: Add a ServiceMonitor or a PodMonitor for the exporter. By default the first that the cluster knows
  - name: monitorLabels
    type: map
    stage: install
    description: Labels by which Prometheus selects the monitor, such as release=prometheus
  - name: healthInterval
    type: int
    stage: install
    default: 0
    defaults:
      - {when: {exporter: true}, value: 10}
    description: Seconds between the device plugin's health checks; 0 turns them off
  - name: integrated
    type: bool
    stage: install
    default: true
    description: Set up nodes whose only GPU is an integrated one
  - name: olaresLabels
    type: bool
    stage: install
    default: false
    description: Also set Olares' gpu.bytetrade.io labels

images:
  - name: amd-device-plugin
    from:
      image: ${imageRepository}/k8s-device-plugin:${version}
      archives: &saved "*.tar"
    platforms: ["${imagePlatforms}"]
  - name: amd-node-labeller
    from:
      image: ${imageRepository}/k8s-device-plugin:labeller-${version}
      archives: *saved
    platforms: ["${imagePlatforms}"]
  - name: amd-metrics-exporter
    from:
      image: ${imageRepository}/device-metrics-exporter:${exporterVersion}
      archives: *saved
    platforms: ["${imagePlatforms}"]

devices:
  - name: amd-gpu
    # VGA, other display, processing accelerator. A card's audio and bridge functions share the vendor id.
    pci: {vendor: "1002", class: ["0300", "0380", "1200"]}
    labels: {kubectl-accel.dev/amd.present: "true"}
    resource: [amd.com/gpu, amd.com/spx_*, amd.com/dpx_*, amd.com/tpx_*, amd.com/qpx_*, amd.com/cpx_*]
    units: ${amd.units}

probes: [amd]

cluster:
  - name: amdOperator
    api: {apiVersion: amd.com/v1alpha1, kind: DeviceConfig}
  - name: serviceMonitor
    api: {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor}
  - name: podMonitor
    api: {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor}

report:
  driver: ${amd.driverVersion}
  state: ${amd.state}
  rocm: ${amd.rocmVersion}
  gfx: ${amd.gfx}
  partitions: ${amd.partitionModes}
  runtimeCDI: ${node.runtime.cdi}

labels:
  - set:
      kubectl-accel.dev/amd.count: ${device.count}
      kubectl-accel.dev/amd.state: ${amd.state}
      kubectl-accel.dev/amd.type: ${amd.type}
      kubectl-accel.dev/amd.gfx: ${amd.gfx}
      kubectl-accel.dev/amd.rocm: ${amd.rocmVersion}
  - when: {olaresLabels: true, amd.rocmVersion: {exists: true}}
    set: {gpu.bytetrade.io/driver: "${amd.rocmVersion}"}
    rules:
      - {when: {amd.type: [integrated, mixed]}, set: {gpu.bytetrade.io/type: amd-apu, gpu.bytetrade.io/amd: "true"}}
      - {when: {amd.type: [discrete, mixed]}, set: {gpu.bytetrade.io/type: amd-gpu, gpu.bytetrade.io/amd-gpu: "true"}}

checks:
  - when: {amd.state: passthrough}
    action: skip
    reason: PassedThrough
    message: the GPUs are bound to vfio-pci, for virtual machines; bind them to amdgpu to use them in pods
  - when: {amd.state: no-driver}
    action: skip
    reason: NoDriver
    message: no GPU is bound to the amdgpu driver; install or load the driver, then install again
  - when: {amd.state: no-compute, amd.type: integrated}
    action: skip
    reason: DisplayOnly
    message: the integrated GPU drives a display and offers no compute device
  - when: {amd.state: no-compute}
    action: skip
    reason: NotComputeReady
    message: >-
      amdgpu is bound, but /dev/kfd is missing or lists no GPU;
      look for kfd in the node's kernel log (dmesg), then install again
  - when: {integrated: false, amd.type: integrated, device.id: {notIn: 74a0}}
    action: skip
    reason: IntegratedOnly
    message: the only GPU is an integrated one; to use it, give --set integrated=true
  - when: {amd.withoutCompute: {exists: true}}
    action: note
    reason: SomeNotComputeReady
    message: >-
      ${amd.withoutCompute} of the GPUs bound to amdgpu cannot compute, yet the device plugin advertises them;
      look for kfd in the node's kernel log (dmesg)
  - when: {amd.passedThrough: {exists: true}}
    action: note
    reason: SomePassedThrough
    message: ${amd.passedThrough} of ${device.count} GPUs are bound to vfio-pci, for virtual machines, and are left out
  - when: {amd.unbound: {exists: true}}
    action: note
    reason: SomeWithoutDriver
    message: ${amd.unbound} of ${device.count} GPUs are not bound to amdgpu and are left out; look for amdgpu in the node's kernel log (dmesg)
  - when: {cdi: true, node.runtime.cdiAdvice: {exists: true}}
    action: note
    reason: RuntimeCDIOff
    message: >-
      pods get their GPUs without CDI. Only if you want the container runtime to read the spec too:
      ${node.runtime.cdiAdvice}
  - when: {devicePlugin: true, cluster.amdOperator: true}
    action: note
    reason: OperatorPresent
    message: >-
      the cluster has AMD's GPU Operator. If a DeviceConfig runs its device plugin or DRA driver on this node,
      turn that off or --set devicePlugin=false

host:
  - name: toolkit
    when: {toolkit: true}
    skip:
      - when: &otherArch {toolkit: true, node.arch: {notIn: amd64}}
        message: AMD builds the container toolkit for amd64 only, and this node is ${node.arch}
      - when: &otherSystem {toolkit: true, node.os.system: {notIn: [ubuntu-22.04, ubuntu-24.04, el9]}}
        message: AMD builds the container toolkit for Ubuntu 22.04, Ubuntu 24.04 and EL9, and this node runs ${node.os.id} ${node.os.version}
      - when: &notBundled {toolkit: true, toolkitSource: bundle, node.os.system: {notIn: "${systems}"}}
        message: >-
          the bundle has no toolkit packages for ${node.os.system};
          build it with --set systems=${node.os.system}, or install with --set toolkitSource=repository
      - when: &noROCm {toolkit: true, skipRocmCheck: false, amd.rocmVersion: {exists: false}}
        message: ROCm is not installed (/opt/rocm/.info/version holds no version); install it, or --set skipRocmCheck=true
    packages:
      names: [amd-container-toolkit]
      version: ${toolkitVersion}
      systems: ${systems}
      platforms: [linux/amd64]
      assume: [libc6, glibc, libc.so.6*, libm.so.6*, rtld(GNU_HASH), /bin/sh, /bin/bash, /sbin/ldconfig]
      repositories:
        - {system: ubuntu-22.04, url: "${amdRepository}/apt", suites: [jammy], key: "${amdKey}", keySHA256: "${amdKeySHA256}"}
        - {system: ubuntu-24.04, url: "${amdRepository}/apt", suites: [noble], key: "${amdKey}", keySHA256: "${amdKeySHA256}"}
        - {system: el9, url: "${amdRepository}/el9/main", key: "${amdKey}", keySHA256: "${amdKeySHA256}"}
        - {system: ubuntu-22.04, url: "${ubuntuRepository}", suites: [jammy, jammy-updates], key: "${ubuntuKey}", keySHA256: "${ubuntuKeySHA256}"}
        - {system: ubuntu-24.04, url: "${ubuntuRepository}", suites: [noble, noble-updates], key: "${ubuntuKey}", keySHA256: "${ubuntuKeySHA256}"}
        - {system: el9, url: "${elRepository}/BaseOS/${machine}/os", key: "${elKey}", keySHA256: "${elKeySHA256}"}
      source: ${toolkitSource}
      online:
        - {system: ubuntu-22.04, url: "${toolkitMirror}/apt", suites: [jammy], key: "${toolkitKey}", keySHA256: "${toolkitKeySHA256}"}
        - {system: ubuntu-24.04, url: "${toolkitMirror}/apt", suites: [noble], key: "${toolkitKey}", keySHA256: "${toolkitKeySHA256}"}
        - {system: el9, url: "${toolkitMirror}/el9/main", key: "${toolkitKey}", keySHA256: "${toolkitKeySHA256}"}
      # The package's removal script, which upgrades run too, deletes the first, edits the second and deletes the GPU tracker's state.
      preserve: [/etc/cdi, /etc/docker/daemon.json, /var/log/gpu-tracker.json]
  - name: cdi
    when: {cdi: true}
    skip:
      - when: [*otherArch, *otherSystem, *notBundled, *noROCm]
        message: it needs the toolkit
    cdi:
      path: /etc/cdi/amd.json
      kind: amd.com/gpu
      generate: [amd-ctk, cdi, generate, --output]
      validate: [amd-ctk, cdi, validate, --path]
      # amd-ctk exits 0 on a spec that it calls invalid.
      validOutput: CDI spec is valid
      probe: amd
      watch: [/dev/kfd, /dev/dri]

workloads:
  - name: device-plugin
    manifests: manifests/device-plugin
    when: {devicePlugin: true}
    # It gives pods their device files itself, and uses neither the toolkit nor the CDI spec.
    startsEarly: true
    skip:
      - when: {resourceNaming: single, amd.partitionsDiffer: true}
        message: >-
          the GPUs are partitioned in different modes (${amd.partitionModes}), which the device plugin
          supports only with --set resourceNaming=mixed
    patches:
      - args: ["-resource_naming_strategy=${resourceNaming}"]
      - when: {healthInterval: {notIn: "0"}}
        args: ["-pulse=${healthInterval}"]
        container: device-plugin
        mounts: [{name: health, host: /var/lib/amd-metrics-exporter, type: DirectoryOrCreate}]
    operators:
      - {kind: DeviceConfig.amd.com, release: {spec: {devicePlugin: {enableDevicePlugin: false}}}}
    replaces:
      # Olares' DaemonSet, AMD's two manifests and AMD's Helm chart all use this label.
      - podLabels: {name: amdgpu-dp-ds}
        flags:
          - {names: resource_naming_strategy, value: resourceNaming, absent: single, renamesResources: true}
          - {names: pulse, value: healthInterval, absent: "0"}
          - {names: [v, vmodule, logtostderr, alsologtostderr, stderrthreshold]}
        # AMD documents these two, but no release reads them.
        dropEnv: [AMD_GPU_DEVICE_COUNT, CONFIG_FILE_PATH]
        dropMounts: [/dev/kfd, /dev/dri*, /var/lib/amd-metrics-exporter*]
  - name: labeller
    manifests: manifests/labeller
    when: {labeller: true}
    replaces:
      - podLabels: {name: amdgpu-lr-ds}
  - name: exporter
    manifests: manifests/exporter
    when: {exporter: true}
    skip:
      - when: {amd.type: integrated, device.id: {notIn: 74a0}} # MI300A is an APU, but an Instinct.
        message: the metrics exporter does not support integrated GPUs
    patches:
      - when: {node.kubeletRoot: {exists: true}}
        merge: {spec: {template: {spec: {volumes: [{name: pod-resources, hostPath: {path: "${node.kubeletRoot}/pod-resources"}}]}}}}
      - when: {exporterVersion: {below: "1.4"}} # These have no /gpumetrics.
        merge: {spec: {template: {spec: {containers: [{name: exporter, readinessProbe: {httpGet: {path: /metrics}}}]}}}}
  - name: service-monitor
    manifests: manifests/service-monitor
    when: {exporter: true, monitor: service}
    patches: [{kind: ServiceMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]
  - name: pod-monitor
    manifests: manifests/pod-monitor
    when: {exporter: true, monitor: pod}
    patches: [{kind: PodMonitor, merge: {metadata: {labels: "${monitorLabels}"}}}]

diagnoses:
  - name: InotifyExhausted
    log: ["fsnotify.(*Watcher)"]
    cause: the device plugin crashed because it could not watch the kubelet's socket; the node has run out of inotify instances or watches
    cure: raise the node's sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches
  - name: DriverUnavailable
    log: [amdgpu driver unavailable]
    cause: the amdgpu driver was not loaded when the pod started
    cure: load the driver (modprobe amdgpu), then install again
  - name: PartitionsDiffer
    log: [Partitions of different styles]
    cause: the node's GPUs are partitioned in different modes, which one resource name cannot describe
    cure: install with --set resourceNaming=mixed, or give every GPU the same mode

leftovers:
  nodeLabels: [amd.com/gpu.*, beta.amd.com/gpu.*]
