# What differs by release, chip and mode is patched in by the recipe.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ascend-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      name: ascend-device-plugin-ds
  template:
    metadata:
      labels:
        name: ascend-device-plugin-ds
    spec:
      serviceAccountName: ascend-device-plugin
      priorityClassName: system-node-critical
      containers:
        - name: device-plugin-01
          image: ascend-k8sdeviceplugin
          command: [/usr/local/bin/device-plugin]
          args:
            - -logFile=/var/log/mindx-dl/devicePlugin/devicePlugin.log
            - -logLevel=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          resources:
            requests: {cpu: 500m, memory: 500Mi}
            limits: {cpu: 500m, memory: 500Mi}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources}
            - {name: driver, mountPath: /usr/local/Ascend/driver, readOnly: true}
            - {name: logs, mountPath: /var/log/mindx-dl/devicePlugin}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources}}
        - {name: driver, hostPath: {path: /usr/local/Ascend/driver, type: Directory}}
        - {name: logs, hostPath: {path: /var/log/mindx-dl/devicePlugin, type: Directory}}
        - {name: tmp, hostPath: {path: /tmp}}
