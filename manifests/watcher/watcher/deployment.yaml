apiVersion: apps/v1
kind: Deployment
metadata:
  name: accel-watcher
  namespace: accel-system
spec:
  replicas: 1
  # The old pod serves until the new one is ready, so an upgrade that fails leaves a watcher.
  # The cluster's lease keeps the two from working at once.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: accel-watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: accel-watcher}
    spec:
      serviceAccountName: accel-watcher
      priorityClassName: system-cluster-critical
      # A run that is stopped puts its nodes back first.
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            # With no registry, only a node with this label can pull the image.
            - weight: 100
              preference: {matchExpressions: [{key: kubectl-accel.dev/store-base, operator: Exists}]}
            # Whoever is root on the pod's node can read its token, so it keeps away from users' pods.
            - weight: 50
              preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
          # A node that has the skip label runs no pod of ours.
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubectl-accel.dev/skip, operator: NotIn, values: ["true"]}]
      # It does not tolerate every taint, or it would stay on a node that is down, and return to one that is drained.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watcher
          image: watcher
          args: [install, --watch]
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 1Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
