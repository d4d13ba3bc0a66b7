# The manifests of NodeD, ClusterD and Ascend Operator expect this namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: mindx-dl
