apiVersion: v1
kind: ServiceAccount
metadata: {name: scheduler, namespace: example-system}
