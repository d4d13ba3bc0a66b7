package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// newcomer is a user with an empty home folder, whose PATH has kubectl, git and krew's folder, but no Go.
type newcomer struct {
	t    *testing.T
	home string
	env  []string
}

func newNewcomer(t *testing.T) newcomer {
	home, path := t.TempDir(), t.TempDir()
	for name, tool := range map[string]string{"kubectl": "kubectl", "kubectl-krew": "krew", "git": "git"} {
		if err := os.Symlink(tools.Need(t, tool), filepath.Join(path, name)); err != nil {
			t.Fatal(err)
		}
	}
	return newcomer{t, home, []string{
		"HOME=" + home, "PATH=" + path + string(filepath.ListSeparator) + filepath.Join(home, ".krew", "bin"), "KREW_NO_UPGRADE_CHECK=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}}
}

// run runs a tool in an empty folder.
func (n newcomer) run(tool string, args ...string) string {
	n.t.Helper()
	cmd := exec.Command(tools.Need(n.t, tool), args...)
	cmd.Env, cmd.Dir = n.env, n.t.TempDir()
	return lab.Background(n.t, cmd).Wait().OK()
}

func (n newcomer) wantVersion(want string) {
	n.t.Helper()
	var got struct{ Version string }
	if err := json.Unmarshal([]byte(n.run("kubectl", "accel", "version", "-o", "json")), &got); err != nil || got.Version != want {
		n.t.Errorf("the plugin's version is %q (%v), want %s", got.Version, err, want)
	}
}

// inRepository runs a command in the repository's root.
func inRepository(t *testing.T, name string, args ...string) string {
	t.Helper()
	root, err := standin.Root(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = root
	return lab.Background(t, cmd).Wait().OK()
}

func TestRelease(t *testing.T) {
	served := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	defer server.Close()
	dist := func(version, name string) string {
		dir := filepath.Join(served, name)
		inRepository(t, "make", "dist", "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST="+dir,
			"DOWNLOADS="+server.URL+"/"+version)
		return dir
	}
	first := dist("v0.1.0", "v0.1.0")
	manifest := filepath.Join(first, "accel.yaml")
	archive := filepath.Join(first, "kubectl-accel_v0.1.0_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")

	t.Run("the checksums are true, and a second run gives the same", func(t *testing.T) {
		data, err := os.ReadFile(archive)
		if err != nil {
			t.Fatal(err)
		}
		want := fmt.Sprintf("%x  %s\n", sha256.Sum256(data), filepath.Base(archive))
		for _, dir := range []string{first, dist("v0.1.0", "again")} {
			if got, err := os.ReadFile(filepath.Join(dir, "checksums.txt")); string(got) != want {
				t.Errorf("%s has the checksums %q (%v), want %q", dir, got, err, want)
			}
		}
	})

	t.Run("krew's checker accepts the manifest", func(t *testing.T) {
		newNewcomer(t).run("validate-krew-manifest", "-manifest", manifest)
	})

	t.Run("a private index installs and upgrades, and completion outlasts that", func(t *testing.T) {
		user, index := newNewcomer(t), t.TempDir()
		publish := func(manifest string) {
			data, err := os.ReadFile(manifest)
			plugins := filepath.Join(index, "plugins")
			if err := errors.Join(err, os.MkdirAll(plugins, 0o755), os.WriteFile(filepath.Join(plugins, "accel.yaml"), data, 0o644)); err != nil {
				t.Fatal(err)
			}
			user.run("git", "-C", index, "add", ".")
			user.run("git", "-C", index, "commit", "--message", "Publish accel")
		}
		user.run("git", "init", index)
		publish(manifest)
		user.run("kubectl", "krew", "index", "add", "private", index)
		user.run("kubectl", "krew", "install", "private/accel")
		user.wantVersion("v0.1.0")
		user.run("kubectl", "accel", "completion")

		publish(filepath.Join(dist("v0.1.1", "v0.1.1"), "accel.yaml"))
		user.run("kubectl", "krew", "upgrade")
		user.wantVersion("v0.1.1")
		if got := user.run("kubectl", "__complete", "accel", "ins"); !strings.Contains(got, "inspect\t") || !strings.Contains(got, "install\t") {
			t.Errorf("kubectl completes 'accel ins' to %q, want inspect and install", got)
		}
	})

	t.Run("installed offline and with no Go, it builds a bundle and installs it", func(t *testing.T) {
		server.Close()
		user := newNewcomer(t)
		user.run("kubectl", "krew", "install", "--manifest", manifest, "--archive", archive)

		l := lab.Start(t, lab.Spec{Nodes: []lab.Node{{Name: "x-1", Card: lab.ExampleX1}}})
		user.env = append(user.env, "KUBECONFIG="+l.Kubeconfig)
		buildAndInstall(l, func(args ...string) { user.run("kubectl", append([]string{"accel"}, args...)...) })
	})
}

// buildAndInstall has a plugin build a bundle for two architectures, and install it on the node x-1.
func buildAndInstall(l *lab.Lab, accel func(args ...string)) {
	t := l.T()
	t.Helper()
	archive, repository := filepath.Join(l.TempDir(), "example.tar"), lab.Registry+"/accel/example"
	accel("build", exampleRecipe(l, example.Options{Archs: []string{"amd64", "arm64"}}), "--to", archive)
	accel("install", archive, "--registry", repository, plainHTTP)
	if got := l.Allocatable("x-1", example.Resource); got != 8 {
		t.Fatalf("the node offers %d devices, want 8", got)
	}
	for _, image := range imageReferences(l, repository+":1.0.0") {
		l.Run("crane", "config", "--insecure", "--platform=linux/arm64", image).OK()
	}
}
