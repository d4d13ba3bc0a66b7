package cli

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

// discoverBuiltin surveys for a built-in recipe, with a bundle that has only what
// a survey takes. That needs none of the vendor's files, and no network.
func discoverBuiltin(ctx context.Context, client *install.Client, t *target, builder builtinBuilder) (*install.Result, error) {
	opts, name := builder.opts, t.recipe.Name
	if len(opts.PublicKey) > 0 || opts.Repository != "" {
		return nil, usagef("--key and --registry take a bundle: build %s first, or leave them out", name)
	}
	if _, err := shareValues([]*target{t}, opts.Values); err != nil {
		return nil, err
	}
	installed, err := client.Installed(ctx)
	if err != nil {
		return nil, err
	}
	if slices.Contains(installed, name) {
		return nil, fmt.Errorf("%s is installed: 'kubectl accel status %[1]s --refresh' surveys the nodes with the bundle that they run", name)
	}

	source, bare := *t.source, *t.recipe
	bare.Images, bare.Workloads = nil, nil
	bare.Host = slices.DeleteFunc(slices.Clone(bare.Host), func(step recipe.HostStep) bool { return step.Packages != nil })
	source.Recipe = &bare
	buildOpts := builder.options()
	buildOpts.Values = t.buildValues
	built, err := build.Bundle(ctx, &source, buildOpts)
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
	result, err := client.Discover(ctx, written.Location, opts)
	if result != nil {
		result.Digest = "" // that of no bundle that the user could have
	}
	return result, err
}
