apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: accel-watcher
  namespace: accel-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: accel-watcher}
  podMetricsEndpoints:
    - {port: http, path: /metrics}
