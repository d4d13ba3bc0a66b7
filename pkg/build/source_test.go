package build

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"amd/bundle.yaml", "mine/bundle.yaml", "other.yml"} {
		buildtest.Write(t, ".", name, header)
	}
	buildtest.Write(t, ".", "broken/bundle.yaml", header+"a: b")
	for name, want := range map[string]string{
		"ascend": "ascend", "./amd": "example", "mine": "example", "mine/bundle.yaml": "example", "other.yml": "example",
	} {
		if src, err := Load(name); err != nil || src.Recipe.Name != want {
			t.Errorf("Load(%q) = %v, %v; want the recipe %s", name, src, err, want)
		}
	}
	for name, want := range map[string]string{
		"amd":      "write ./amd for the folder",
		"acsend":   `did you mean "ascend"?`,
		".":        ". has no bundle.yaml",
		"./absent": "absent",
		"broken":   "broken/bundle.yaml:5: a: unknown key",
	} {
		_, err := Load(name)
		buildtest.WantError(t, err, want)
	}
}

func TestInitWritesWhatABuiltinSees(t *testing.T) {
	f := newFixture(t, "")
	f.equal("built-in recipes", Builtins(), []string{"amd", "ascend", "nvidia", "watcher"})
	for _, name := range Builtins() {
		dir := filepath.Join(t.TempDir(), "new", name)
		written, err := Init(name, dir)
		f.must(err)
		var workloads []map[string][]byte
		for _, place := range []string{name, dir} {
			src, err := Load(place)
			f.must(err)
			// The images are left alone: they are at the vendors' hosts.
			b, err := newBuilder(t.Context(), src, f.Options, false)
			f.must(err)
			objects, err := b.workloads(t.Context())
			f.must(err)
			workloads = append(workloads, objects)
		}
		f.equal(name+" has workloads", len(workloads[0]) > 0, true)
		f.equal(name, workloads[1], workloads[0])

		_, err = Init(name, dir)
		f.must(err)
		f.must(os.Remove(written[0]))
		f.must(os.WriteFile(written[len(written)-1], []byte("edited"), 0o600))
		_, err = Init(name, dir)
		buildtest.WantError(t, err, "exists with other content, so nothing was written")
		_, err = os.Stat(written[0])
		f.equal("nothing written", os.IsNotExist(err), true)
	}
}

func TestPlatformsAreThoseOfTheRecipe(t *testing.T) {
	f := newFixture(t, "platforms: "+amd64)
	f.Platforms = []string{arm64}
	f.fails("example is not for linux/arm64, only for linux/amd64")
}
