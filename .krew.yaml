apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: accel
spec:
  version: {{ .TagName }}
  homepage: https://github.com/kubectl-accel/kubectl-accel
  shortDescription: Bundle and install accelerator stacks offline
  description: |
    Takes nodes with Huawei Ascend NPUs, or AMD or NVIDIA GPUs, from bare to schedulable.
    Packs images, manifests and host packages into one OCI bundle, mirrors it
    to a private registry and installs it on a cluster, with no SSH, no Docker
    and no operator.
  caveats: |
    Installing a bundle runs privileged pods on the cluster's nodes.
    For tab completion, run: kubectl accel completion
  platforms:
  - selector:
      matchLabels:
        os: linux
        arch: amd64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_linux_amd64.tar.gz" .TagName }}
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: linux
        arch: arm64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_linux_arm64.tar.gz" .TagName }}
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: darwin
        arch: amd64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_darwin_amd64.tar.gz" .TagName }}
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: darwin
        arch: arm64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_darwin_arm64.tar.gz" .TagName }}
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: windows
        arch: amd64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_windows_amd64.tar.gz" .TagName }}
    bin: kubectl-accel.exe
  - selector:
      matchLabels:
        os: windows
        arch: arm64
    {{ addURIAndSha "https://github.com/kubectl-accel/kubectl-accel/releases/download/{{ .TagName }}/kubectl-accel_{{ .TagName }}_windows_arm64.tar.gz" .TagName }}
    bin: kubectl-accel.exe
