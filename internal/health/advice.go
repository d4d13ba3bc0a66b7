package health

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// PullAdvice says what to do about a failed pull. The kubelet passes on the
// runtime's error as text only, so the text is all there is to go by.
func PullAdvice(node *corev1.Node, registry, message string) string {
	if advice := unpackAdvice(node, message); advice != "" {
		return advice
	}
	advice := causeAdvice(node, registry, message)
	loopback := strings.HasPrefix(registry, "127.") || strings.HasPrefix(registry, "localhost:")
	if loopback && strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "containerd://") {
		return containerdOf(node).catchAllAdvice(registry) + "\nIf it has no such file: " + advice
	}
	return advice
}

// unpackAdvice covers an image that the registry served and the node could not store. It is empty for any other failure.
func unpackAdvice(node *corev1.Node, message string) string {
	docker := strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker://")
	switch {
	case strings.Contains(message, "no space left on device"):
		return "The node has no room for the image. Free space on the disk where its container runtime keeps images."
	case docker && strings.Contains(message, "invalid tar header"):
		// Docker takes a layer whose compression it does not know for a plain tar.
		return "Docker cannot unpack a layer of the image. Before version 23 it cannot read layers that are compressed with zstd: " +
			"upgrade Docker, or build the bundle from images with gzip layers."
	case strings.Contains(message, "failed to register layer"), strings.Contains(message, "failed to extract layer"):
		return "The node got the image, but cannot unpack a layer of it. Read the log of its container runtime."
	default:
		return ""
	}
}

// The next steps after a registry's policy has refused a pull.
const (
	signAdvice = "Run 'kubectl accel sign' on the bundle's archive, even if it is signed already, and mirror the archive again."
	scanAdvice = "Scan the repository there. If the scan has findings, use newer images or add them to the project's CVE allowlist."
)

func causeAdvice(node *corev1.Node, registry, message string) string {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(message), text) })
	}
	switch {
	case says("http response to https client", "does not look like a tls handshake"):
		return "The registry uses plain HTTP. " + trustAdvice(node, registry, true)
	case says("x509:"):
		return "The node does not trust the registry's certificate. " + trustAdvice(node, registry, false)
	case says("not signed by notation"):
		return "The registry serves only images with a Notation signature (Harbor: Deployment security), and the image has none. " +
			"Sign it with notation, or use a project that asks for Cosign."
	case says("not signed by cosign", "not signed in cosign"):
		return "The registry serves only signed images (Harbor: Deployment security). " + signAdvice
	case says("vulnerability severity"):
		return "The registry serves only images that pass its vulnerability scan (Harbor: Prevent vulnerable images from running). " + scanAdvice
	case says("precondition failed", "projectpolicyviolation"):
		// containerd asks with HEAD, and the answer to that has no words.
		return "A policy of the registry forbids the pull (Harbor: Deployment security). If it asks for signatures: " + signAdvice +
			" If it prevents vulnerable images: " + scanAdvice
	case says("unauthorized", "authorization failed", "no basic auth credentials", "access denied", "authentication required", "forbidden"):
		return "The registry needs a login, and the node has no login or a wrong one: give --registry-pull-secret NAMESPACE/NAME, " +
			"or --registry-pull-secret-from-login."
	case says("not found", "manifest unknown"):
		return "The registry lacks the image: give the bundle to 'kubectl accel install' again, or restore it with 'kubectl accel mirror'."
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
			return insecureAdvice("/etc/docker/daemon.json", "reload Docker", registry) +
				"\nIf dockerd is started with --insecure-registry, add another such flag instead: Docker does not start with both."
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/docker/certs.d/%s/ca.crt on the node.", registry)
	case "cri-o":
		if plainHTTP {
			return fmt.Sprintf("Add this to /etc/containers/registries.conf.d/kubectl-accel.conf on the node, and reload CRI-O:\n"+
				"  [[registry]]\n  location = %q\n  insecure = true", registry)
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/containers/certs.d/%s/ca.crt on the node.", registry)
	case "isulad":
		if plainHTTP {
			return insecureAdvice("/etc/isulad/daemon.json", "restart iSulad", registry)
		}
		return fmt.Sprintf("Copy its CA certificate to /etc/isulad/certs.d/%s/ca.crt on the node.", registry)
	default:
		return containerdOf(node).trustAdvice(registry, plainHTTP)
	}
}

func insecureAdvice(file, apply, registry string) string {
	return fmt.Sprintf("Add this to %s on the node, or add the address to that list if it is there, and %s:\n"+
		"   \"insecure-registries\": [%q]", file, apply, registry)
}
