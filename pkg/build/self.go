package build

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// The names of a Linux release of the plugin, as a recipe writes it, and of the program in it.
const (
	releaseArchive = "kubectl-accel_${version}_linux_${arch}.tar.gz"
	releaseProgram = "kubectl-accel"
)

// packsPlugin reports whether a recipe is made from the plugin's own release, as the built-in watcher is.
func packsPlugin(r *recipe.Recipe) bool {
	return slices.ContainsFunc(r.Values, func(v recipe.Value) bool { return v.Name == "version" && slices.Contains(v.Detect, releaseArchive) })
}

// withPlugin tells a source which plugin builds it. A recipe that packs the plugin gets that one's version as its default.
func withPlugin(s *Source, plugin self.Plugin) *Source {
	s.plugin = plugin
	if packsPlugin(s.Recipe) {
		s.Recipe.Version = plugin.Version
	}
	return s
}

// pluginPlatforms returns those of the platforms for which the plugin can be packed. A build from source has only its own.
func (b *builder) pluginPlatforms(platforms []string) []string {
	switch version := b.vars["version"][0]; {
	case version != b.plugin.Version && b.plugin.Version != self.FromSource:
		b.warn(fmt.Sprintf("the bundle gets release %s of kubectl accel, but you are running %s; "+
			"an older release may not read what a newer one installs",
			version, b.plugin.Version))
	case version == self.FromSource && len(platforms) > 1 && slices.Contains(platforms, b.plugin.Platform):
		b.warn("kubectl accel was built from source, so the bundle is only for " + b.plugin.Platform +
			"; for both platforms, give --inputs the archives of a release")
		return []string{b.plugin.Platform}
	}
	return platforms
}

// runningProgram returns the running plugin in place of the release that a file names, if it is that
// release's program and the archive is not among the inputs. Otherwise it returns nil.
func (b *builder) runningProgram(ctx context.Context, file recipe.File, vars recipe.Vars) (*inputs.File, error) {
	if file.Path != releaseProgram || vars["version"][0] != b.plugin.Version {
		return nil, nil
	}
	archive, err := vars.Expand(releaseArchive)
	if err != nil || file.Archive != archive {
		return nil, err
	}
	if found, err := b.inputs.Search(archive); len(found) > 0 || err != nil {
		return nil, err
	}
	unfit := b.plugin.Unfit
	if unfit == nil && path.Base(b.plugin.Platform) != vars["arch"][0] {
		unfit = fmt.Errorf("it is for %s", b.plugin.Platform)
	}
	switch {
	case unfit != nil && b.plugin.Version == self.FromSource:
		return nil, fmt.Errorf("this kubectl accel is not a release, and cannot be put into the image: %w; "+
			"give --inputs the Linux archives of a release or of 'make dist', or name a release with --set version=TAG", unfit)
	case unfit != nil:
		return nil, nil
	}
	dir, name := filepath.Split(b.plugin.Path)
	program, err := b.inputs.Read(ctx, inputs.Match{Name: releaseProgram, Folder: inputs.Folder{Name: dir, FS: os.DirFS(dir)}, Path: name})
	if err != nil {
		return nil, fmt.Errorf("reading the running program: %w; put %s under --inputs", err, archive)
	}
	b.progress("taking the running program for " + b.plugin.Platform)
	b.record(bundle.Input{Name: releaseProgram + " (" + b.plugin.Platform + ")", Size: program.Size, Digest: program.Digest}, "")
	return program, nil
}
