package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// The images that [Inputs] pushes, relative to its registry.
const (
	PluginImage   = "nvidia/k8s-device-plugin:v" + tools.NVIDIAPluginVersion
	ExporterImage = "nvidia/k8s/dcgm-exporter:4.6.0-4.8.3-distroless"
)

// exporter stands in for dcgm-exporter, which needs NVIDIA's closed DCGM. Like that, it ends if it lacks the driver's library.
const exporter = `#!/bin/sh
set -e
test -s "$LD_PRELOAD"
test -S /var/lib/kubelet/pod-resources/kubelet.sock
cd /tmp
echo OK >health
for gpu in /dev/nvidia[0-9]*; do echo "DCGM_FI_DEV_GPU_UTIL{device=\"${gpu#/dev/}\"} 0"; done >metrics
trap exit TERM
httpd -f -p "${DCGM_EXPORTER_LISTEN#:}" &
wait
`

// Toolkit returns the toolkit's base package, with no program in it. kind is deb or rpm.
func Toolkit(kind, arch string) packaging.Package {
	p := packaging.Package{
		Name: "nvidia-container-toolkit-base", Version: tools.NVIDIAToolkitVersion + "-1", Arch: arch, Files: map[string][]byte{},
		PostInstall: "nvidia-ctk --quiet config --config-file=/etc/nvidia-container-runtime/config.toml --in-place\n",
	}
	if kind == "rpm" {
		p.Version, p.Release, p.Arch = tools.NVIDIAToolkitVersion, "1", protocol.Machine(arch)
	}
	return p
}

// Inputs packs NVIDIA's programs for this machine's architecture. It writes the toolkit's packages into dir, pushes
// the images to a plain-HTTP registry, and returns the flags with which `build nvidia` uses them and reaches no other host.
func Inputs(ctx context.Context, dir, registry string) ([]string, error) {
	programs := map[string][]byte{}
	for _, program := range []string{"nvidia-ctk", "nvidia-cdi-hook", "nvidia-container-runtime"} {
		if _, err := addTool(programs, program); err != nil {
			return nil, err
		}
	}
	for _, kind := range []string{"deb", "rpm"} {
		p := Toolkit(kind, runtime.GOARCH)
		p.Files = programs
		if err := packaging.Write(filepath.Join(dir, "packages", kind), p); err != nil {
			return nil, err
		}
	}
	plugin, err := pluginFiles(ctx)
	if err != nil {
		return nil, err
	}
	if err := push(ctx, registry+"/"+PluginImage, "nvidia-device-plugin", plugin); err != nil {
		return nil, err
	}
	err = push(ctx, registry+"/"+ExporterImage, "dcgm-exporter", map[string][]byte{"/usr/bin/dcgm-exporter": []byte(exporter)})
	return []string{"--inputs", dir, "--platform", "linux/" + runtime.GOARCH, "--set", "imageRepository=" + registry + "/nvidia"}, err
}

// addTool puts one of the tests' tools among files, in /usr/bin, and returns its path on this machine.
func addTool(files map[string][]byte, tool string) (string, error) {
	path, err := tools.Find(tool)
	if err == nil {
		files["/usr/bin/"+tool], err = os.ReadFile(path)
	}
	return path, err
}

// pluginFiles returns the device plugin, and the C library that it was linked with.
func pluginFiles(ctx context.Context) (map[string][]byte, error) {
	files := map[string][]byte{}
	plugin, err := addTool(files, "nvidia-device-plugin")
	if err != nil {
		return nil, err
	}
	linked, err := exec.CommandContext(ctx, "ldd", plugin).Output()
	if err != nil {
		return nil, fmt.Errorf("listing the libraries of %s: %w", plugin, err)
	}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(linked), -1) {
		if files[library], err = os.ReadFile(library); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func push(ctx context.Context, to, program string, files map[string][]byte) error {
	reference, err := name.ParseReference(to, name.Insecure)
	if err != nil {
		return err
	}
	image, err := standin.BaseImage(runtime.GOARCH)
	if err != nil {
		return err
	}
	packed, err := packaging.TarGzip(files)
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	// Like the real ones, both ask NVIDIA's runtime for every GPU.
	env := []string{"PATH=/usr/bin:/bin", "NVIDIA_VISIBLE_DEVICES=all"}
	if image, err = mutate.Config(image, v1.Config{Entrypoint: []string{program}, Env: env}); err != nil {
		return err
	}
	return remote.Write(reference, image, remote.WithContext(ctx))
}
