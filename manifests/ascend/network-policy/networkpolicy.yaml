# The recipe patches in the scrapers that may connect. The exporter opens no connection itself.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: npu-exporter
  namespace: npu-exporter
spec:
  podSelector:
    matchLabels:
      app: npu-exporter
  policyTypes: [Ingress, Egress]
