package pkgrepo

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

func (s *site) fetchInto(dir string, step *recipe.HostPackages) {
	s.t.Helper()
	opts := s.opts
	opts.Inputs = []fs.FS{os.DirFS(dir)}
	sets, err := Sets(step, nil, opts)
	must(s.t, err)
	w, err := inputs.OpenWriter(dir)
	must(s.t, err)
	must(s.t, sets[0].Fetch(s.t.Context(), w))
	must(s.t, w.Close())
}

func TestFetchTopsUpAFolderAndKeepsToItsPackages(t *testing.T) {
	s, dir, step := newSite(t), t.TempDir(), toolStep("os")
	step.Repositories = []recipe.PackageRepository{s.apt}
	own := pkg{Name: "tool", Version: "1.0", Depends: []string{"jq", "unrelated"}}
	must(t, packaging.Write(filepath.Join(dir, "packages", "os"), own))
	_, err := findIn(t, step, os.DirFS(dir))
	buildtest.WantError(t, err, "jq, which tool needs", "unrelated, which tool needs")

	s.fetchInto(dir, step)
	got, err := findIn(t, step, os.DirFS(dir))
	expect(t, got, err, "libonig5=6.9-1 libjq1=1.7-3 jq=1.7-3 unrelated=1 tool=1.0")
}

func TestAFetchedFolderShowsWhatAnAssumedPackageProvides(t *testing.T) {
	s, dir, step := newSite(t), t.TempDir(), toolStep("os")
	step.Repositories, step.Assume = []recipe.PackageRepository{s.yum}, append(step.Assume, "oniguruma")
	s.fetchInto(dir, step)
	got, err := findIn(t, step, os.DirFS(dir))
	expect(t, got, err, "jq=1.6-17.el9 tool=1.3.0-1.el9")
}
