// Package ascend stands in for what Huawei ships: the release zips of
// MindCluster's parts, base image tars, and the driver's files on a node.
package ascend

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// Newest is the newest release that the stand-ins can act as.
const Newest = "26.1.0"

// The components, as the zips' names have them.
const (
	DevicePlugin = "device-plugin"
	Exporter     = "npu-exporter"
)

// Inputs describes a folder from which "build ascend --inputs" needs no network.
type Inputs struct {
	// Version is the release; the default is [Newest].
	Version string
	// Archs lists the architectures; the default is amd64 and arm64.
	Archs []string
	// Runtime adds the installer of ascend-docker-runtime, which has RuntimeFault.
	Runtime      bool
	RuntimeFault program.Fault
	// Tree lays the folder out as ascend-deployer's resources. By default it is flat.
	Tree bool
	// Hollow puts bare ELF headers in place of the programs, which spares compiling them.
	Hollow bool
	// Parts lists those of the [Parts] whose zips the folder has too.
	Parts []string
}

// Write puts the zips and the base image tars into dir.
func (in Inputs) Write(ctx context.Context, dir string) error {
	if in.Version == "" {
		in.Version = Newest
	}
	if len(in.Archs) == 0 {
		in.Archs = []string{"amd64", "arm64"}
	}
	for _, arch := range in.Archs {
		zips, bases := dir, dir
		if in.Tree {
			zips = filepath.Join(dir, "mindxdl", "dlPackage", program.Machine(arch))
			bases = filepath.Join(dir, "mindxdl", "baseImages", program.Machine(arch))
		}
		if err := errors.Join(os.MkdirAll(zips, 0o755), os.MkdirAll(bases, 0o755)); err != nil {
			return err
		}
		for _, component := range append([]string{DevicePlugin, Exporter}, in.Parts...) {
			files, err := in.Files(ctx, component, arch)
			if err != nil {
				return err
			}
			if err := writeZip(filepath.Join(zips, ZipName(component, in.Version, arch)), files); err != nil {
				return err
			}
		}
		if in.Runtime {
			if _, err := (Runtime{Version: in.Version, Arch: arch, Fault: in.RuntimeFault, Hollow: in.Hollow}).Write(ctx, zips); err != nil {
				return err
			}
		}
		if err := writeBases(bases, arch, len(in.Parts) > 0 && !in.Hollow); err != nil {
			return err
		}
	}
	return nil
}

// ZipName is the name of a component's release zip.
func ZipName(component, version, arch string) string {
	return fmt.Sprintf("Ascend-mindxdl-%s_%s_linux-%s.zip", component, version, program.Machine(arch))
}

// Files returns the content of a component's zip, the program first.
func (in Inputs) Files(ctx context.Context, component, arch string) ([]File, error) {
	release := program.Release(in.Version)
	code, err := in.compile(ctx, component, arch)
	if err != nil {
		return nil, err
	}
	if slices.Contains(Parts(), component) {
		return in.partFiles(component, arch, release.Stamp(code))
	}
	files := append([]File{{component, 0o500, release.Stamp(code)}}, placeholders("", dataFiles(component, release))...)
	for _, v := range variants(component, release) {
		text, err := Manifest(component, v.Infix, in.Version)
		if err != nil {
			return nil, err
		}
		files = append(files, File{component + v.Infix + "-v" + in.Version + ".yaml", 0o400, []byte(text)})
	}
	return files, nil
}

func (in Inputs) compile(ctx context.Context, component, arch string) ([]byte, error) {
	if in.Hollow {
		header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: 64}
		copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
		if arch == "arm64" {
			header.Machine = uint16(elf.EM_AARCH64)
		}
		return binary.Append(nil, binary.LittleEndian, header)
	}
	dir := cmp.Or(map[string]string{DevicePlugin: "plugin", Exporter: "exporter"}[component], "parts")
	path, err := standin.Compile(ctx, "test/standin/ascend/"+dir, arch)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// dataFiles lists what a zip holds besides the program and the manifests.
func dataFiles(component string, release program.Release) []string {
	names := []string{"Dockerfile", "Dockerfile-310P-1usoc", "run_for_310P_1usoc.sh"}
	add := func(of string, major, minor int, more ...string) {
		if of == component && release.From(major, minor) {
			names = append(names, more...)
		}
	}
	add(DevicePlugin, 0, 0, "faultCode.json", "faultCustomization.json", "SwitchFaultCode.json")
	add(DevicePlugin, 7, 2, "deviceNameCustomization.json")
	add(DevicePlugin, 26, 1, "hangDetectionConfig.json", "hotResetPluginConfiguration.json", "npu-nic-mapping.json")
	add(Exporter, 7, 3, "metricConfiguration.json", "pluginConfiguration.json")
	add(component, 26, 1, "agreement.txt", "Dockerfile.openeuler", "Dockerfile-310P-1usoc.openeuler")
	return names
}

func writeZip(path string, files []File) error {
	var buf bytes.Buffer
	archive := zip.NewWriter(&buf)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate}
		if len(file.Data) > 1<<20 {
			header.Method = zip.Store // Deflating a program takes longer than the rest of a build.
		}
		header.SetMode(file.Mode)
		w, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := w.Write(file.Data); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, buf.Bytes(), 0o644)
}
