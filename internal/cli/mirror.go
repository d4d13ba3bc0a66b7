package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

const maxConcurrency = 256

type mirrorFlags struct {
	registry     registryFlags
	source, dest sideFlags
	key          keyFlag
	output       outputFlag
	concurrency  int
	platforms    []string
	since        string
	split        sizeFlag
	recheck      bool
}

// mirrorResult is what mirror -o json prints.
type mirrorResult struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
	*mirror.Result
}

func newMirrorCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var f mirrorFlags
	cmd := &cobra.Command{
		Use:        "mirror SOURCE DEST",
		SuggestFor: []string{"push", "pull", "copy"},
		Short:      "Copy a bundle between registries, archives and folders",
		Long: `Copy a bundle and its signatures from SOURCE to DEST. Each of them can be a
registry (HOST/REPOSITORY:TAG), an archive (a .tar file) or an OCI layout
folder. If DEST is a registry and has no tag, the tag is the bundle's version.
HOST/PROJECT/, with a slash at its end, means HOST/PROJECT/NAME, where NAME is
the bundle's name.

The command writes only what DEST does not have yet. It writes the tag or the
file name last. Run it again to finish an interrupted copy, or to repair a copy
that has lost data.`,
		Example: `  # Copy to a FAT32 USB drive, and from there to the site's registry
  kubectl accel mirror registry.example/accel/ascend:7.3.0 /mnt/a.tar --split 4GB
  kubectl accel mirror /mnt/a.tar harbor.example/accel/ascend --key cosign.pub

  # Copy only what the site lacks; site.json is the site's "inspect -o json"
  kubectl accel mirror ascend.tar update.tar --since site.json`,
		Args:              positional(0, "SOURCE", "DEST"),
		ValidArgsFunction: completeEach(completeFiles, completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkConcurrency(f.concurrency); err != nil && cmd.Flags().Changed("concurrency") {
				return err
			}
			return f.run(cmd.Context(), streams, args[0], args[1])
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.concurrency, "concurrency", 0, "Number of blobs to copy at the same time (default: 16, and 64 small ones)")
	flags.StringSliceVar(&f.platforms, "platform", nil, "Keep only this `OS/ARCH`; the result has a new digest")
	flags.StringVar(&f.since, "since", "", "Leave out the blobs that `OLD` has; OLD is a bundle, or the output of inspect -o json")
	flags.Var(&f.split, "split", "Write the archive as numbered parts of this size, such as 4GB")
	flags.BoolVar(&f.recheck, "recheck", false, "Read the blobs in the destination registry, and replace those that are damaged")
	f.key.register(cmd)
	f.output.register(cmd)
	f.registry.register(cmd)
	f.source.register(cmd, "source", "the source")
	f.dest.register(cmd, "dest", "the destination")
	return cmd
}

func checkConcurrency(n int) error {
	if n < 1 || n > maxConcurrency {
		return usagef("--concurrency must be between 1 and %d", maxConcurrency)
	}
	return nil
}

func (f *mirrorFlags) run(ctx context.Context, streams genericiooptions.IOStreams, source, dest string) error {
	from, err := targets.ParseBundle(source)
	if err != nil {
		return err
	}
	to, err := targets.ParseDestination(dest)
	if err != nil {
		return err
	}
	if err := f.check(from, to); err != nil {
		return err
	}
	reachSource, reachDest := f.reach(from, to)
	open := bundle.OpenOptions{Registry: reachSource}
	if open.PublicKey, err = f.key.read(); err != nil {
		return err
	}
	view := display.NewBlobProgress(steptime.Output(ctx, streams.ErrOut), "Copying")
	opts := mirror.Options{
		Registry: reachDest, Concurrency: f.concurrency, Platforms: f.platforms,
		Split: int64(f.split), Recheck: f.recheck, Progress: view.Update,
	}
	if f.since != "" {
		if opts.Since, err = readSummary(ctx, f.since, open.Registry); err != nil {
			return fmt.Errorf("reading --since: %w", err)
		}
	}
	// A destination that is a prefix gets its repository from the bundle's name, which is not known yet.
	if from.IsRegistry() && to.IsRegistry() && targets.NameDestination(to, "name") == to {
		var stop func()
		ctx, stop = blobstore.LogInAhead(ctx, blobstore.Location(to), registry.Options(reachDest))
		defer stop()
	}
	b, err := f.openSource(ctx, from, open)
	if err != nil {
		return err
	}
	defer b.Close()
	result, err := mirror.Copy(ctx, b, targets.NameDestination(to, b.Lock.Name), opts)
	view.Close()
	if err != nil {
		return err
	}
	if result.Warning != "" {
		fmt.Fprintln(streams.ErrOut, "Warning:", result.Warning)
	}
	if result.Digest != b.Digest {
		display.NeedsSignature(streams.ErrOut, result.Location)
	}
	printed := mirrorResult{b.Lock.Name, b.Lock.Version, b.Location.String(), result.Location.String(), result}
	return printResult(streams.Out, f.output, printed, func(w io.Writer) { display.Mirrored(w, b.Lock.Name, b.Lock.Version, result) })
}

func (f *mirrorFlags) openSource(ctx context.Context, from bundle.Location, opts bundle.OpenOptions) (*bundle.Bundle, error) {
	defer steptime.Begin(ctx, "open the source")()
	if len(f.platforms) == 0 {
		ctx = graph.WithWalkAhead(ctx)
	}
	return bundle.Open(ctx, from, opts)
}

func (f *mirrorFlags) check(from, to bundle.Location) error {
	old, noLocation := bundle.ParseLocation(f.since) // --since may be absent, or name a summary file
	switch {
	case f.split > 0 && !to.IsArchive():
		return usagef("--split needs a destination that ends in .tar")
	case f.since != "" && to.IsRegistry():
		return usagef("--since needs a .tar file or a folder as the destination; a registry is sent only what it lacks anyway")
	case noLocation == nil && samePlace(old, to), samePlace(from, to) && (f.since != "" || len(f.platforms) > 0):
		return usagef("%s would be replaced by an incomplete bundle: choose another destination", to.Path)
	}
	return nil
}

// samePlace reports whether two locations are one file or folder.
func samePlace(a, b bundle.Location) bool {
	if a.IsRegistry() || b.IsRegistry() {
		return false
	}
	resolve := func(path string) string {
		path, _ = blobstore.ArchivePath(path)
		// A destination need not exist yet, so the errors only mean that less of the path is resolved.
		path, _ = filepath.Abs(path)
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		return path
	}
	return resolve(a.Path) == resolve(b.Path)
}
