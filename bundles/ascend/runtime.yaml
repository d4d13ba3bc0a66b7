# ascend-docker-runtime gives pods the driver's libraries. It wraps every container on the node.
values:
  - name: runtime
    type: bool
    stage: install
    default: ${dl}
    description: >-
      Install ascend-docker-runtime, which needs acceptLicense and --allow-runtime-restart.
      With it, any pod that sets ASCEND_VISIBLE_DEVICES gets those chips without asking the scheduler.
    part: {when: {version: {atLeast: "7.3"}}, files: &installer "Ascend-docker-runtime_${version}_linux-${machine}.run"}
  - {name: acceptLicense, type: bool, stage: install, default: false,
     description: "Accept Huawei's licence for ascend-docker-runtime: https://www.hiascend.com/zh/legal/softlicense"}

downloads:
  - file: *installer
    url: ${downloadURL}/v${version}/Ascend-docker-runtime_${version}_linux-${machine}.run

checks:
  - &licence
    when: {runtime: true, acceptLicense: false}
    scope: cluster
    action: stop
    reason: LicenseNotAccepted
    message: >-
      ascend-docker-runtime is under Huawei's licence, https://www.hiascend.com/zh/legal/softlicense. With it, any pod that sets
      ASCEND_VISIBLE_DEVICES gets chips without asking the scheduler. Pass --set acceptLicense=true, or --set runtime=false
  - {<<: *licence, scope: node}   # A pool may turn the runtime on by itself.
  - when: {devicePlugin: true, version: {atLeast: "26.1"}, ascend.runtimeActive: true, ascend.runtimeVersion: {below: "26.1"},
      allowOldRuntime: false}
    action: stop
    curedBy: runtime
    reason: RuntimeTooOld
    message: >-
      ascend-docker-runtime is ${ascend.runtimeVersion}, and Huawei asks that it be upgraded before device plugin ${version};
      upgrade it with --set runtime=true --allow-runtime-restart, or pass --set allowOldRuntime=true
  - when: {ascend.runtimeActive: false, ascend.runtimeVersion: {exists: false}}
    action: note
    curedBy: runtime
    reason: NoAscendRuntime
    message: ascend-docker-runtime is not installed, so pods get device nodes only and must mount ${ascend.root}/driver themselves
  - when: {runtime: false, ascend.runtimeActive: false, ascend.runtimeVersion: {exists: true}}
    action: note
    reason: AscendRuntimeInactive
    message: >-
      ascend-docker-runtime ${ascend.runtimeVersion} is installed but starts no container, so pods get device nodes only;
      make it the default runtime, restart ${node.runtime.name} and run install again
  - when: {runtime: true}
    scope: cluster
    action: note
    reason: ChipsByVariable
    message: with ascend-docker-runtime, any pod that sets ASCEND_VISIBLE_DEVICES gets those chips without asking the scheduler
  - when: {runtime: true, ascend.root: {notIn: /usr/local/Ascend}}
    action: note
    reason: DriverElsewhere
    message: the driver is in ${ascend.root}, so pods get it only if /etc/ascend-docker-runtime.d/base.list names its folders; edit that file
  - when: {runtime: true, devicePlugin: false}
    action: note
    reason: ForeignPlugin
    message: a device plugin looks for ascend-docker-runtime only as it starts; restart your own after the runtime has come or gone

host:
  - name: runtime
    when: {runtime: true}
    skip:
      - when: {device.name: [ascend-310b, ascend-onboard]}
        message: edge boards need their own list of mounts; run Huawei's installer with --install-type on the node
    runtime:
      handler: ascend
      program: /usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime
      default: true
      env: ASCEND_DOCKER_RUNTIME=True
      keep: /etc/ascend-docker-runtime.d/base.list
      follow: &info /usr/local/Ascend/Ascend-Docker-Runtime/ascend_docker_runtime_install.info
      # Huawei's uninstall.sh is left out: it deletes the program while the container runtime may still name it.
      files:
        - {archive: *installer, path: ascend-docker-runtime, <<: &program {to: /usr/local/Ascend/Ascend-Docker-Runtime/, mode: "0550"}}
        - {archive: *installer, path: ascend-docker-hook, <<: *program}
        - {archive: *installer, path: ascend-docker-cli, <<: *program}
        - {archive: *installer, path: ascend-docker-destroy, <<: *program}
        - {archive: *installer, path: base.list, to: /etc/ascend-docker-runtime.d/, mode: "0440"}
        - to: *info
          mode: "0640"
          content: |
            version=v${version}
            arch=${machine}
            os=linux
            path=/usr/local/Ascend/Ascend-Docker-Runtime
            build=Ascend-docker-runtime_${version}-${machine}
