apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: npu
  namespace: monitoring
  labels: {release: 1.10}
spec: {groups: []}
