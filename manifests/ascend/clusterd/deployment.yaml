# Containers and volumes have Huawei's names, so that --adopt replaces Huawei's and adds none beside them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clusterd
  namespace: mindx-dl
  labels:
    app: clusterd
spec:
  replicas: 1
  strategy: {type: Recreate}
  minReadySeconds: 5
  selector:
    matchLabels:
      app: clusterd
  template:
    metadata:
      labels:
        app: clusterd
    spec:
      serviceAccountName: clusterd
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
        - name: init-log-setup
          image: clusterd
          command: [sh, -ec, 'mkdir -p "$0"; chown -R 9000:9000 "$0"; chmod 750 "$0"', /var/log/mindx-dl/clusterd]
          securityContext: {runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: log-clusterd, mountPath: /var/log}
      containers:
        - name: clusterd
          image: clusterd
          command: [/usr/local/bin/clusterd]
          args:
            - -logFile=/var/log/mindx-dl/clusterd/clusterd.log
            - -logLevel=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          # The health port opens before the program has checked anything. It has started once its first line is followed by the other.
          startupProbe:
            exec:
              command: [sh, -c, 'test -e "$0" && ! grep -e "the version is" -e "starts to serve" "$0" | tail -n 1 | grep "the version is"',
                /var/log/mindx-dl/clusterd/clusterd.log]
            initialDelaySeconds: 1
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          readinessProbe:
            tcpSocket: {port: 8899}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 1000m, memory: 1Gi}
          securityContext:
            runAsUser: 9000
            runAsGroup: 9000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: log-clusterd, mountPath: /var/log/mindx-dl/clusterd, subPath: mindx-dl/clusterd}
            - {name: config-clusterd, mountPath: /user1/mindx-dl/clusterd}
            - {name: slownode, mountPath: /user/slownode-cluster}
      volumes:
        - {name: log-clusterd, hostPath: {path: /var/log, type: Directory}}
        # /user1 and /user are Huawei's spelling.
        - {name: config-clusterd, hostPath: {path: /user1/mindx-dl/clusterd, type: DirectoryOrCreate}}
        - {name: slownode, hostPath: {path: /user/slownode-cluster, type: DirectoryOrCreate}}
