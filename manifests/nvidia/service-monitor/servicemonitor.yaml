apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nvidia-dcgm-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nvidia-dcgm-exporter
  endpoints:
    # The exporter's own pod and namespace labels name the pod that holds a GPU.
    - {port: metrics, path: /metrics, honorLabels: true}
