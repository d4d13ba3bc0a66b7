package ascend

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// writeBases writes "docker save" tars of both Ubuntu releases, and of the base that Volcano uses.
// With shell they get busybox, which init containers and probes need.
func writeBases(dir, arch string, shell bool) error {
	for _, reference := range []string{"alpine:latest", "ubuntu:18.04", "ubuntu:22.04"} {
		tag, err := name.NewTag(reference)
		if err != nil {
			return err
		}
		image, err := Base(reference, arch)
		if err == nil && shell {
			image, err = withShell(image, arch)
		}
		if err != nil {
			return err
		}
		file := fmt.Sprintf("%s_%s.tar", strings.ReplaceAll(reference, ":", "_"), program.Machine(arch))
		if err := tarball.WriteToFile(filepath.Join(dir, file), tag, image); err != nil {
			return err
		}
	}
	return nil
}

func withShell(image v1.Image, arch string) (v1.Image, error) {
	busybox, err := standin.BaseImage(arch)
	if err != nil {
		return nil, err
	}
	layers, err := busybox.Layers()
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layers...)
}

// Base returns a skeleton of the named image, whose /etc/issue holds the name. Its
// /usr and /usr/local are too open for Huawei's programs, as has been seen in the field.
func Base(reference, arch string) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, Cmd: []string{"/bin/bash"}},
	})
	if err != nil {
		return nil, err
	}
	var musl []File
	if strings.HasPrefix(reference, "alpine") {
		musl = []File{{"lib/", 0o755, nil}, {"lib/ld-musl-" + program.Machine(arch) + ".so.1", 0o755, nil}}
	}
	return Append(image, append(musl, []File{
		{"etc/", 0o755, nil},
		{"etc/group", 0o644, []byte("root:x:0:\n")},
		{"etc/issue", 0o644, []byte(reference)},
		{"etc/passwd", 0o644, []byte("root:x:0:0:root:/root:/bin/bash\n")},
		{"run/", 0o755, nil},
		{"usr/", 0o775, nil},
		{"usr/local/", 0o777, nil},
		{"var/", 0o755, nil},
		{"var/run", fs.ModeSymlink | 0o777, []byte("/run")},
	}...))
}

// Append adds a layer to an image. A path that ends in a slash is a folder, and a link's data is its target.
func Append(image v1.Image, files []File) (v1.Image, error) {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: int64(file.Mode.Perm()), Size: int64(len(file.Data))}
		if file.Mode&fs.ModeSymlink != 0 {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, string(file.Data), 0
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data[:header.Size]); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(buf.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
