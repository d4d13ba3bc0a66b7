package build

import (
	"slices"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// insecureHost returns the registry that plain HTTP or an unchecked certificate is meant for: the one that the recipe's
// images come from. Docker Hub needs neither, so it counts only if there is no other.
func (b *builder) insecureHost() string {
	var hosts []string
	for _, image := range b.recipe.Images {
		for _, platform := range b.recipe.Platforms {
			for _, sources := range []recipe.Sources{image.From, image.Base} {
				// A source that cannot be expanded or parsed is reported when its image is made.
				source := (&expander{vars: withPlatform(b.vars, platform)}).source("", sources)
				ref, err := origin.ParseReference(source.Image)
				if err == nil && !origin.IsInput(source.Image) {
					hosts = append(hosts, ref.Context().RegistryStr())
				}
			}
		}
	}
	isHub := func(host string) bool { return host == name.DefaultRegistry }
	return registry.InsecureHost(slices.DeleteFunc(slices.Clone(hosts), isHub), hosts)
}
