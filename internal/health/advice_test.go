package health

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPullAdviceFitsTheRuntime(t *testing.T) {
	const plain, untrusted = "http: server gave HTTP response to HTTPS client", "x509: certificate signed by unknown authority"
	for _, test := range []struct{ runtime, kubelet, message, want string }{
		{"containerd://1.7.2", "v1.30.0", plain, `TABLE is plugins."io.containerd.grpc.v1.cri".registry`},
		{"containerd://1.6.36", "v1.33.3+k3s1", plain, "Write /etc/containerd/certs.d/r:5000/hosts.toml"},
		{"containerd://1.7.7-k3s1", "v1.27.7+k3s1", plain, "/etc/rancher/k3s/registries.yaml"},
		{"containerd://2.2.0", "v1.34.0", plain, `io.containerd.cri.v1.images`},
		{"containerd://2.2.5-k3s1", "v1.34.3+k3s1", plain, "/var/lib/rancher/k3s/agent/etc/containerd/certs.d/r:5000/hosts.toml"},
		{"containerd://2.1.0-k3s1", "v1.33.0+rke2r1", untrusted, `ca = "/var/lib/rancher/rke2/agent/etc/containerd/certs.d/r:5000/ca.crt"`},
		{"containerd://1.7.34", "v1.35.7+k0s", plain, "/etc/k0s/containerd.d"},
		{"docker://24.0.0", "v1.23.0", plain, `"insecure-registries": ["r:5000"]`},
		{"docker://24.0.0", "v1.23.0", untrusted, "/etc/docker/certs.d/r:5000/ca.crt"},
		{"cri-o://1.35.0", "v1.35.0", plain, "insecure = true"},
		{"isulad://2.1.0", "v1.25.0", plain, "/etc/isulad/daemon.json"},
		{"containerd://2.2.0", "v1.34.0", "401 Unauthorized", "--registry-pull-secret"},
		{"containerd://2.2.0", "v1.34.0", "unexpected status from HEAD request: 412 Precondition Failed", "A policy of the registry"},
		{"cri-o://1.35.0", "v1.35.0", "projectpolicyviolation: The image is not signed by cosign.", "serves only signed images"},
		{"docker://24.0.0", "v1.23.0", "unknown: Prevent images with vulnerability severity of High", "vulnerability scan"},
		{"containerd://2.2.0", "v1.34.0", "dial tcp: connection refused", "--registry-node-address"},
	} {
		node := &corev1.Node{
			Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: test.runtime, KubeletVersion: test.kubelet}},
		}
		if got := PullAdvice(node, "r:5000", test.message); !strings.Contains(got, test.want) {
			t.Errorf("%s, %q: %q is missing from:\n%s", test.runtime, test.message, test.want, got)
		}
	}
}

func TestALayerThatCannotBeUnpackedIsNotBlamedOnTheRegistry(t *testing.T) {
	const docker, containerd = "docker://20.10.24+dfsg1", "containerd://2.4.2"
	for _, test := range []struct{ runtime, message, want string }{
		// This is what Docker 20.10 says of a zstd layer.
		{docker, "failed to register layer: Error processing tar file(exit status 1): archive/tar: invalid tar header", "zstd"},
		{docker, "failed to register layer: write /usr/bin/plugin: no space left on device", "Free space"},
		{docker, "failed to register layer: lchown /data: invalid argument", "cannot unpack"},
		{containerd, "failed to extract layer sha256:1: write /usr/bin/plugin: no space left on device", "Free space"},
		{containerd, "failed to extract layer sha256:1: archive/tar: invalid tar header", "Read the log"},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: test.runtime}}}
		got := PullAdvice(node, "127.0.0.1:5731", test.message)
		if !strings.Contains(got, test.want) || strings.Contains(got, "registry") {
			t.Errorf("%s, %q: want %q and no word of the registry, got:\n%s", test.runtime, test.message, test.want, got)
		}
	}
}

func TestACatchAllMirrorIsNamedFirstForTheStore(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.4.2"}}}
	first, _, _ := strings.Cut(PullAdvice(node, "127.0.0.1:5731", "not found"), "\n")
	if !strings.Contains(first, "_default/hosts.toml") || !strings.Contains(first, "certs.d/127.0.0.1:5731/hosts.toml") {
		t.Errorf("the advice begins with %q", first)
	}
}
