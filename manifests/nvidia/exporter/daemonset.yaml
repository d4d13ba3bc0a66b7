apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-dcgm-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nvidia-dcgm-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nvidia-dcgm-exporter
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      automountServiceAccountToken: false
      containers:
        - name: exporter
          image: nvidia-dcgm-exporter
          env:
            - {name: DCGM_EXPORTER_LISTEN, value: ":9400"}
            - {name: DCGM_EXPORTER_KUBERNETES, value: "true"}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # The image counts on NVIDIA's runtime for this library. The recipe mounts it alone, since its folder holds glibc too.
            - {name: LD_PRELOAD, value: /opt/nvml/libnvidia-ml.so.1}
          ports:
            - {name: metrics, containerPort: 9400}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            # It opens every GPU, and asks the scheduler for none.
            privileged: true
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
