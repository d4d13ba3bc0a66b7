# What doctor looks for in the pods' logs, and in the kubelet's reason for a smoke pod that failed.
diagnoses:
  - name: DriverLibraryMissing
    log: [only supported on NVML-based systems, ERROR_LIBRARY_NOT_FOUND, Incompatible strategy detected]
    cause: the pod could not load the driver's library, libnvidia-ml.so.1
    cure: install the driver's libraries on the node, then install again
  - name: DriverMismatch
    log: [Driver/library version mismatch, ERROR_LIB_RM_VERSION_MISMATCH]
    cause: the driver's libraries were upgraded, and the kernel still runs the old driver
    cure: reboot the node, then install again
  - name: DriverUnavailable
    log: [Failed to initialize NVML, failed to initialize NVML, Driver Not Loaded]
    cause: the nvidia kernel driver is not loaded, or does not answer
    cure: make nvidia-smi work on the node (modprobe nvidia; look for NVRM in dmesg), then install again
  - name: NoGPUs
    log: ["invalid spec, no devices", No devices found. Waiting indefinitely]
    cause: the driver lists no GPU, or MIG is on and no MIG device exists
    cure: run 'nvidia-smi -L' on the node and look for NVRM in its kernel log (dmesg), then install again
  - name: MIGNotUniform
    log: [invalid MIG configuration, same migEnabled value]
    cause: the node's MIG devices do not fit the MIG strategy
    cure: create MIG devices on each GPU that has MIG on; if their profiles differ, install with --set migStrategy=mixed
  - name: CriticalXid
    log: [XidCriticalError]
    whileReady: true
    cause: a GPU reported a critical Xid error, and the device plugin has stopped offering it
    cure: look up the Xid from the node's kernel log (dmesg), reset the GPU (nvidia-smi -r) or reboot, then delete the device plugin's pod
  - name: DeviceNodeMissing
    log: ["Could not locate /dev/nvidia-uvm:", Could not locate /dev/nvidiactl]
    whileReady: true
    cause: a device node was missing when the device plugin wrote its CDI spec, so CUDA fails in pods
    cure: run 'nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules' on the node, then delete the device plugin's pod
  - name: CDISpecNotRead
    log: [unresolvable CDI devices]
    cause: the container runtime did not accept the device plugin's spec in /var/run/cdi
    cure: look for CDI in the runtime's log; if the file is missing, delete the device plugin's pod, which writes it at each start
  - name: ToolkitBroken
    log: ["/nvidia-ctk: no such file", No help topic for]
    cause: the node's nvidia-ctk, which runs the hooks of the CDI spec, is missing or too old
    cure: run 'kubectl accel install' again, or install version 1.18 or later of the container toolkit on the node
  - name: NoFabricManager
    log: [system not yet initialized]
    cause: the node's NVSwitches are not set up
    cure: install nvidia-fabricmanager at the driver's exact version, and run 'systemctl enable --now nvidia-fabricmanager'
  - name: InotifyExhausted
    log: [failed to create FS watcher]
    cause: the device plugin could not watch the kubelet's socket; the node has run out of inotify instances or watches
    cure: raise the node's sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches
