# The rights for status, history, doctor and diff, given to the group
# kubectl-accel-readers. Change the subjects to suit.
#
# They write nothing, and read no Secret and no log. Like the role 'view', they
# show the specs of all pods and any ConfigMap whose name is known.
#
# For a recipe with other kinds, add the right to get them. diff names a kind that is missing.
#
# The namespace accel-system must exist: deploy/rbac.yaml makes it, and so does the first install.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-accel-read-only
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
  # To say why a pod does not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Ours, and those of other installers.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list]}
  # The bundles' other objects.
  - {apiGroups: [""], resources: [namespaces, serviceaccounts, services, configmaps, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings, clusterroles, clusterrolebindings], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [get]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors, podmonitors, prometheusrules], verbs: [get]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-accel-read-only
  namespace: accel-system
rules:
  # The views of the revisions, and the store's record.
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubectl-accel-read-only}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-accel-read-only}
subjects: [{kind: Group, name: kubectl-accel-readers}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubectl-accel-read-only, namespace: accel-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-accel-read-only}
subjects: [{kind: Group, name: kubectl-accel-readers}]
