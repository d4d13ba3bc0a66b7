apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: npu-exporter
  namespace: npu-exporter
spec:
  selector:
    matchLabels:
      app: npu-exporter
  endpoints:
    # The exporter's own namespace label names the pod that holds a chip.
    - {port: http, path: /metrics, honorLabels: true}
