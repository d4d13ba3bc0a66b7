apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: amd-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: amd-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: amd-device-plugin
    spec:
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      containers:
        - name: device-plugin
          image: amd-device-plugin
          workingDir: /root
          # The image has no entrypoint.
          command: [/root/k8s-device-plugin]
          args: [-logtostderr=true, -stderrthreshold=INFO, -v=5]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            # The kernel hides a GPU's topology from a container that may not open its render node.
            privileged: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: sys, mountPath: /sys}
      volumes:
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins}
        - name: sys
          hostPath: {path: /sys}
