package tools

import (
	"fmt"
	"runtime"
	"strings"
)

// The tools that are root file systems for the lab's nodes.
const (
	// NodeImage has containerd.
	NodeImage = "node-image"
	// DockerNodeImage has Docker too.
	DockerNodeImage = "docker-node-image"
)

// The releases of NVIDIA's programs that the tests run. They are the ones that the recipe names.
const (
	NVIDIAToolkitVersion = "1.20.2"
	NVIDIAPluginVersion  = "0.20.2"
)

const (
	kubernetesVersion       = "1.34.3"
	oldestKubernetesVersion = "1.22.4"
)

// Package is a set of tools that come together. Of the sources that it has, the
// first that this machine can use is taken, in the order of the fields.
type Package struct {
	// Tools names what the package provides.
	Tools []string
	// Conda names conda-forge packages, separated by spaces, for machines that have micromamba.
	Conda string
	// Release says where the maker publishes one of the programs.
	Release func(program string) Release
	// Go lists main packages, each with its version, for go install.
	Go []string
	// Cgo says that those need a C compiler.
	Cgo bool
	// Unpack is a Debian package to take the programs from without installing it,
	// which would start a service or register an emulator with the kernel.
	Unpack string
	// Apt lists Debian packages to install.
	Apt []string
	// Bootstrap lists the Debian packages of a root file system to make.
	Bootstrap []string
}

// Clients returns what the tests that need no cluster run.
func Clients() []Package {
	return []Package{
		{Tools: []string{"kubectl"}, Conda: "kubernetes-client=1.34", Release: kubernetes(kubernetesVersion)},
		{Tools: []string{"crane"}, Conda: "crane", Release: crane},
		{
			Tools: []string{"oras"}, Conda: "oras",
			Release: github("oras-project/oras", "1.2.3", "oras_{v}_{os}_{arch}.tar.gz", "oras_{v}_checksums.txt"),
		},
		{
			Tools: []string{"cosign"}, Conda: "cosign",
			Release: github("sigstore/cosign", "3.0.4", "cosign-{os}-{arch}", "cosign_checksums.txt"),
		},
		{Tools: []string{"skopeo"}, Conda: "skopeo", Apt: []string{"skopeo"}},
		{Tools: []string{"docker-registry"}, Unpack: "docker-registry"},
		{Tools: []string{"rpm", "rpmbuild"}, Apt: []string{"rpm"}},
		{Tools: []string{"dnf", "createrepo_c"}, Apt: []string{"dnf", "createrepo-c"}},
		{Tools: []string{"gpg", "gpg-agent", "gpgv"}, Apt: []string{"gpg", "gpg-agent", "gpgv"}},
		{Tools: []string{"git"}, Apt: []string{"git"}},
		{Tools: []string{"krew", "validate-krew-manifest"}, Go: at("v0.4.3", "sigs.k8s.io/krew/cmd/", "krew", "validate-krew-manifest")},
	}
}

// Lab returns what a lab of default nodes needs.
func Lab() []Package {
	return []Package{
		{
			// kubectl comes with the servers, so that their versions match.
			Tools: []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"},
			Conda: "kubernetes-server=1.34 kubernetes-client=1.34", Release: kubernetes(kubernetesVersion),
		},
		{Tools: []string{"etcd"}, Unpack: "etcd-server"},
		{Tools: []string{"docker-registry"}, Unpack: "docker-registry"},
		{Tools: []string{"busybox@static"}, Unpack: "busybox-static"},
		{Tools: []string{"ip"}, Apt: []string{"iproute2"}},
		{Tools: []string{"mmdebstrap"}, Apt: []string{"mmdebstrap", "debian-archive-keyring"}},
		{Tools: []string{NodeImage}, Bootstrap: nodePackages("nftables", "rpm")},
	}
}

// nodePackages returns the Debian packages that every node has, and more.
func nodePackages(more ...string) []string {
	return append([]string{
		"systemd", "systemd-sysv", "dbus", "containerd", "containernetworking-plugins", "iptables", "iproute2", "ca-certificates", "procps",
	}, more...)
}

