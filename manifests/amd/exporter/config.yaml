apiVersion: v1
kind: ConfigMap
metadata:
  name: amd-metrics-exporter
  namespace: kube-system
data:
  # The prefix that AMD's chart sets.
  config.json: |
    {"CommonConfig": {"MetricsFieldPrefix": "amd_"}}
