package build

import (
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// watcherFixture builds the built-in watcher as an amd64 plugin would, with nothing to download.
type watcherFixture struct {
	*fixture
	plugin self.Plugin
}

func newWatcherFixture(t *testing.T, version string) *watcherFixture {
	f := &watcherFixture{fixture: newFixture(t, "")}
	f.beside("running", buildtest.Program(t, elf.EM_X86_64, ""))
	f.plugin = self.Plugin{Version: version, Platform: amd64, Path: filepath.Join(f.dir, "running")}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	f.Values, f.Registry.Transport = map[string]string{"downloadURL": server.URL}, server.Client().Transport
	return f
}

func (f *watcherFixture) release(version, arch string) {
	program := buildtest.Program(f.T, map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch], "")
	archive := buildtest.Tar(f.T, entry{Name: "LICENSE", Content: "terms"}, entry{Name: releaseProgram, Content: program})
	f.input(fmt.Sprintf("kubectl-accel_%s_linux_%s.tar.gz", version, arch), buildtest.Gzip(f.T, archive))
}

func (f *watcherFixture) try() (*bundle.Bundle, error) {
	src, err := LoadBuiltin("watcher")
	f.must(err)
	f.steps, f.warnings = nil, nil
	return Bundle(f.Context(), withPlugin(src, f.plugin), f.Options)
}

// builds wants a version, and the inputs that the lock names.
func (f *watcherFixture) builds(version string, want ...string) *bundle.Bundle {
	f.Helper()
	b, err := f.try()
	f.must(err)
	var names []string
	for _, input := range b.Lock.Inputs {
		names = append(names, input.Name)
	}
	f.equal("version", b.Lock.Version, version)
	f.equal("inputs", names, want)
	return b
}

func (f *watcherFixture) fails(texts ...string) {
	f.Helper()
	_, err := f.try()
	buildtest.WantError(f.T, err, texts...)
}

func TestTheWatcherIsMadeFromThePluginsRelease(t *testing.T) {
	const forAMD, forARM = "kubectl-accel_v1.2.3_linux_amd64.tar.gz", "kubectl-accel_v1.2.3_linux_arm64.tar.gz"
	f := newWatcherFixture(t, "v1.2.3")
	f.fails("/v1.2.3/"+forARM, "file "+forARM)

	f.release("v1.2.3", "arm64")
	mixed := f.builds("v1.2.3", "kubectl-accel (linux/amd64)", forARM)
	f.equal("platforms", f.platforms(mixed, "watcher"), []string{amd64, arm64})

	f.plugin.Unfit = errors.New("it needs a C library")
	f.fails("file " + forAMD)

	f.release("v1.2.3", "amd64")
	f.plugin.Unfit = nil
	whole := f.builds("v1.2.3", forAMD, forARM)
	f.equal("the image", f.locked(whole, "watcher").Digest, f.locked(mixed, "watcher").Digest)
	f.equal("warnings", f.warnings, []string(nil))

	f.plugin.Version = "v2.0.0"
	f.builds("v1.2.3", forAMD, forARM)
	f.equal("another release is warned of", has(f.warnings, "gets release v1.2.3 of kubectl accel, but you are running v2.0.0"), true)
}

func TestTheRunningProgramNeverStandsForAnotherRelease(t *testing.T) {
	f := newWatcherFixture(t, "v1.2.3")
	f.Values["version"], f.Platforms = "v1.0.0", []string{amd64}
	f.fails("file kubectl-accel_v1.0.0_linux_amd64.tar.gz")
}

func TestAPluginBuiltFromSourcePacksItselfForItsOwnPlatform(t *testing.T) {
	f := newWatcherFixture(t, self.FromSource)
	f.equal("platforms", f.builds(self.FromSource, "kubectl-accel (linux/amd64)").Lock.Platforms, []string{amd64})
	f.equal("the warning", has(f.warnings, "only for linux/amd64"), true)

	f.Platforms = []string{arm64}
	f.fails("it is for linux/amd64", "--set version=TAG")
	f.Platforms, f.plugin.Unfit = nil, errors.New("it needs a C library")
	f.fails("it needs a C library", "make dist")
}
