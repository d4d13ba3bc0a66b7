package clusterstore

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func node(arch, system string, images ...string) *corev1.Node {
	n := &corev1.Node{Status: corev1.NodeStatus{
		NodeInfo:  corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: arch, OSImage: system},
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: "a"}, {Type: corev1.NodeInternalIP, Address: "fd00::1"}},
	}}
	for _, image := range images {
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: strings.Fields(image)})
	}
	return n
}

func TestBaseOf(t *testing.T) {
	const pause = "registry.k8s.io/pause:3.10"
	peer := node("amd64", "Ubuntu", "registry.k8s.io/pause:3.9", "registry.k8s.io/pause@sha256:00 "+pause, "example/pauser:9")
	l := newLender([]*corev1.Node{peer, peer, node("amd64", "Ubuntu", "a/pause:1")}, "")
	for want, n := range map[string]*corev1.Node{
		"{amd64 " + pause + " true}":                           peer,
		"{arm64 " + pause + " false}":                          node("arm64", "Ubuntu 22.04.5 LTS"),
		"{arm64 docker.io/rancher/mirrored-pause:3.6 true}":    node("arm64", "openEuler 22.03", "docker.io/rancher/mirrored-pause:3.6"),
		"Talos (v1.9.0) has none in the usual place. For such": node("amd64", "Talos (v1.9.0)", pause),
		"no agent for linux/s390x":                             node("s390x", "Ubuntu", pause),
	} {
		if got := fmt.Sprint(l.baseOf(n)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := newLender(nil, "").baseOf(node("amd64", "Ubuntu")); err == nil || !strings.Contains(err.Error(), "--store-image") {
		t.Errorf("with no pause image anywhere: %v", err)
	}
	if b, _ := newLender(nil, "own:1").baseOf(peer); b.Image != "own:1" {
		t.Errorf("the user's image gave %v", b)
	}
}

func TestStoresAgentKnowsThatItIsBorrowed(t *testing.T) {
	n := node("amd64", "Ubuntu", "registry.k8s.io/pause:3.10")
	l := launcher{store: &Store{state: state{Agents: map[string]agent{"amd64": {}}}}, lender: newLender([]*corev1.Node{n}, "")}
	pod, err := l.Launch(n, protocol.Task{Action: protocol.Survey})
	must(t, err)
	if task, err := protocol.DecodeTask(pod.Containers[0].Command[1]); err != nil || !task.Borrowed {
		t.Errorf("got the task %+v, and the error %v", task, err)
	}
}

// The fixture is a record of the first release, for a cluster of both architectures. Never edit it: add another.
func TestMixedClusterFromRecordOfVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/store-v1.json")
	must(t, err)
	st, err := decodeState(string(text))
	must(t, err)
	if again, _ := json.MarshalIndent(st, "", "  "); string(again)+"\n" != string(text) {
		t.Errorf("the record came back as\n%s", again)
	}
	s := &Store{state: st}
	sets := s.daemonSets(node("amd64", "Ubuntu"), "key")
	if len(sets) != 3 {
		t.Fatalf("got %v", slices.Collect(maps.Keys(sets)))
	}
	for hash, b := range st.Bases {
		pod := sets[forwarderName(hash)].Spec.Template.Spec
		own := st.Agents[b.Arch]
		if b.hash() != hash || pod.Volumes[0].Projected.Sources[0].ConfigMap.Name != own.partNames()[0] ||
			!slices.Contains(pod.InitContainers[0].Command, own.SHA256) {
			t.Errorf("the forwarder for %v (%s) does not run that architecture's agent", b, b.hash())
		}
		if task, _ := protocol.DecodeTask(pod.Containers[0].Command[1]); task.Listen != "127.0.0.1:5731" || task.Upstream != "[fd00::1]:5731" {
			t.Errorf("the forwarder's task is %+v", task)
		}
	}
	for name, set := range sets {
		for _, c := range slices.Concat(set.Spec.Template.Spec.InitContainers, set.Spec.Template.Spec.Containers) {
			writesNode := slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name != "agent" && !m.ReadOnly })
			privileged := *c.SecurityContext.RunAsUser == root || writesNode
			if c.ImagePullPolicy != corev1.PullNever || privileged != (c.Name == writeContainer) {
				t.Errorf("container %s of %s may pull or write: %+v", c.Name, name, c)
			}
		}
	}
	for text, want := range map[string]string{
		`{"formatVersion":3,"port":{}}`: "upgrade kubectl accel", `{"agents":null}`: "damaged", ``: "damaged",
	} {
		if _, err := decodeState(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// Never edit the fixture: add another.
func TestRecordOfVersion2(t *testing.T) {
	text, err := os.ReadFile("testdata/store-v2.json")
	must(t, err)
	st, err := decodeState(string(text))
	must(t, err)
	if again, _ := json.MarshalIndent(st, "", "  "); string(again)+"\n" != string(text) {
		t.Errorf("the record came back as\n%s", again)
	}
	if !st.Agents["amd64"].TLS || st.Agents["arm64"].TLS || len(st.Attached[st.Holds[0]]) != 1 {
		t.Errorf("got %+v", st)
	}
}

func TestUnpackChecksTheAgent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script is for Linux nodes")
	}
	content := make([]byte, partSize*3/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var layer bytes.Buffer
	zip := gzip.NewWriter(&layer)
	archive := tar.NewWriter(zip)
	for _, name := range []string{strings.Repeat("long", 40), "accel-agent"} {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content) * len("accel-agent") / len(name))}))
		_, err := archive.Write(content[:len(content)*len("accel-agent")/len(name)])
		must(t, err)
	}
	must(t, archive.Close())
	must(t, zip.Close())
	a, err := locateAgent(layer.Bytes())
	must(t, err)
	a.Layer = fmt.Sprintf("%x", sha256.Sum256(layer.Bytes()))

	dir := t.TempDir()
	agent := filepath.Join(t.TempDir(), "agent")
	unpack := func() (int, string) {
		for i, part := range slices.Collect(slices.Chunk(layer.Bytes(), partSize)) {
			must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), part, 0o644))
		}
		args := borrowedPod(base{}, a).InitContainers[0].Command
		args[slices.Index(args, protocol.AgentPartsDir)], args[slices.Index(args, program)] = dir, agent
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		out, _ := cmd.CombinedOutput()
		return cmd.ProcessState.ExitCode(), string(out)
	}
	status, out := unpack()
	if got, _ := os.ReadFile(agent); status != 0 || a.Parts != 2 || !bytes.Equal(got, content) {
		t.Fatalf("status %d, %d parts, %d bytes: %s", status, a.Parts, len(got), out)
	}
	a.Offset++
	if status, out := unpack(); status != 1 {
		t.Errorf("a fault in unpacking gave status %d: %s", status, out)
	}
	layer.Bytes()[partSize]++
	status, out = unpack()
	_, err = os.Stat(agent)
	fault := explainEnd(unpackContainer, &corev1.ContainerStateTerminated{ExitCode: int32(status), Message: out})
	if err == nil || !health.HasReason(fault, reasonMismatch) {
		t.Errorf("a changed agent gave %v, and its file %v", fault, err)
	}
	if strings.Contains(unpackScript, "$(") || strings.Contains(unpackScript, "$$") {
		t.Error("the kubelet would expand the script")
	}
}
