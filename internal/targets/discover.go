package targets

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Discover surveys the nodes for the cards of a recipe. It builds a bundle with only
// what a survey takes, which needs none of the vendor's files and no network.
func (in *Installer) Discover(ctx context.Context, source *build.Source) (*install.Result, error) {
	t := &Target{builtin: source, recipe: source.Recipe}
	opts, name := in.Options, t.recipe.Name
	if len(opts.PublicKey) > 0 || opts.Repository != "" {
		return nil, argumentErrorf("--key and --registry need a bundle: build %s first, or leave them out", name)
	}
	if _, err := shareValues([]*Target{t}, opts.Values); err != nil {
		return nil, err
	}
	installed, err := in.Client.Installed(ctx)
	if err != nil {
		return nil, err
	}
	if slices.Contains(installed, name) {
		return nil, fmt.Errorf("%s is installed: 'kubectl accel status %[1]s --refresh' surveys the nodes with the bundle that they run", name)
	}

	reduced, bare := *source, *t.recipe
	bare.Images, bare.Workloads = nil, nil
	bare.Host = slices.DeleteFunc(slices.Clone(bare.Host), func(step recipe.HostStep) bool { return step.Packages != nil })
	reduced.Recipe = &bare
	buildOpts := in.buildOptions()
	buildOpts.Values = t.buildValues
	built, err := build.Bundle(ctx, &reduced, buildOpts)
	if err != nil {
		return nil, err
	}
	defer built.Close()
	dir, err := scratchDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	written, err := mirror.Copy(ctx, built, bundle.Location{Path: dir}, mirror.Options{})
	if err != nil {
		return nil, err
	}

	opts.Values = t.installValues
	result, err := in.Client.Discover(ctx, written.Location, opts)
	if result != nil {
		result.Digest = "" // the temporary bundle is gone, so its digest would only mislead
	}
	return result, err
}
