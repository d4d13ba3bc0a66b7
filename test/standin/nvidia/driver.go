// Package nvidia makes what stands in for NVIDIA's driver, and packs NVIDIA's own programs as it publishes them.
package nvidia

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// The fake driver's usual version, and the folder of its library on a node.
const (
	DriverVersion = "580.65.06"
	LibraryDir    = "/usr/lib64"
)

// SMI stands in for nvidia-smi. It answers the survey's one query.
const SMI = `#!/bin/sh
for gpu in /dev/nvidia[0-9]*; do echo "NVIDIA L4, 23034, [N/A]"; done
`

//go:embed files/nvml.c
var nvmlSource string

// XidFile names the file on a node that makes a GPU report a critical Xid to the device plugin.
func XidFile(gpu int) string { return fmt.Sprint("/run/nvidia-xid-", gpu) }

// Library compiles the fake libnvidia-ml of a driver version, with gcc.
func Library(ctx context.Context, version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "nvml")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "library")
	cmd := exec.CommandContext(ctx, "gcc", "-shared", "-fPIC", "-Wl,-soname,libnvidia-ml.so.1", fmt.Sprintf("-DVERSION=%q", version),
		"-o", file, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(nvmlSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling the fake NVML: %w\n%s", err, out)
	}
	return os.ReadFile(file)
}
