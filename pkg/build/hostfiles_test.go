package build

import (
	"debug/elf"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func TestRuntimeFilesComeFromAnInstallerThatIsNeverRun(t *testing.T) {
	const body = `host:
  - name: wrapper
    runtime:
      handler: x
      program: /opt/x/run
      keep: /etc/x.list
      files:
        - {archive: "x-${machine}.run", path: run, to: /opt/x/, mode: "0550"}
        - {content: "${arch}", to: /etc/x.list}
`
	f := newFixture(t, body)
	program := func(machine elf.Machine) string { return buildtest.Program(t, machine, "/lib/ld.so") }
	installer := func(machine elf.Machine) string {
		return buildtest.Makeself("x", "touch ran", buildtest.Gzip(t, buildtest.Tar(t, entry{Name: "./run", Content: program(machine)})))
	}
	f.fails("2 inputs are missing", "x-x86_64.run", "x-aarch64.run")

	f.input("x-x86_64.run", installer(elf.EM_X86_64))
	f.input("resources/aarch64/x-aarch64.run", installer(elf.EM_AARCH64))
	b := f.build()
	var locked []string
	for _, file := range b.Lock.HostFiles {
		locked = append(locked, fmt.Sprintf("%s %s %o %s", file.Platform, file.Path, file.Mode, file.Digest))
	}
	f.equal("the lock", locked, []string{
		"linux/amd64 /etc/x.list 644 " + digest.FromString("amd64").String(),
		"linux/amd64 /opt/x/run 550 " + digest.FromString(program(elf.EM_X86_64)).String(),
		"linux/arm64 /etc/x.list 644 " + digest.FromString("arm64").String(),
		"linux/arm64 /opt/x/run 550 " + digest.FromString(program(elf.EM_AARCH64)).String(),
	})
	f.equal("warnings", f.warnings, []string(nil))
	f.equal("format", b.Lock.FormatVersion, 2)
	source := strings.TrimPrefix(b.Lock.HostFiles[2].Source(), "/")
	f.equal("a file in the image", has(f.top(f.image(b, bundle.PackagesImage, arm64)), source+" 0644 0:0 arm64"), true)

	f.recipe(strings.Replace(body, "keep: /etc/x.list", "keep: /etc/y.list", 1))
	f.fails("names /etc/y.list")
	f.recipe(body)
	f.input("x-x86_64.run", installer(elf.EM_AARCH64))
	f.fails("a program for linux/arm64")
	good := installer(elf.EM_X86_64)
	f.input("x-x86_64.run", good[:len(good)-1]+"\xff")
	f.fails("x-x86_64.run", "it is damaged", "fetch it again")
}
