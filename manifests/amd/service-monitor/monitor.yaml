apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: amd-metrics-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: amd-metrics-exporter
  endpoints:
    # The exporter's own namespace and pod labels name the pod that holds a GPU.
    - {port: metrics, path: /metrics, honorLabels: true}
