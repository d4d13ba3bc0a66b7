# The image, and the flags that differ by Volcano's version, are patched in by the recipe.
# Containers and volumes have Huawei's names, so that --adopt replaces Huawei's and adds none beside them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: volcano-scheduler
  namespace: volcano-system
  labels:
    app: volcano-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  minReadySeconds: 10
  selector:
    matchLabels:
      app: volcano-scheduler
  template:
    metadata:
      labels:
        app: volcano-scheduler
    spec:
      serviceAccountName: volcano-scheduler
      priorityClassName: system-cluster-critical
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
          command: [sh, -ec, 'mkdir -p "$0"; chown -R 9000:9000 "$0"; chmod 750 "$0"', /var/log/mindx-dl/volcano-scheduler]
          securityContext: {runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: scheduler-config-log, mountPath: /var/log}
        # Before 7.3.1 the plugin's name holds its architecture, so the settings get the name of the one in this node's image.
        - name: name-plugin
          command: [sh, -ec, 'sed "s/name: volcano-npu_.*/name: `basename /plugins/*.so .so`/" "$0" >"$1"',
            /volcano.scheduler/volcano-scheduler.conf, /tmp/volcano-scheduler.conf]
          volumeMounts:
            - {name: scheduler-config, mountPath: /volcano.scheduler, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: volcano-scheduler
          command: [/vc-scheduler]
          args:
            - --scheduler-conf=/tmp/volcano-scheduler.conf
            - --plugins-dir=plugins
            - --logtostderr=false
            - --alsologtostderr=true
            - --log_dir=/var/log/mindx-dl/volcano-scheduler
            - --log_file=/var/log/mindx-dl/volcano-scheduler/volcano-scheduler.log
            - --log_file_max_size=400
            - -v=2
          env:
            - {name: DEBUG_SOCKET_DIR, value: /tmp}
          # With a plugin that it does not know, the scheduler runs on, chooses no chips, and only says so in each cycle.
          readinessProbe:
            exec:
              command: [sh, -c, 'test -e "$0" && ! tail -n 200 "$0" | grep "Failed to get plugin"',
                /var/log/mindx-dl/volcano-scheduler/volcano-scheduler.log]
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 1
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 5500m, memory: 8Gi}
          securityContext:
            runAsUser: 9000
            runAsGroup: 9000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: scheduler-config-log, mountPath: /var/log/mindx-dl/volcano-scheduler, subPath: mindx-dl/volcano-scheduler}
            - {name: scheduler-config, mountPath: /volcano.scheduler, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: scheduler-config-log, hostPath: {path: /var/log, type: Directory}}
        - {name: scheduler-config, configMap: {name: volcano-scheduler-configmap, defaultMode: 0444}}
        - {name: tmp, emptyDir: {}}
