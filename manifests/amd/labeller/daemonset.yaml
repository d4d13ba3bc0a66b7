apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: amd-node-labeller
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: amd-node-labeller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: amd-node-labeller
    spec:
      priorityClassName: system-node-critical
      serviceAccountName: amd-node-labeller
      containers:
        - name: labeller
          image: amd-node-labeller
          workingDir: /root
          command: [/root/k8s-node-labeller]
          args: [-vram, -cu-count, -simd-count, -device-id, -family, -product-name]
          env:
            - name: DS_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            privileged: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: sys, mountPath: /sys, readOnly: true}
            - {name: dev, mountPath: /dev}
      volumes:
        - name: sys
          hostPath: {path: /sys}
        - name: dev
          hostPath: {path: /dev}
