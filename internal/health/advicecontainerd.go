package health

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const defaultHostsDir = "/etc/containerd/certs.d"

// containerdNode is what a Node says of its containerd. Its configuration is
// unknown, since a node that cannot pull runs no agent to read it. So the advice
// starts with what is harmless everywhere, and then has a case for each kind of configuration.
type containerdNode struct {
	version string
	// distribution is k3s, rke2, k0s or microk8s where the containerd is that distribution's own.
	distribution string
}

func containerdOf(node *corev1.Node) containerdNode {
	info := &node.Status.NodeInfo
	c := containerdNode{version: strings.TrimPrefix(strings.TrimPrefix(info.ContainerRuntimeVersion, "containerd://"), "v")}
	// k3s can be pointed at the system's containerd, as Olares does.
	builtIn := strings.Contains(c.version, "-k3s")
	switch {
	case builtIn && strings.Contains(info.KubeletVersion, "+rke2"):
		c.distribution = "rke2"
	case builtIn:
		c.distribution = "k3s"
	case strings.Contains(info.KubeletVersion, "+k0s"):
		c.distribution = "k0s"
	case node.Labels["microk8s.io/cluster"] != "":
		c.distribution = "microk8s"
	}
	return c
}

func (c containerdNode) rancher() bool { return c.distribution == "k3s" || c.distribution == "rke2" }

func (c containerdNode) hostsDir() string {
	switch {
	case c.rancher():
		return "/var/lib/rancher/" + c.distribution + "/agent/etc/containerd/certs.d"
	case c.distribution == "microk8s":
		return "/var/snap/microk8s/current/args/certs.d"
	}
	return defaultHostsDir
}

// trustAdvice gives the edits that make containerd accept a registry.
func (c containerdNode) trustAdvice(registry string, plainHTTP bool) string {
	hosts := c.hostsDir() + "/" + registry
	advice := fmt.Sprintf("Write %s/hosts.toml on the node:\n%s", hosts, hostsFile("http://"+registry))
	if !plainHTTP {
		advice = fmt.Sprintf("Copy its CA certificate to %[1]s/ca.crt on the node, and write %[1]s/hosts.toml:\n%s\n    ca = %q",
			hosts, hostsFile("https://"+registry), hosts+"/ca.crt")
	}
	switch {
	case c.rancher():
		return advice + "\n" + c.registriesAdvice(registry, plainHTTP)
	case c.distribution == "microk8s":
		return advice
	}
	return advice + "\n" + c.configAdvice(registry, plainHTTP)
}

func hostsFile(url string) string { return fmt.Sprintf("  server = %[1]q\n  [host.%[1]q]", url) }

// registriesAdvice is for k3s and RKE2, which write containerd's configuration anew at each start.
func (c containerdNode) registriesAdvice(registry string, plainHTTP bool) string {
	entry := fmt.Sprintf("  mirrors:\n    %q:\n      endpoint: [%q]", registry, "http://"+registry)
	if !plainHTTP {
		entry = fmt.Sprintf("  configs:\n    %q:\n      tls: {ca_file: /etc/rancher/%s/registry-ca.crt}\n"+
			"Copy the certificate to that file too.", registry, c.distribution)
	}
	return fmt.Sprintf("containerd reads it at the next pull, unless %[1]s is an old release or its registries.yaml names this registry. "+
		"In those cases, merge this into /etc/rancher/%[1]s/registries.yaml instead, and restart %[1]s:\n%s", c.distribution, entry)
}

// configAdvice never has config_path set beside what containerd refuses with it:
// the daemon would then start, and look healthy to systemd, with no CRI.
func (c containerdNode) configAdvice(registry string, plainHTTP bool) string {
	first := strings.HasPrefix(c.version, "1.")
	files, create := "/etc/containerd/config.toml and the files that it imports", ""
	inline := "an entry under registry.mirrors"
	tables := `plugins."io.containerd.grpc.v1.cri".registry in a file with version = 2; plugins.cri.registry in a file with no version`
	version := 3
	if first {
		inline, version = inline+", or a tls table under registry.configs", 2
	} else {
		tables = `plugins."io.containerd.cri.v1.images".registry in a file with version = 3 or more; ` + tables
	}
	switch {
	case c.distribution == "k0s":
		files = "the files in /etc/k0s/containerd.d"
		create = fmt.Sprintf(" If there is no file, make /etc/k0s/containerd.d/registry.toml, and start it with version = %d.", version)
	case first:
		files += " (only the last one that has CRI settings counts)"
	}
	inlineEdit := fmt.Sprintf("Add this at the end of that file, or change the entry if it is there, and restart containerd:\n"+
		"     [TABLE.mirrors.%q]\n      endpoint = [%q]", registry, "http://"+registry)
	if !plainHTTP {
		// containerd 2 has no tls tables, so only the system's authorities serve every release.
		inlineEdit = "Copy the certificate to /usr/local/share/ca-certificates/registry.crt and run update-ca-certificates " +
			"(on RPM systems: /etc/pki/ca-trust/source/anchors and update-ca-trust), and restart containerd."
	}
	list := ""
	if !first && !strings.HasPrefix(c.version, "2.0.") {
		// From 2.1 most pulls take the whole list for one folder's name.
		list = " If it lists several and the pull still fails, keep only the first, and restart containerd."
	}
	return strings.Join([]string{
		fmt.Sprintf("containerd reads it only if config_path points to that folder. If the pull still fails, look in %s, "+
			"and do only the first of these steps that applies:", files),
		fmt.Sprintf("- There is %s. Do not set config_path: with both, containerd runs no pod. %s", inline, inlineEdit),
		fmt.Sprintf("- config_path is set under [TABLE], and not empty. Copy the folder %s into the first folder that it names.%s",
			registry, list),
		fmt.Sprintf("- Otherwise set config_path = %q under [TABLE], adding that header only if it is missing, and restart containerd.%s",
			defaultHostsDir, create),
		"TABLE is " + tables + ".",
		"If 'crictl info' fails after a restart, undo the edit and restart again.",
	}, "\n")
}

// catchAllAdvice is for a registry on the node's own loopback address, which a mirror for all registries takes over too.
// The error is then that mirror's, and may be any.
func (c containerdNode) catchAllAdvice(registry string) string {
	return fmt.Sprintf("If the node has %[1]s/_default/hosts.toml, that sends this pull to another registry. "+
		"Then write %[1]s/%s/hosts.toml on the node, which needs no restart:\n%s",
		c.hostsDir(), registry, hostsFile("http://"+registry))
}
