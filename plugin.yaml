# Written by "make generate" from hack/release/krew.yaml.tmpl.
# "make dist" writes it to dist/accel.yaml with a release's version and sums. Give that file to krew.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: accel
spec:
  version: v0.1.0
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
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_linux_amd64.tar.gz"
    sha256: ""
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: linux
        arch: arm64
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_linux_arm64.tar.gz"
    sha256: ""
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: darwin
        arch: amd64
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_darwin_amd64.tar.gz"
    sha256: ""
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: darwin
        arch: arm64
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_darwin_arm64.tar.gz"
    sha256: ""
    bin: kubectl-accel
  - selector:
      matchLabels:
        os: windows
        arch: amd64
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_windows_amd64.tar.gz"
    sha256: ""
    bin: kubectl-accel.exe
  - selector:
      matchLabels:
        os: windows
        arch: arm64
    uri: "https://github.com/kubectl-accel/kubectl-accel/releases/download/v0.1.0/kubectl-accel_v0.1.0_windows_arm64.tar.gz"
    sha256: ""
    bin: kubectl-accel.exe
