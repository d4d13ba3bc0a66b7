# The recipe patches in the scrapers that may connect. The exporter opens no connection itself.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nvidia-dcgm-exporter
  namespace: kube-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nvidia-dcgm-exporter
  policyTypes: [Ingress, Egress]
