apiVersion: v1
kind: Service
metadata:
  name: npu-exporter
  namespace: npu-exporter
  labels:
    app: npu-exporter
spec:
  selector:
    app: npu-exporter
  ports:
    - {name: http, port: 8082, targetPort: http}
