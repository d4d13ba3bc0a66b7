apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: example
version: "1.0"
values:
  - {name: base, type: string, stage: build, description: The image's base, default: ./base}
  - {name: logLevel, type: string, stage: install, description: A flag, default: info, choices: [info, debug]}
  - {name: mode, type: string, stage: install, description: What the plugin's file says, default: fast}
  - {name: tuned, type: bool, stage: install, description: Adds a host step and a label, default: false}
  - {name: tls, type: bool, stage: install, description: Changes the port's default, default: false}
  - {name: port, type: int, stage: install, description: The Service's port, default: 80, defaults: [{when: {tls: true}, value: 443}]}
  - {name: motto, type: string, stage: install, description: What a ConfigMap says that no pod mounts, default: none}
  - {name: scheduler, type: bool, stage: install, description: Whether to run the scheduler, default: false}
images:
  - {name: plugin, base: "${base}"}
devices:
  - {name: x1, pci: {vendor: "1234", device: ["00a1"], class: ["1200"]}, labels: {example.com/card: x1}, resource: example.com/x1}
labels:
  - {when: {tuned: true}, set: {tuned: "yes"}}
  - {when: {node.label.tuned: "twice"}, set: {tier: gold}}
host:
  - {name: tuning, when: {tuned: true}, file: {path: /etc/example/tuning, content: "${mode}"}}
workloads:
  - name: device-plugin
    manifests: device-plugin
    patches:
      - args: ["-log-level=${logLevel}"]
      - {kind: ConfigMap, name: settings-1.0, merge: {data: {mode: "${mode}"}}}
      - {kind: ConfigMap, name: settings-1.0, when: {mode: none}, merge: {$patch: delete}}
      - {kind: ConfigMap, name: notice, merge: {data: {motto: "${motto}"}}}
      - {kind: Service, merge: {spec: {ports: [{port: "${port}"}]}}}
    replaces:
      - podLabels: {app: legacy-example}
        flags: [{names: log-level, value: logLevel, renamesResources: true}]
  - {name: scheduler, manifests: scheduler, scope: cluster, when: {scheduler: true}}
