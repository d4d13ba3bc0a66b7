# Time-slicing has no flag. Only the pods of nodes that use it read this file, which the recipe then fills.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nvidia-time-slicing
  namespace: kube-system
data:
  config.yaml: |
    version: v1
