# The watcher starts privileged pods, so whoever holds this account is root on every node.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: accel-watcher
  namespace: accel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: accel-watcher
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To follow pods, to try admission in a dry run, to restart a plugin, and to say why a pod failed.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  # To find other installers' DaemonSets, and what a recipe asks about the cluster.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  # The first node of its kind may need a DaemonSet, and all that goes with it. The watcher deletes none of them.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [serviceaccounts, services, configmaps, secrets], verbs: [get, create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors, podmonitors], verbs: [get, create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, create, patch]}
  # The roles of the built-in bundles, and no others, may hold rights that it lacks.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [ascend-device-plugin, pods-noded-role, amd-node-labeller, amd-metrics-exporter]
    verbs: [bind, escalate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: accel-watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: accel-watcher}
subjects: [{kind: ServiceAccount, name: accel-watcher, namespace: accel-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: accel-watcher
  namespace: accel-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
  # The revisions, and the Secrets that last for one run.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, update, delete]}
  # The agent.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, deletecollection]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, create, deletecollection]}
  # With no registry: the store's record, and its agent for a node of a new architecture.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, update]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: accel-watcher
  namespace: accel-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: accel-watcher}
subjects: [{kind: ServiceAccount, name: accel-watcher, namespace: accel-system}]
