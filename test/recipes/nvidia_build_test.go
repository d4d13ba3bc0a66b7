package recipes

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
)

func TestNVIDIARefusesAToolkitThatIsTooOld(t *testing.T) {
	source, err := build.LoadBuiltin("nvidia")
	check(t, err)
	for version, accepted := range map[string]bool{"1.17.8": false, "1.9.0-1": false, "1.18": true, "1.18.0-1": true, "2.0.0": true} {
		_, err := source.Recipe.Resolve(recipe.StageBuild, map[string]string{"toolkitVersion": version}, nil)
		if (err == nil) != accepted {
			t.Errorf("%s: got the error %v", version, err)
		}
	}
}

func TestNVIDIAToolkitComesFromItsRepositories(t *testing.T) {
	key, err := packaging.NewKey()
	check(t, err)
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "gpgkey"), key.Public, 0o644))
	for _, arch := range []string{"amd64", "arm64"} {
		later := nvidia.Toolkit("deb", arch)
		later.Version = "9.0.0-1"
		check(t, key.WriteFlatApt(filepath.Join(dir, "deb", arch), nvidia.Toolkit("deb", arch), later))
		check(t, key.WriteYum(filepath.Join(dir, "rpm", protocol.Machine(arch)), nvidia.Toolkit("rpm", arch)))
	}
	server := httptest.NewTLSServer(http.FileServer(http.Dir(dir)))
	defer server.Close()

	source, err := build.LoadBuiltin("nvidia")
	check(t, err)
	vars, err := source.Recipe.Resolve(recipe.StageBuild,
		map[string]string{"nvidiaRepository": server.URL, "nvidiaKey": server.URL + "/gpgkey", "nvidiaKeySHA256": key.SHA256()}, nil)
	check(t, err)
	find := func() ([]pkgrepo.Package, error) {
		downloads, err := cache.Open(t.TempDir())
		check(t, err)
		sets, err := pkgrepo.Sets(source.Recipe.Host[0].Packages, vars,
			pkgrepo.Options{Platforms: recipe.Platforms(), Cache: downloads, Client: server.Client()})
		check(t, err)
		return pkgrepo.Find(t.Context(), sets)
	}
	packages, err := find()
	check(t, err)
	var got []string
	for _, p := range packages {
		got = append(got, p.System+" "+p.Platform+" "+p.Version+" "+p.Digest.Algorithm().String())
	}
	want := []string{
		"deb linux/amd64 1.20.2-1 sha256", "deb linux/arm64 1.20.2-1 sha256",
		"rpm linux/amd64 1.20.2-1 sha256", "rpm linux/arm64 1.20.2-1 sha256",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	for _, name := range []string{nvidia.Toolkit("deb", "arm64").FileName(), "Packages"} {
		file := filepath.Join(dir, "deb", "arm64", name)
		data, err := os.ReadFile(file)
		check(t, err)
		changed := slices.Clone(data)
		changed[len(changed)-1]++
		check(t, os.WriteFile(file, changed, 0o644))
		if _, err := find(); err == nil {
			t.Errorf("a changed %s was accepted", name)
		}
		check(t, os.WriteFile(file, data, 0o644))
	}
}
