# The image, and the flags that differ by Volcano's version, are patched in by the recipe.
# Containers and volumes have Huawei's names, so that --adopt replaces Huawei's and adds none beside them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: volcano-controllers
  namespace: volcano-system
  labels:
    app: volcano-controller
spec:
  replicas: 1
  strategy: {type: Recreate}
  minReadySeconds: 5
  selector:
    matchLabels:
      app: volcano-controller
  template:
    metadata:
      labels:
        app: volcano-controller
    spec:
      serviceAccountName: volcano-controllers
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
          command: [sh, -ec, 'mkdir -p "$0"; chown -R 9000:9000 "$0"; chmod 750 "$0"', /var/log/mindx-dl/volcano-controller]
          securityContext: {runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: device-volcanocontroller, mountPath: /var/log}
      containers:
        - name: volcano-controllers
          command: [/vc-controller-manager]
          args:
            - --kube-api-qps=800
            - --kube-api-burst=800
            - --worker-threads=6
            - --logtostderr=false
            - --alsologtostderr=true
            - --log_dir=/var/log/mindx-dl/volcano-controller
            - --log_file=/var/log/mindx-dl/volcano-controller/volcano-controller.log
            - --log_file_max_size=400
            - -v=4
          env:
            - {name: KUBE_POD_NAMESPACE, value: volcano-system}
            - {name: HELM_RELEASE_NAME, value: volcano}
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
            - {name: device-volcanocontroller, mountPath: /var/log/mindx-dl/volcano-controller, subPath: mindx-dl/volcano-controller}
      volumes:
        - {name: device-volcanocontroller, hostPath: {path: /var/log, type: Directory}}
