package build

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestInsecureSettingsAreForTheOneHostOfTheImages(t *testing.T) {
	for base, want := range map[string]string{
		"ubuntu:22.04": "lab.invalid", "./layout": "lab.invalid", "base.tar": "lab.invalid", "other.invalid/os:1": registry.OnlyLoopback,
		"v1.2/base.tar": "lab.invalid",
	} {
		b := builder{vars: recipe.Vars{}, recipe: &recipe.Recipe{Platforms: []string{"linux/amd64"}, Images: []recipe.Image{
			{From: recipe.Sources{{Image: "lab.invalid:5000/plugin:1"}}}, {Base: recipe.Sources{{Image: base}}},
		}}}
		if got := b.insecureHost(); got != want {
			t.Errorf("beside %s: got %q, want %q", base, got, want)
		}
	}
}
