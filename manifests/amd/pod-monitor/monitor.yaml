apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: amd-metrics-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: amd-metrics-exporter
  podMetricsEndpoints:
    # The exporter's own namespace and pod labels name the pod that holds a GPU.
    - {port: metrics, path: /metrics, honorLabels: true}
