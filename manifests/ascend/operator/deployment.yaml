# Containers and volumes have Huawei's names, so that --adopt replaces Huawei's and adds none beside them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ascend-operator-manager
  namespace: mindx-dl
  labels:
    app: controller-manager
spec:
  replicas: 1
  strategy: {type: Recreate}
  minReadySeconds: 5
  selector:
    matchLabels:
      app: controller-manager
  template:
    metadata:
      labels:
        app: controller-manager
    spec:
      serviceAccountName: ascend-operator-manager
      terminationGracePeriodSeconds: 10
      # Masters are preferred and not required, since a managed cluster has none, and a small one may have no room there.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: masterselector, operator: In, values: [dls-master-node]}]}}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      initContainers:
        # The folder for rank tables is often shared storage, whose owner a node may not change.
        - name: init-log-setup
          image: ascend-operator
          command: [sh, -ec, 'mkdir -p "$0"; chown -R 9000:9000 "$0"; chmod 750 "$0"; chown 9000 "$1" || true',
            /var/log/mindx-dl/ascend-operator, /user/mindx-dl/ranktable]
          securityContext: {runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: ascend-operator-log, mountPath: /var/log}
            - {name: ranktable-dir, mountPath: /user/mindx-dl/ranktable}
      containers:
        - name: manager
          image: ascend-operator
          command: [/usr/local/bin/ascend-operator]
          args:
            - -kubeApiQps=800
            - -kubeApiBurst=800
            - -enableGangScheduling=true
            - -logFile=/var/log/mindx-dl/ascend-operator/ascend-operator.log
            - -logLevel=0
          # The health port opens before the program has checked anything. It has started once its first line is followed by the other.
          startupProbe:
            exec:
              command: [sh, -c, 'test -e "$0" && ! grep -e "the version is" -e "starting manager" "$0" | tail -n 1 | grep "the version is"',
                /var/log/mindx-dl/ascend-operator/ascend-operator.log]
            initialDelaySeconds: 1
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 2000m, memory: 3Gi}
          securityContext:
            runAsUser: 9000
            runAsGroup: 9000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: ascend-operator-log, mountPath: /var/log/mindx-dl/ascend-operator, subPath: mindx-dl/ascend-operator}
            - {name: ranktable-dir, mountPath: /user/mindx-dl/ranktable}
      volumes:
        - {name: ascend-operator-log, hostPath: {path: /var/log, type: Directory}}
        - {name: ranktable-dir, hostPath: {path: /user/mindx-dl/ranktable, type: DirectoryOrCreate}}
