# The names differ from Huawei's, which an adopted DaemonSet needs for a rollback.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ascend-device-plugin
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ascend-device-plugin
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [get, update, patch]}
  # Volcano and ClusterD read kube-system/mindx-dl-deviceinfo-<node>, which the plugin writes.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ascend-device-plugin
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ascend-device-plugin
subjects:
  - kind: ServiceAccount
    name: ascend-device-plugin
    namespace: kube-system
