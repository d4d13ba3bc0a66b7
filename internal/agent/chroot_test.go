package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

const (
	// isolatedEnv marks a test process that has a mount namespace of its own.
	isolatedEnv = "ACCEL_TEST_ISOLATED"
	// jobEnv makes the test program an agent for the node at this path.
	jobEnv = "ACCEL_TEST_JOB_ROOT"
)

func TestMain(m *testing.M) {
	if root := os.Getenv(jobEnv); root != "" {
		task, err := protocol.DecodeTask(os.Args[1])
		if err != nil {
			panic(err)
		}
		fmt.Printf("%+v\n", (&agent.Agent{Host: &host.Host{Root: root}}).Run(context.Background(), task))
		return
	}
	if os.Getenv(isolatedEnv) == "" && os.Geteuid() == 0 {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedEnv+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if cmd.Start() == nil {
			_ = cmd.Wait()
			os.Exit(cmd.ProcessState.ExitCode())
		}
	}
	m.Run()
}

// newChroot returns a node that runs this machine's programs, read-only, on an /etc and a /var of its own.
func newChroot(t *testing.T, system string, programs ...string) node {
	t.Helper()
	t.Parallel()
	if os.Getenv(isolatedEnv) == "" {
		tools.Skip(t, errors.New("a throwaway chroot needs root and a mount namespace"))
	}
	n := newNode(t)
	n.write(hosttest.Files{
		"/etc/os-release": system,
		"/etc/passwd":     "root:x:0:0::/root:/bin/sh\n", "/etc/group": "root:x:0:\n",
		"/etc/login.defs":      "USERGROUPS_ENAB yes\n",
		"/var/lib/dpkg/status": "", "/var/lib/dpkg/updates/": "", "/var/lib/dpkg/info/": "",
		"/etc/apt/apt.conf.d/": "", "/etc/apt/preferences.d/": "", "/etc/apt/sources.list.d/": "",
		"/var/log/": "", "/var/tmp/": "", "/tmp/": "", "/root/": "", "/run/": "", "/opt/": "", "/dev/null": "", "/dev/urandom": "",
	})
	for _, name := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/dev/null", "/dev/urandom"} {
		info, err := os.Lstat(name)
		if err != nil {
			continue
		}
		if target, err := os.Readlink(name); err == nil {
			n.write(hosttest.Files{name: "-> " + target})
			continue
		}
		if info.IsDir() {
			n.write(hosttest.Files{name + "/": ""})
		}
		local := filepath.Join(n.Root, name)
		must(t, syscall.Mount(name, local, "", syscall.MS_BIND, ""))
		t.Cleanup(func() {
			if err := syscall.Unmount(local, syscall.MNT_DETACH); err != nil {
				panic(err) // before the temporary folder is removed
			}
		})
		must(t, syscall.Mount("", local, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	}
	for _, program := range programs {
		if _, err := n.LookPath(program); err != nil {
			tools.Skip(t, fmt.Errorf("this machine has no %s", program))
		}
	}
	return n
}

// sh runs a command on the node, and returns its output.
func (n node) sh(script string) string {
	n.t.Helper()
	out, err := n.Output(n.t.Context(), "sh", "-ec", script)
	must(n.t, err)
	return out
}

// killDuring runs a task as a container would, and kills all of it once a package's script has made /reached.
func (n node) killDuring(task protocol.Task) {
	n.t.Helper()
	n.write(hosttest.Files{"/pause": ""})
	arg, err := protocol.EncodeTask(task)
	must(n.t, err)
	job := exec.Command("/proc/self/exe", arg)
	job.Env, job.Stdout = append(os.Environ(), jobEnv+"="+n.Root), n.t.Output()
	job.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	must(n.t, job.Start())
	for end := time.Now().Add(time.Minute); !n.Exists("/reached") && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	must(n.t, job.Process.Kill())
	_ = job.Wait()
	if !n.Exists("/reached") {
		n.t.Fatal("no script paused")
	}
	must(n.t, errors.Join(n.Remove("/pause"), n.Remove("/reached")))
}
