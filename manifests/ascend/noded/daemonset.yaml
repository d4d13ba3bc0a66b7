# What differs by release and node is patched in by the recipe.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: noded
  namespace: mindx-dl
spec:
  selector:
    matchLabels:
      app: noded
  template:
    metadata:
      labels:
        app: noded
    spec:
      serviceAccountName: noded
      containers:
        - name: noded
          image: noded
          command: [/usr/local/bin/noded]
          args:
            - -logFile=/var/log/mindx-dl/noded/noded.log
            - -logLevel=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: XDL_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          # From 26.0 NodeD stays up, and passes healthz, while it waits for a driver that does not answer.
          startupProbe:
            exec:
              command: [sh, -c, 'test -e "$0" && ! tail -n 2 "$0" | grep "init err"', /var/log/mindx-dl/noded/noded.log]
            initialDelaySeconds: 4
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 330
          resources:
            requests: {cpu: 100m, memory: 300Mi}
            limits: {cpu: 500m, memory: 300Mi}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: logs, mountPath: /var/log/mindx-dl/noded}
            - {name: dev, mountPath: /dev}
            - {name: pingmesh, mountPath: /user/mind-cluster/pingmesh}
            - {name: profiling, mountPath: /user/cluster-info/profiling}
      volumes:
        - {name: logs, hostPath: {path: /var/log/mindx-dl/noded, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: pingmesh, hostPath: {path: /user/mind-cluster/pingmesh, type: DirectoryOrCreate}}
        - {name: profiling, hostPath: {path: /user/cluster-info/profiling, type: DirectoryOrCreate}}
