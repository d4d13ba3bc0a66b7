package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/manual"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// TestGettingStarted installs kubectl accel from source. It also shows that the oldest supported Kubernetes works.
func TestGettingStarted(t *testing.T) {
	l := lab.Start(t, lab.Spec{Oldest: true, Nodes: []lab.Node{
		{Name: "npu-1", Card: lab.Ascend910B, Count: 8},
		{Name: "x-1", Card: lab.ExampleX1},
	}})
	listImages(l, "npu-1")
	bin := l.TempDir()
	o := operator{l, t}

	o.step("the page's commands run as they are printed", func(o operator) { o.followGettingStarted(bin) })
	o.step("what they installed builds for two architectures, outside the clone", func(o operator) {
		buildAndInstall(o.Lab, func(args ...string) {
			cmd := o.Command(filepath.Join(bin, "kubectl-accel"), args...)
			cmd.Dir = o.TempDir()
			o.Exec(cmd).OK()
		})
	})
}

// followGettingStarted runs the page's commands in one shell, and looks for the output that the page shows.
func (o operator) followGettingStarted(bin string) {
	root, err := standin.Root(o.T().Context())
	check(o.Lab, err == nil, "%v", err)
	page, err := manual.Read(filepath.Join(root, "docs", "getting-started.md"))
	check(o.Lab, err == nil && len(page.Blocks["sh"]) > 0 && len(page.Blocks["text"]) > 0, "the page has no commands or no output: %v", err)

	// The lab has no internet. So the vendor's files are there already, and the lab's registry stands in for Docker Hub.
	home := o.TempDir()
	err = ascend.Inputs{}.Write(o.T().Context(), filepath.Join(home, "accel", "downloads"))
	check(o.Lab, err == nil, "%v", err)
	o.Run("crane", "copy", "--insecure", lab.Busybox, lab.Registry+"/library/busybox:latest").OK()
	o.Node("npu-1").Disk().Write("/etc/containerd/certs.d/docker.io/hosts.toml", fmt.Sprintf("[host.%q]\n", "http://"+lab.Registry), 0o644)

	err = os.Symlink(tools.Need(o.T(), "kubectl"), filepath.Join(bin, "kubectl"))
	check(o.Lab, err == nil, "%v", err)
	bash, err := exec.LookPath("bash")
	check(o.Lab, err == nil, "%v", err)
	shell := o.Command(bash, "-euxo", "pipefail", "-c", strings.Join(page.Blocks["sh"], ""))
	shell.Dir = root
	shell.Env = append(shell.Env, "HOME="+home, "GOBIN="+bin, "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	result := o.Exec(shell)
	o.T().Logf("%s", result.OK())

	oneSpace := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for line := range strings.Lines(strings.Join(page.Blocks["text"], "")) {
		check(o.Lab, strings.Contains(oneSpace(result.Stdout), oneSpace(line)), "the page shows a line that no command printed: %s", line)
	}
	storeGone(o.Lab, "npu-1", "x-1")
	storeNamespaceGone(o.Lab)
}
