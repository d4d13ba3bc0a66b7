package nodetask

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// PullAdvice says what to do about a failed pull. The kubelet passes on the
// runtime's error as text only, so the text is all there is to go by.
func PullAdvice(node *corev1.Node, registry, message string) string {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(message), text) })
	}
	switch {
	case says("http response to https client", "does not look like a tls handshake"):
		return "The registry speaks plain HTTP. " + trustAdvice(node, registry, true)
	case says("x509:"):
		return "The node does not trust the registry's certificate. " + trustAdvice(node, registry, false)
	case says("unauthorized", "authorization failed", "no basic auth credentials", "access denied", "authentication required", "forbidden"):
		return "The registry wants a login that the node lacks or has wrong: give --registry-pull-secret NAMESPACE/NAME, or --registry-pull-secret-from-login."
	case says("not found", "manifest unknown"):
		return "The registry lacks the image: restore it with 'kubectl accel mirror'."
	default:
		return "Check that the registry is up and that the node can reach it. If nodes know it by another address, give --registry-node-address."
	}
}

// trustAdvice gives the file that makes a node's runtime accept a registry.
func trustAdvice(node *corev1.Node, registry string, plainHTTP bool) string {
	runtime, _, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	switch runtime {
	case "docker":
		if plainHTTP {
			return fmt.Sprintf("Add this to /etc/docker/daemon.json on the node, and reload Docker:\n  \"insecure-registries\": [%q]", registry)
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/docker/certs.d/%s/ca.crt on the node.", registry)
	case "cri-o":
		if plainHTTP {
			return fmt.Sprintf("Write /etc/containers/registries.conf.d/kubectl-accel.conf on the node, and reload CRI-O:\n"+
				"  [[registry]]\n  location = %q\n  insecure = true", registry)
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/containers/certs.d/%s/ca.crt on the node.", registry)
	case "isulad":
		if plainHTTP {
			return fmt.Sprintf("Add this to /etc/isulad/daemon.json on the node, and restart iSulad:\n  \"insecure-registries\": [%q]", registry)
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/isulad/certs.d/%s/ca.crt on the node.", registry)
	default:
		return containerdAdvice(node, registry, plainHTTP)
	}
}

func containerdAdvice(node *corev1.Node, registry string, plainHTTP bool) string {
	info := &node.Status.NodeInfo
	dir, config := "/etc/containerd/certs.d", "/etc/containerd/config.toml"
	switch {
	case strings.Contains(info.KubeletVersion, "+k3s"):
		dir, config = "/var/lib/rancher/k3s/agent/etc/containerd/certs.d", ""
	case strings.Contains(info.KubeletVersion, "+rke2"):
		dir, config = "/var/lib/rancher/rke2/agent/etc/containerd/certs.d", ""
	case strings.Contains(info.KubeletVersion, "+k0s"):
		config = "a drop-in in /etc/k0s/containerd.d"
	case node.Labels["microk8s.io/cluster"] != "":
		dir, config = "/var/snap/microk8s/current/args/certs.d", ""
	}

	hosts := dir + "/" + registry
	advice := fmt.Sprintf("Write %s/hosts.toml on the node:\n  server = %[2]q\n  [host.%[2]q]", hosts, "http://"+registry)
	if !plainHTTP {
		advice = fmt.Sprintf("Copy its CA certificate to %[1]s/ca.crt on the node, and write %[1]s/hosts.toml:\n  server = %[2]q\n  [host.%[2]q]\n    ca = %[3]q",
			hosts, "https://"+registry, hosts+"/ca.crt")
	}
	if config == "" {
		return advice
	}
	table := `[plugins."io.containerd.grpc.v1.cri".registry]`
	if !strings.HasPrefix(info.ContainerRuntimeVersion, "containerd://1.") {
		table = `[plugins."io.containerd.cri.v1.images".registry] (in a version 2 file, ` + table + ")"
	}
	return fmt.Sprintf("%s\ncontainerd reads it only if %s has config_path = %q, that one path alone, under %s; setting that needs a restart.",
		advice, config, dir, table)
}
