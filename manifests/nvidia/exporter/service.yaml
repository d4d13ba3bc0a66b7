apiVersion: v1
kind: Service
metadata:
  name: nvidia-dcgm-exporter
  namespace: kube-system
  labels:
    app.kubernetes.io/name: nvidia-dcgm-exporter
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: nvidia-dcgm-exporter
  ports:
    - {name: metrics, port: 9400, targetPort: metrics}
