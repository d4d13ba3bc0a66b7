package build

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// narrow makes the recipe that the bundle stores, which names the files of each part that it lacks.
func (b *builder) narrow(ctx context.Context, r *recipe.Recipe, opts Options, platforms []string) error {
	lacking, err := b.chooseParts(ctx, r, opts, platforms)
	if err != nil {
		return err
	}
	if b.recipe, err = r.Narrow(b.vars); err != nil {
		return err
	}
	b.recipe.Platforms = platforms
	for _, value := range b.recipe.Values {
		if value.Lacking() {
			value.Part.Files = lacking[value.Name]
		}
	}
	return nil
}

// chooseParts turns off the optional parts that the bundle will not hold, and returns their files by the name of their switch.
// A part is held if all that it needs is at hand, or if the user asked for it: only then is anything downloaded for it.
func (b *builder) chooseParts(ctx context.Context, r *recipe.Recipe, opts Options, platforms []string) (map[string][]string, error) {
	lacking := map[string][]string{}
	askedFor := r.PartsOn(opts.Values)
	var held []string
	for _, value := range r.Values {
		if value.Part == nil {
			continue
		}
		found, missing, err := b.searchPart(value.Part, platforms)
		if err != nil {
			return nil, fmt.Errorf("value %s: %w", value.Name, err)
		}
		asked := slices.Contains(askedFor, value.Name)
		_, refused := b.vars[value.Name]
		switch possible := value.Part.When.Holds(b.vars); {
		case !possible && asked:
			return nil, fmt.Errorf("with these build values, %s cannot hold the part %s; 'kubectl accel inspect' says what it needs",
				r.Name, value.Name)
		case !possible:
			lacking[value.Name] = nil
		case refused:
			lacking[value.Name] = append(found, missing...)
		case asked:
			held = append(held, value.Name)
		case slices.Contains(opts.Parts, value.Name):
			held, b.settings[value.Name] = append(held, value.Name), "true"
		case len(missing) == 0:
			b.unasked = append(b.unasked, value.Name)
		default:
			lacking[value.Name] = missing
			if len(found) > 0 {
				b.warn(fmt.Sprintf("the optional part %s is left out, since the inputs have %s but not %s; add that, or narrow --platform",
					value.Name, found[0], strings.Join(missing, " and ")))
			}
		}
	}
	for name := range lacking {
		b.vars[name] = []string{"false"}
	}
	if err := b.dropPulling(ctx, r, opts.Values, platforms, lacking); err != nil {
		return nil, err
	}
	held = append(held, b.unasked...)
	if len(held) > 0 {
		b.progress("the bundle holds optional parts, which 'install --set NAME=true' turns on: " + strings.Join(held, ", "))
	}
	return lacking, nil
}

// searchPart sorts the names of a part's files by whether they are at hand.
func (b *builder) searchPart(part *recipe.Part, platforms []string) (found, missing []string, err error) {
	seen := map[string]bool{}
	for _, platform := range platforms {
		names, err := withPlatform(b.vars, platform).ExpandList(part.Files)
		if err != nil {
			return nil, nil, err
		}
		for _, name := range names {
			matches, err := b.inputs.Search(name)
			switch {
			case err != nil:
				return nil, nil, err
			case seen[name]:
			case len(matches) > 0:
				found = append(found, name)
			default:
				missing = append(missing, name)
			}
			seen[name] = true
		}
	}
	return found, missing, nil
}
