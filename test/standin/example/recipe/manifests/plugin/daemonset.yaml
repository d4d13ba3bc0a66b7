apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: example-device-plugin
  namespace: example-system
spec:
  selector:
    matchLabels: {app: example-device-plugin}
  template:
    metadata:
      labels: {app: example-device-plugin}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: plugin
          image: example-plugin
          command: [/usr/local/bin/device-plugin]
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: dev, mountPath: /host/dev, readOnly: true}
      volumes:
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins}
        - name: dev
          hostPath: {path: /dev}
