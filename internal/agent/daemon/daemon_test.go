package daemon_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/rpc"
)

// serveCRI answers each method with fixed fields. It returns the runtime, and the last request for each method.
func serveCRI(t *testing.T, files hosttest.Files, answers map[string][]byte) (daemon.Daemon, map[string]rpc.Message) {
	// Not t.TempDir, whose name is too long for a socket's path.
	root, err := os.MkdirTemp("", "cri")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	h, requests := &host.Host{Root: root}, map[string]rpc.Message{}
	hosttest.Write(t, h, files)
	listener, err := net.Listen("unix", root+"/cri.sock")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		method := path.Base(r.URL.Path)
		requests[method], _ = rpc.Parse(body[5:])
		w.Header().Set("Grpc-Status", "0")
		_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(answers[method]))), answers[method]...))
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return daemon.At(h, daemon.Address{Kind: daemon.Containerd, Socket: "/cri.sock"}), requests
}

func info(key, value string) []byte { return rpc.Nested(2, rpc.Text(1, key), rpc.Text(2, value)) }

func TestProofThroughTheCRI(t *testing.T) {
	const settings = `{"containerd": {"defaultRuntimeName": "a", "runtimes": {"a": {"options": {"SystemdCgroup": true}}}}}`
	answers := map[string][]byte{
		"Status": info("config", settings), "ContainerStatus": info("info", `{"pid": 9}`), "PodSandboxStatus": info("info", `{"pid": 8}`),
		"ListPodSandbox": rpc.Nested(1, rpc.Text(1, "pod")),
	}
	runtime, requests := serveCRI(t, hosttest.Files{"/proc/9/environ": "A=1\x00B=2\x00"}, answers)
	if err := runtime.Prove(t.Context(), daemon.Proof{Image: "pause", Env: "B=2"}); err != nil {
		t.Fatal(err)
	}
	pod, container := requests["RunPodSandbox"].Nested(1), requests["CreateContainer"].Nested(2)
	if pod.Text(3) == "" || container.Text(11) == "" {
		t.Error("the container has no log, so the kubelet would delete the links in the node's root folder with it")
	}
	if parent := pod.Nested(8).Text(1); !strings.HasSuffix(parent, ".slice") {
		t.Errorf("systemd's cgroup driver cannot use the parent %q", parent)
	}
	if requests["RemovePodSandbox"].Text(1) != "pod" {
		t.Error("the pod was left")
	}
	if err := runtime.Prove(t.Context(), daemon.Proof{Env: "C=3"}); err == nil || errors.Is(err, daemon.ErrDisturbed) {
		t.Errorf("a container without the wrapper's mark gave %v", err)
	}

	runtime, _ = serveCRI(t, nil, answers)
	if err := runtime.Prove(t.Context(), daemon.Proof{}); !errors.Is(err, daemon.ErrDisturbed) {
		t.Errorf("a pod with no process gave %v", err)
	}
	runtime, _ = serveCRI(t, hosttest.Files{"/proc/8/environ": "A=1"}, answers)
	if err := runtime.Prove(t.Context(), daemon.Proof{}); err == nil || !strings.Contains(err.Error(), "ended at once") {
		t.Errorf("a container that ended in a pod that runs gave %v", err)
	}
}
