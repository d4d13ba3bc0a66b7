apiVersion: v1
kind: ServiceAccount
metadata:
  name: amd-node-labeller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: amd-node-labeller
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: amd-node-labeller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: amd-node-labeller
subjects:
  - kind: ServiceAccount
    name: amd-node-labeller
    namespace: kube-system
