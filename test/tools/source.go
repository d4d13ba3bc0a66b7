package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// source is one way to get a package.
type source struct {
	// description tells the user where the tools come from.
	description string
	// queue groups the sources that must take turns. Queues run side by side.
	queue string
	// fetch fills dir, which is empty and the package's own.
	fetch func(ctx context.Context, dir string) error
	// locate returns the place of a program after fetch. It is nil if the program ends up on PATH.
	locate func(dir, program string) string
}

// machine holds the facts that decide which sources can be used.
type machine struct {
	micromamba, apt, root bool
	// updateApt refreshes apt's package lists, once.
	updateApt func() error
}

func thisMachine(ctx context.Context) machine {
	m := machine{micromamba: onPath("micromamba"), apt: onPath("apt-get"), root: os.Geteuid() == 0}
	m.updateApt = sync.OnceValue(func() error {
		if !m.root {
			return nil
		}
		return run(ctx, "", "apt-get", "update", "-qq")
	})
	return m
}

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// source picks the way to get p, or says why there is none.
func (m machine) source(p Package) (source, error) {
	switch {
	case p.Conda != "" && m.micromamba:
		return condaSource(p), nil
	case p.Release != nil:
		return releaseSource(p), nil
	case p.Go != nil:
		return goSource(p), nil
	case p.Unpack != "" && m.apt:
		return m.unpackSource(p), nil
	case p.Apt != nil && m.apt && m.root:
		return m.aptSource(p), nil
	case p.Bootstrap != nil && m.root && (m.apt || onPath("mmdebstrap")):
		return bootstrapSource(p), nil
	case m.apt:
		return source{}, fmt.Errorf("installing it with apt needs root")
	default:
		return source{}, fmt.Errorf("this machine has no apt; put it on PATH yourself")
	}
}

func inBin(dir, program string) string { return filepath.Join(dir, "bin", program) }

func condaSource(p Package) source {
	return source{
		description: p.Conda + " from conda-forge", queue: "conda", locate: inBin,
		fetch: func(ctx context.Context, dir string) error {
			// micromamba insists on making the folder itself.
			if err := os.Remove(dir); err != nil {
				return err
			}
			args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
			return run(ctx, "", "micromamba", append(args, strings.Fields(p.Conda)...)...)
		},
	}
}

func releaseSource(p Package) source {
	first := p.Release(programOf(p.Tools[0])).URL
	return source{
		description: first[:strings.LastIndex(first, "/")+1] + ", checked against the sums published there", queue: "release",
		locate: func(dir, program string) string { return filepath.Join(dir, program) },
		fetch: func(ctx context.Context, dir string) error {
			for _, tool := range p.Tools {
				if err := p.Release(programOf(tool)).download(ctx, filepath.Join(dir, programOf(tool))); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func goSource(p Package) source {
	cgo, queue := "CGO_ENABLED=0", "go"
	if p.Cgo {
		cgo = "CGO_ENABLED=1"
	}
	if p.Cgo && !onPath("gcc") {
		queue = "apt" // It must wait for the compiler.
	}
	return source{
		description: "go install " + p.Go[0], queue: queue, locate: inBin,
		fetch: func(ctx context.Context, dir string) error {
			args := []string{cgo, "GOBIN=" + filepath.Join(dir, "bin"), "go", "install", "-trimpath", "-ldflags=-s -w"}
			return run(ctx, dir, "env", append(args, p.Go...)...)
		},
	}
}

func (m machine) unpackSource(p Package) source {
	return source{
		description: "unpacked from the Debian package " + p.Unpack, queue: "apt",
		locate: func(dir, program string) string {
			if _, err := os.Stat(inBin(dir, program)); err == nil {
				return inBin(dir, program)
			}
			return inBin(filepath.Join(dir, "usr"), program)
		},
		fetch: func(ctx context.Context, dir string) error {
			if err := m.updateApt(); err != nil {
				return err
			}
			if err := run(ctx, dir, "apt-get", "download", "-qq", p.Unpack); err != nil {
				return err
			}
			files, err := os.ReadDir(dir)
			if err != nil || len(files) != 1 {
				return fmt.Errorf("apt-get left no single package in %s", dir)
			}
			deb := filepath.Join(dir, files[0].Name())
			defer os.Remove(deb)
			return run(ctx, dir, "dpkg-deb", "--extract", deb, ".")
		},
	}
}

func (m machine) aptSource(p Package) source {
	return source{
		description: "apt-get install " + strings.Join(p.Apt, " ") + " (system-wide)", queue: "apt",
		fetch: func(ctx context.Context, _ string) error {
			if err := m.updateApt(); err != nil {
				return err
			}
			args := []string{"DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "-qq", "--no-install-recommends"}
			return run(ctx, "", "env", append(args, p.Apt...)...)
		},
	}
}

func bootstrapSource(p Package) source {
	return source{
		description: "a Debian 12 file system, made by mmdebstrap", queue: "apt",
		locate: func(dir, _ string) string { return dir },
		fetch: func(ctx context.Context, dir string) error {
			// In a mount namespace of its own, an interrupted run leaves no /dev or /proc mounted in dir.
			// mmdebstrap keeps the packages from starting their services.
			return run(ctx, "", "unshare", "--mount", "mmdebstrap", "--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io",
				"--include="+strings.Join(p.Bootstrap, ","), "bookworm", dir)
		},
	}
}

// programOf strips the version from a name such as kubelet@1.22.
func programOf(tool string) string {
	program, _, _ := strings.Cut(tool, "@")
	return program
}

func run(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
