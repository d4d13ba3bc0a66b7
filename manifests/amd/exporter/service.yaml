apiVersion: v1
kind: Service
metadata:
  name: amd-metrics-exporter
  namespace: kube-system
  labels:
    app.kubernetes.io/name: amd-metrics-exporter
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: amd-metrics-exporter
  ports:
    - {name: metrics, port: 5000, targetPort: metrics}
