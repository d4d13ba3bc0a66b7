# The least rights with which kubectl accel installs and looks after the built-in
# bundles, given to the group kubectl-accel. Change the subjects to suit.
#
# They include making privileged pods, so whoever holds them is root on every node.
#
# For another recipe, bind kubectl-accel-workloads in each of its namespaces, and
# add its kinds. The plugin lists what is missing before it changes anything.
#
# Keep the Secret of --registry-pull-secret in accel-system, or add the right to get it.
#
# An uninstall with these rights leaves the namespaces, since it cannot list all that they hold.
apiVersion: v1
kind: Namespace
metadata:
  name: accel-system
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: Namespace
metadata:
  name: npu-exporter
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-accel
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # To have a kubelet report at once. Without it, verifying a node can take five minutes.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To follow our pods, and to find those that hold devices.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create, delete]}
  # To find other installers' DaemonSets, and Huawei's scheduler.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [volcano-scheduler], verbs: [get]}
  # The workloads' own roles, and no others, may hold rights that you lack.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [ascend-device-plugin, amd-node-labeller, amd-metrics-exporter]
    verbs: [bind, escalate]
  # Only for the watcher.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [accel-watcher], verbs: [bind, escalate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-accel-workloads
rules:
  # update, and the history of a DaemonSet, serve --adopt and its rollback.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, create, patch, update, delete]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts, services, configmaps], verbs: [get, create, patch, update, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, create, patch, update, delete]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors, podmonitors], verbs: [get, create, patch, update, delete]}
  # To try admission in a dry run, to restart a plugin, and to say why a pod failed.
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Only for a registry that needs a login: the copies of the pull secret.
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-accel
  namespace: accel-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
  # The revisions. Only install --watch follows them.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, update]}
  # The agent.
  - {apiGroups: [""], resources: [pods], verbs: [get, deletecollection]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, create, deletecollection]}
  # Only for installs with no registry: the store.
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # Only for the watcher.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [accel-watcher], verbs: [bind, escalate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubectl-accel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-accel}
subjects: [{kind: Group, name: kubectl-accel}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel, namespace: accel-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-accel}
subjects: [{kind: Group, name: kubectl-accel}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel-workloads, namespace: accel-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-accel-workloads}
subjects: [{kind: Group, name: kubectl-accel}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel-workloads, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-accel-workloads}
subjects: [{kind: Group, name: kubectl-accel}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel-workloads, namespace: npu-exporter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-accel-workloads}
subjects: [{kind: Group, name: kubectl-accel}]
---
# Only for install --watch. Kubernetes keeps the Events of nodes in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubectl-accel-events, namespace: default}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-accel-events}
subjects: [{kind: Group, name: kubectl-accel}]