// NVIDIA returns what a node with NVIDIA's cards needs: that vendor's own programs, and a containerd that has CDI.
func NVIDIA() []Package {
	toolkit := []string{"nvidia-ctk", "nvidia-cdi-hook", "nvidia-container-runtime"}
	return []Package{
		{Tools: []string{"gcc"}, Apt: []string{"gcc", "libc6-dev"}},
		{
			Tools: []string{"containerd@2", "containerd-shim-runc-v2@2", "ctr@2"},
			Go:    at("v2.4.2", "github.com/containerd/containerd/v2/cmd/", "containerd", "containerd-shim-runc-v2", "ctr"),
		},
		{Tools: toolkit, Cgo: true, Go: at("v"+NVIDIAToolkitVersion, "github.com/NVIDIA/nvidia-container-toolkit/cmd/", toolkit...)},
		{
			Tools: []string{"nvidia-device-plugin"}, Cgo: true,
			Go: at("v"+NVIDIAPluginVersion, "github.com/NVIDIA/k8s-device-plugin/cmd/", "nvidia-device-plugin"),
		},
	}
}

// LabOptions returns what the lab's other kinds of node and cluster need.
func LabOptions() []Package {
	return append(NVIDIA(), []Package{
		{
			Tools: []string{
				"kube-apiserver@1.22", "kube-controller-manager@1.22", "kube-scheduler@1.22", "kubelet@1.22", "kube-proxy@1.22",
			},
			Conda: "kubernetes-server=1.22", Release: kubernetes(oldestKubernetesVersion),
		},
		{Tools: []string{"qemu-aarch64-static"}, Unpack: "qemu-user-static"},
		{Tools: []string{DockerNodeImage}, Bootstrap: nodePackages("docker.io")},
	}...)
}

// Bench returns what the scale benchmark needs beside the lab.
func Bench() []Package {
	return []Package{{Tools: []string{"kwok"}, Go: at("v0.8.0", "sigs.k8s.io/kwok/cmd/", "kwok")}}
}

// Linters returns what make lint runs.
func Linters() []Package {
	return []Package{
		{
			Tools: []string{"golangci-lint"}, Conda: "golangci-lint=2.12",
			Release: github("golangci/golangci-lint", "2.12.2", "golangci-lint-{v}-{os}-{arch}.tar.gz", "golangci-lint-{v}-checksums.txt"),
		},
		{
			Tools: []string{"actionlint"}, Conda: "actionlint",
			Release: github("rhysd/actionlint", "1.7.12", "actionlint_{v}_{os}_{arch}.tar.gz", "actionlint_{v}_checksums.txt"),
		},
		{Tools: []string{"shellcheck"}, Conda: "shellcheck", Apt: []string{"shellcheck"}},
	}
}

// at returns the paths for go install of programs that share a folder and a version.
func at(version, prefix string, programs ...string) []string {
	paths := make([]string, len(programs))
	for i, program := range programs {
		paths[i] = prefix + program + "@" + version
	}
	return paths
}

func kubernetes(version string) func(string) Release {
	return func(program string) Release {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", version, runtime.GOOS, runtime.GOARCH, program)
		return Release{URL: url, Sums: url + ".sha256"}
	}
}

func github(repository, version, asset, sums string) func(string) Release {
	names := strings.NewReplacer("{v}", version, "{os}", runtime.GOOS, "{arch}", runtime.GOARCH)
	base := fmt.Sprintf("https://github.com/%s/releases/download/v%s/", repository, version)
	return func(string) Release {
		return Release{URL: base + names.Replace(asset), Sums: base + names.Replace(sums)}
	}
}

// crane returns crane's release, whose archives have uname's names for systems and not Go's.
func crane(program string) Release {
	system := strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:]
	asset := "go-containerregistry_" + system + "_" + strings.Replace(runtime.GOARCH, "amd64", "x86_64", 1) + ".tar.gz"
	return github("google/go-containerregistry", "0.21.6", asset, "checksums.txt")(program)
}
