package docker

import (
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

const allowRestart = "--allow-runtime-restart"

// ascendRuntime installs ascend-docker-runtime from the store, and purges the bundle. Docker is reloaded, and never restarted.
func ascendRuntime(l *lab.Lab, r release) {
	const state = "systemctl show docker -p MainPID; cat " + daemonJSON
	node := l.Node(npuNode)
	before := node.Shell(state).OK()
	install(l, r.files[1:], "--set=runtime=true", "--set=acceptLicense=true", allowRestart)
	wantText(l, node.Run("docker", "info", "--format=default={{.DefaultRuntime}}").OK(), "default=ascend")
	// Only the runtime adds this device: the plugin's stand-in does not.
	wantText(l, l.Accel("doctor", "ascend", "--smoke", "--timeout=60s", "-o=json").OK(), "/dev/hisi_hdc")

	wantText(l, l.Accel("uninstall", "ascend", "--purge", "--yes").Exits(1).Stderr, npuNode, allowRestart)
	l.Accel("uninstall", "ascend", "--purge", "--yes", allowRestart).OK()
	if after := node.Shell(state).OK(); after != before {
		l.T().Fatalf("Docker was restarted, or its settings were not restored. It was:\n%s\nand is:\n%s", before, after)
	}
	node.Run("test", "!", "-e", ascend.RuntimeDir+"/ascend-docker-hook").OK()
	wantText(l, node.Run("docker", "info", "--format=default={{.DefaultRuntime}}").OK(), "default=runc")
}
