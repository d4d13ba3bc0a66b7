apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: example
version: 1.0
images:
  - name: greeting
    base: scratch
    files:
      - content: Hello from ${machine}.
        to: /greeting
