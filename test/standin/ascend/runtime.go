package ascend

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

//go:embed files/run_main.sh
var runMain []byte

// Files of the runtime on a node.
const (
	RuntimeDir     = "/usr/local/Ascend/Ascend-Docker-Runtime"
	RuntimeProgram = RuntimeDir + "/ascend-docker-runtime"
	RuntimeMounts  = "/etc/ascend-docker-runtime.d/base.list"
)

// Runtime describes an installer of ascend-docker-runtime.
type Runtime struct {
	Version, Arch string
	Fault         program.Fault
	// Hollow is as in [Inputs].
	Hollow bool
}

// Write puts the installer into dir, and returns its path.
func (r Runtime) Write(ctx context.Context, dir string) (string, error) {
	files, err := r.files(ctx)
	if err != nil {
		return "", err
	}
	var payload bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&payload, gzip.BestSpeed) // The level is valid.
	archive := tar.NewWriter(zip)
	for _, file := range files {
		if err := archive.WriteHeader(&tar.Header{Name: "./" + file.Path, Mode: int64(file.Mode), Size: int64(len(file.Data))}); err != nil {
			return "", err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return "", err
		}
	}
	const unpack = `dir=$(mktemp -d) && tail -c +$((offset + 1)) "$0" | tar -xz -C "$dir" && cd "$dir" && bash "$script" "$@"`
	err = errors.Join(archive.Close(), zip.Close(), os.MkdirAll(dir, 0o755))
	name := filepath.Join(dir, fmt.Sprintf("Ascend-docker-runtime_%s_linux-%s.run", r.Version, program.Machine(r.Arch)))
	return name, errors.Join(err, os.WriteFile(name, []byte(buildtest.Makeself("ascend-docker-runtime", unpack, payload.String())), 0o644))
}

func (r Runtime) files(ctx context.Context) ([]File, error) {
	header, err := Inputs{Hollow: true}.compile(ctx, DevicePlugin, r.Arch)
	if err != nil {
		return nil, err
	}
	wrapper := header
	if !r.Hollow {
		compiled, err := standin.Compile(ctx, "test/standin/ascend/runtime", r.Arch)
		if err != nil {
			return nil, err
		}
		if wrapper, err = os.ReadFile(compiled); err != nil {
			return nil, err
		}
	}
	release := program.Release(r.Version)
	files := []File{
		{"ascend-docker-runtime", 0o550, (release + program.Release(r.Fault)).Stamp(wrapper)},
		{"run_main.sh", 0o550, bytes.ReplaceAll(runMain, []byte("REPLACE_VERSION"), []byte(r.Version))},
		{"uninstall.sh", 0o550, []byte("#!/bin/bash\n")},
		{"base.list", 0o640, []byte("/usr/local/Ascend/driver/lib64\n/usr/local/Ascend/driver/include\n/usr/local/dcmi\n" +
			"/usr/local/bin/npu-smi\n/var/queue_schedule\n")},
	}
	for _, name := range []string{"hook", "cli", "destroy", "plugin-install-helper"} {
		files = append(files, File{"ascend-docker-" + name, 0o550, release.Stamp(header)})
	}
	// A picture may be in the archive twice.
	others := []string{"base.list_A200", "base.list_A500", "README.md", "assets/a.png", "assets/a.png"}
	if release.From(26, 1) {
		others = append(others, "agreement.txt")
	}
	for _, name := range others {
		files = append(files, File{name, 0o640, []byte("This stands in for " + name + ".\n")})
	}
	return files, nil
}
