// Command release writes a release: an archive for each platform, their
// checksums, and the krew manifest. Run it from the repository's root, by make dist.
//
// The same source, Go version and flags give the same bytes.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const versionVariable = "github.com/kubectl-accel/kubectl-accel/internal/build/self.releaseVersion"

// buildTags embeds the agents, and leaves out gRPC's debug page, which nothing serves. That page executes a template, which may
// call any method by its name. The linker would then keep all exported methods, and the program would be almost half as large again.
const buildTags = "release,grpcnotrace"

func main() {
	version := flag.String("version", "", "the release's tag, such as v0.1.0")
	only := flag.String("platforms", "", "os/arch pairs, parted by commas or spaces (default all)")
	dir := flag.String("dir", "dist", "the folder to write to")
	downloads := flag.String("downloads", "", "the URL that the archives will be under (default the GitHub release)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	r, err := newRelease(*version, *only, *downloads)
	if err == nil {
		err = r.write(ctx, *dir)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

type release struct {
	Version   string
	Downloads string
	Platforms []platform
}

type platform struct {
	OS, Arch string
	// SHA256 is the archive's sum, once it is written.
	SHA256 string
}

func (p platform) String() string { return p.OS + "/" + p.Arch }

// Program is the plugin's file name.
func (p platform) Program() string {
	if p.OS == "windows" {
		return "kubectl-accel.exe"
	}
	return "kubectl-accel"
}

func allPlatforms() []platform {
	var all []platform
	for _, system := range []string{"linux", "darwin", "windows"} {
		all = append(all, platform{OS: system, Arch: "amd64"}, platform{OS: system, Arch: "arm64"})
	}
	return all
}

func newRelease(version, only, downloads string) (release, error) {
	if !regexp.MustCompile(`^v(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`).MatchString(version) {
		return release{}, fmt.Errorf("krew needs a semantic version with a leading v, not %q: run make dist VERSION=v0.1.0", version)
	}
	r := release{Version: version, Downloads: cmp.Or(strings.TrimSuffix(downloads, "/"), githubDownloads(version)), Platforms: allPlatforms()}
	wanted := strings.Fields(strings.ReplaceAll(only, ",", " "))
	for _, name := range wanted {
		if !slices.ContainsFunc(r.Platforms, func(p platform) bool { return p.String() == name }) {
			return release{}, fmt.Errorf("unknown platform %q: use any of %s", name, r.Platforms)
		}
	}
	if len(wanted) > 0 {
		r.Platforms = slices.DeleteFunc(r.Platforms, func(p platform) bool { return !slices.Contains(wanted, p.String()) })
	}
	return r, nil
}

// Archive is the file name of a platform's archive.
func (r release) Archive(p platform) string {
	return fmt.Sprintf("kubectl-accel_%s_%s_%s.tar.gz", r.Version, p.OS, p.Arch)
}

// write puts the manifest last, so a folder that has one holds a whole release.
func (r release) write(ctx context.Context, dir string) error {
	if err := errors.Join(os.MkdirAll(dir, 0o755), removeRelease(dir)); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "accel-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := runGo(ctx, platform{}, "run", "./internal/build/agentbin/prebuild"); err != nil {
		return err
	}

	var sums strings.Builder
	for i, p := range r.Platforms {
		program, archive := filepath.Join(work, p.Program()), filepath.Join(dir, r.Archive(p))
		ldflags := "-ldflags=-s -w -X " + versionVariable + "=" + r.Version
		if err := runGo(ctx, p, "build", "-tags="+buildTags, ldflags, "-o", program, "./cmd/kubectl-accel"); err != nil {
			return err
		}
		if r.Platforms[i].SHA256, err = writeArchive(archive, member{"LICENSE", 0o644}, member{program, 0o755}); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%s  %s\n", r.Platforms[i].SHA256, r.Archive(p))
		fmt.Println(archive)
	}
	manifest, err := r.manifest(published)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "checksums.txt"), []byte(sums.String()), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "accel.yaml"), manifest, 0o644)
}

// removeRelease removes an earlier release from dir, and nothing else.
func removeRelease(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if name == "accel.yaml" || name == "checksums.txt" || strings.HasPrefix(name, "kubectl-accel_v") && strings.HasSuffix(name, ".tar.gz") {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// runGo runs go for a platform, or for this machine, with none of the user's settings that would change the result.
func runGo(ctx context.Context, p platform, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.OS, "GOARCH="+p.Arch,
		"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false -trimpath", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOWORK=off")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
