kind: DaemonSet
metadata:
  name: npu-exporter
  labels: {team: ai}
