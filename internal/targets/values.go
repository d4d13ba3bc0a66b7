package targets

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// shareValues gives each target the values that it declares, and checks them.
// It reports whether a build value came too late, for a bundle that is installed already.
func shareValues(targets []*Target, values map[string]string) (late bool, err error) {
	unclaimed := maps.Clone(values)
	for _, t := range targets {
		if t.recipe == nil {
			t.installValues = values
			return false, nil
		}
		t.buildValues, t.installValues = map[string]string{}, map[string]string{}
		for _, value := range t.recipe.Values {
			setting, given := values[value.Name]
			switch {
			case !given || value.Stage == recipe.StageBuild && t.from != nil:
				continue
			case value.Stage == recipe.StageInstall:
				t.installValues[value.Name] = setting
			case t.builtin != nil:
				t.buildValues[value.Name] = setting
			default:
				late = true
			}
			delete(unclaimed, value.Name)
		}
		if len(targets) == 1 {
			// Let the recipe refuse the unknown names, since its error suggests the nearest known one.
			maps.Copy(t.installValues, unclaimed)
		}
		_, buildErr := t.recipe.Resolve(recipe.StageBuild, t.buildValues, nil)
		_, installErr := t.recipe.Resolve(recipe.StageInstall, t.installValues, nil)
		if err := cmp.Or(buildErr, installErr); err != nil {
			return false, argumentErrorf("--set: %w", err)
		}
	}
	if len(unclaimed) > 0 {
		return false, argumentErrorf("none of the bundles has an install value %q; 'kubectl accel inspect' lists a bundle's values",
			slices.Min(slices.Collect(maps.Keys(unclaimed))))
	}
	return late, nil
}

// recallBuildValues gives each recipe the build values that its last install set, and this one does not.
func recallBuildValues(ctx context.Context, client *install.Client, builtins []*Target) error {
	for _, t := range builtins {
		earlier, err := client.BuildValues(ctx, t.recipe.Name)
		if err != nil {
			return err
		}
		t.recall(earlier)
		if err := recallParts(ctx, client, t); err != nil {
			return err
		}
	}
	return nil
}

// recall fills in the build values that the user did not give from those of an earlier build.
func (t *Target) recall(earlier map[string]string) {
	for _, value := range t.recipe.Values {
		setting, had := earlier[value.Name]
		if _, given := t.buildValues[value.Name]; had && !given && value.Stage == recipe.StageBuild {
			t.buildValues[value.Name] = setting
		}
	}
}

// checkBuiltWith refuses a build value that an installed bundle was not built with, since the run cannot honour it.
func checkBuiltWith(targets []*Target, values map[string]string) error {
	for _, t := range targets {
		for _, value := range t.recipe.Values {
			setting, given := values[value.Name]
			if !given || value.Stage != recipe.StageBuild {
				continue
			}
			built, same, err := builtWith(t.recipe, value.Name, setting)
			if err != nil {
				return argumentErrorf("--set: %w", err)
			}
			if !same {
				return argumentErrorf("%s was built with %s=%s, and install with no argument keeps it as it was built: "+
					"name the recipe or a new bundle, as in 'kubectl accel install %[1]s'", t.recipe.Name, value.Name, built)
			}
		}
	}
	return nil
}

// builtWith returns a build value of a bundle's recipe, and reports whether the setting says the same.
func builtWith(r *recipe.Recipe, name, setting string) (built string, same bool, err error) {
	was, err := r.Resolve(recipe.StageBuild, nil, nil)
	if err != nil {
		return "", false, err
	}
	asked, err := r.Resolve(recipe.StageBuild, map[string]string{name: redact.URL(setting)}, nil)
	return strings.Join(was[name], ","), slices.Equal(asked[name], was[name]), err
}
