apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: example
version: 1.0.0
description: The device plugin of a made-up vendor
platforms: [linux/amd64, linux/arm64]
values:
  - name: logLevel
    type: string
    stage: install
    description: How much the device plugin logs
    default: info
    choices: [info, debug]
images:
  - name: example-plugin
    base: ./base
    files:
      - archive: example-plugin_${version}_linux-${machine}.zip
        path: device-plugin
        to: /usr/local/bin/device-plugin
        mode: "0550"
      - archive: example-plugin_${version}_linux-${machine}.zip
        path: plugin.json
        to: /etc/example/plugin.json
        mode: "0440"
    entrypoint: [/usr/local/bin/device-plugin]
devices:
  - name: example-x1
    pci: {vendor: "1234", device: ["00a1"], class: ["1200"]}
    labels: {accelerator: example-x1}
    resource: example.com/x1
host:
  - name: log-folder
    directory: {path: /var/log/example, mode: "0750"}
workloads:
  - name: device-plugin
    manifests: manifests/plugin
    patches:
      - args: ["-log-level=${logLevel}"]
diagnoses:
  - name: DriverLibraryMissing
    log: cannot load the driver library
    cause: The device plugin cannot load the driver's library.
    cure: Install the driver on the node.
