# The recipe adds the mounts of the driver, which lies in another place on some nodes.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nvidia-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nvidia-device-plugin
    spec:
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      containers:
        - name: device-plugin
          image: nvidia-device-plugin
          command: [nvidia-device-plugin]
          # A kubelet before 1.29 drops CDI names, and passes annotations on.
          args: ["--device-list-strategy=cdi-annotations,cdi-cri"]
          env:
            # The node may reach its library by absolute links, which lead nowhere under /driver-root. A mount has followed them.
            - {name: LD_PRELOAD, value: /opt/nvml/libnvidia-ml.so.1}
            # The image asks NVIDIA's runtime for all GPUs, which this pod reaches without it.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            # The driver's library opens the GPUs' device nodes.
            privileged: true
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: cdi, mountPath: /var/run/cdi}
      volumes:
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
