# These come beside the example's own objects.
apiVersion: v1
kind: ConfigMap
metadata: {name: notice, namespace: example-system}
---
apiVersion: v1
kind: Service
metadata: {name: plugin, namespace: example-system}
