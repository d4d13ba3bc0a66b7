// Package deployer leaves a lab as Huawei's ascend-deployer leaves a cluster.
package deployer

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// Run is one run of the deployer.
type Run struct {
	Version string
	Masters []string
	// Workers gives each worker's card, which may be none.
	Workers map[string]lab.Card
	// Edit, if set, changes each manifest before it is applied, as an administrator might have since.
	Edit *strings.Replacer
}

// Deploy imports the images, prepares and labels the nodes, and applies the
// vendor's Volcano manifests. Like the deployer, it waits for nothing.
func (r Run) Deploy(l *lab.Lab) {
	l.T().Helper()
	images := map[string]string{}
	for _, component := range []string{ascend.DevicePlugin, ascend.Exporter} {
		images[component] = r.image(l, component)
	}
	for _, node := range r.Masters {
		l.Kubectl("label", "node", node, "masterselector=dls-master-node").OK()
	}
	load := "ctr -n=k8s.io images import --all-platforms"
	exporterMode := "-containerMode=containerd -containerd=/run/containerd/containerd.sock -endpoint=/run/containerd/containerd.sock"
	if l.RunsDocker() {
		load, exporterMode = "docker load --input", "-containerMode=docker"
	}
	var imports []*lab.Process
	infixes := []string{}
	for node, card := range r.Workers {
		machine := l.Node(node)
		for component, image := range images {
			machine.Disk().Write("/root/dlImages/"+component+".tar", image, 0o600)
		}
		imports = append(imports, l.Background(machine.Command("sh", "-ec", prepareWorker, "sh", load)))
		labels, infix := describe(card)
		l.Kubectl(append([]string{"label", "node", node}, labels...)...).OK()
		if card != "" {
			infixes = append(infixes, infix)
		}
	}
	for _, process := range imports {
		process.Wait().OK()
	}
	if program.Release(r.Version).From(26, 1) {
		infixes = []string{"-volcano"}
	}
	slices.Sort(infixes)
	manifests := []string{"{apiVersion: v1, kind: Namespace, metadata: {name: mindx-dl}}"}
	for _, infix := range slices.Compact(infixes) {
		manifests = append(manifests, r.manifest(l, ascend.DevicePlugin, infix))
	}
	manifests = append(manifests, strings.Replace(r.manifest(l, ascend.Exporter, ""), "-containerMode=docker", exporterMode, 1))
	l.Apply("---\n" + strings.Join(manifests, "\n---\n"))
}

// prepareWorker takes the command that loads an image. It also makes two files that the manifests count on a real node to have.
const prepareWorker = `
for image in /root/dlImages/*.tar; do $1 "$image"; done
groupadd -g 9000 hwMindX
useradd -u 9000 -g 9000 -m -s /usr/sbin/nologin hwMindX
install -d -m 755 /var/log/mindx-dl
install -d -m 750 -o 9000 -g 9000 /var/log/mindx-dl/devicePlugin /var/log/mindx-dl/npu-exporter
rm -f /etc/localtime; echo TZif >/etc/localtime
if [ -e /dev/davinci_manager ]; then echo vnpu_config_recover:disable >/etc/vnpu.cfg; fi
`

// describe gives a worker's labels, and the part of its manifest's name that tells the chip.
func describe(card lab.Card) (labels []string, infix string) {
	labels = []string{"workerselector=dls-worker-node", "node-role.kubernetes.io/worker=worker", "host-arch=huawei-arm"}
	if runtime.GOARCH == "amd64" {
		labels[2] = "host-arch=huawei-x86"
	}
	switch card {
	case lab.Ascend910B:
		return append(labels, "accelerator=huawei-Ascend910", "accelerator-type=module-910b-8"), "-volcano"
	case lab.Ascend310P:
		return append(labels, "accelerator=huawei-Ascend310P"), "-310P-volcano"
	default:
		return labels, ""
	}
}

func (r Run) manifest(l *lab.Lab, component, infix string) string {
	text, err := ascend.Manifest(component, infix, r.Version)
	check(l, err)
	if r.Edit != nil {
		return r.Edit.Replace(text)
	}
	return text
}

// image returns what "docker build" and "docker save" make of a component's zip.
func (r Run) image(l *lab.Lab, component string) string {
	files, err := ascend.Inputs{Version: r.Version}.Files(l.T().Context(), component, runtime.GOARCH)
	check(l, err)
	layer := []ascend.File{
		{Path: "bin/bash", Mode: 0o755, Data: []byte("#!/bin/sh\nexec /bin/sh \"$@\"\n")},
		{Path: "usr/local/bin/" + component, Mode: 0o550, Data: files[0].Data},
	}
	for _, file := range files {
		if strings.HasSuffix(file.Path, ".json") {
			for _, dir := range []string{"usr/local/", "user/mind-cluster/npu-exporter-config/"} {
				layer = append(layer, ascend.File{Path: dir + file.Path, Mode: 0o440, Data: file.Data})
			}
		}
	}
	image, err := standin.BaseImage(runtime.GOARCH)
	check(l, err)
	image, err = ascend.Append(image, layer)
	check(l, err)
	config, err := image.ConfigFile()
	check(l, err)
	config.Config.Env = append(config.Config.Env, "LD_LIBRARY_PATH=/usr/local/Ascend/driver/lib64/driver")
	image, err = mutate.Config(image, config.Config)
	check(l, err)
	tag, err := name.NewTag(strings.Replace(component, ascend.DevicePlugin, "ascend-k8sdeviceplugin", 1) + ":v" + r.Version)
	check(l, err)
	var saved bytes.Buffer
	check(l, tarball.Write(tag, image, &saved))
	return saved.String()
}

// InstallRuntime makes ascend-docker-runtime of that version start a node's
// containers, or upgrades it. Containers that already run are not touched.
func InstallRuntime(l *lab.Lab, node, version string, fault ...program.Fault) {
	l.T().Helper()
	installer, err := ascend.Runtime{Version: version, Arch: runtime.GOARCH, Fault: cmp.Or(fault...)}.Write(l.T().Context(), l.TempDir())
	check(l, err)
	machine := l.Node(node)
	machine.Disk().Copy("/root/runtime.run", installer)
	scene, configure := "containerd", configureContainerd
	if l.RunsDocker() {
		scene, configure = "docker", configureDocker
	}
	machine.Shell("echo Y | bash /root/runtime.run --install --install-scene=" + scene).OK()
	machine.Run("bash", "-ec", configure, "bash", ascend.RuntimeProgram).OK()
}

// These scripts make the program in their argument the default runtime, unless it is already.
const (
	configureContainerd = `grep -q BinaryName /etc/containerd/config.toml && exit
cat >>/etc/containerd/config.toml <<EOF
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {BinaryName = "$1"}
EOF
systemctl restart containerd kubelet`
	configureDocker = `grep -q ascend /etc/docker/daemon.json && exit
sed -i '1s|{|{"default-runtime": "ascend", "runtimes": {"ascend": {"path": "'"$1"'", "runtimeArgs": []}}, |' /etc/docker/daemon.json
systemctl restart docker`
)

func check(l *lab.Lab, err error) {
	l.T().Helper()
	if err != nil {
		l.T().Fatalf("standing in for ascend-deployer: %v", err)
	}
}
