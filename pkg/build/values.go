package build

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// choosePlatforms returns the recipe's platforms that are wanted, in order.
func choosePlatforms(r *recipe.Recipe, wanted []string) ([]string, error) {
	offered := r.Platforms
	if len(offered) == 0 {
		offered = recipe.Platforms()
	}
	if len(wanted) == 0 {
		wanted = offered
	}
	platforms, err := parsePlatforms(wanted)
	for _, platform := range platforms {
		if !slices.Contains(offered, platform) {
			return nil, fmt.Errorf("%s is not for %s, only for %s", r.Name, platform, strings.Join(offered, ", "))
		}
	}
	return platforms, err
}

func parsePlatforms(texts []string) ([]string, error) {
	platforms := make([]string, len(texts))
	for i, text := range texts {
		var err error
		if platforms[i], err = recipe.ParsePlatform(text); err != nil {
			return nil, err
		}
	}
	slices.Sort(platforms)
	return slices.Compact(platforms), nil
}

// platformsOf returns those of the platforms being built that the image is for.
func (b *builder) platformsOf(spec recipe.Image) ([]string, error) {
	if len(spec.Platforms) == 0 {
		return b.recipe.Platforms, nil
	}
	own, err := b.vars.ExpandList(spec.Platforms)
	if err == nil {
		own, err = parsePlatforms(own)
	}
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", spec.Name, err)
	}
	return slices.DeleteFunc(own, func(platform string) bool { return !slices.Contains(b.recipe.Platforms, platform) }), nil
}

// withPlatform returns vars with arch and machine.
func withPlatform(vars recipe.Vars, platform string) recipe.Vars {
	arch := path.Base(platform)
	vars = maps.Clone(vars)
	vars["arch"], vars["machine"] = []string{arch}, []string{protocol.Machine(arch)}
	return vars
}

// resolveValues settles the build values. A value that has detect and is not set is read from the names of inputs.
func (b *builder) resolveValues(r *recipe.Recipe, platforms []string) (recipe.Vars, error) {
	set := b.settings
	vars, err := r.Resolve(recipe.StageBuild, set, nil)
	if err != nil {
		return nil, err
	}
	for _, value := range r.Values {
		if _, ok := set[value.Name]; ok {
			continue
		}
		candidates, err := b.detect(value, vars, platforms)
		if err != nil {
			return nil, fmt.Errorf("value %s: %w", value.Name, err)
		}
		settings := slices.Sorted(maps.Keys(candidates))
		if len(settings) == 0 {
			continue
		}
		if len(settings) > 1 {
			for i, setting := range settings {
				settings[i] = fmt.Sprintf("%s (%s)", setting, candidates[setting])
			}
			return nil, fmt.Errorf("the inputs have more than one %s: %s; choose with --set %[1]s=VALUE",
				value.Name, strings.Join(settings, " and "))
		}
		set[value.Name] = settings[0]
		b.progress(fmt.Sprintf("%s is %s, according to %s", value.Name, settings[0], candidates[settings[0]]))
		if vars, err = r.Resolve(recipe.StageBuild, set, nil); err != nil {
			return nil, fmt.Errorf("according to %s: %w", candidates[settings[0]], err)
		}
	}
	return vars, nil
}

// detect returns the settings of value that the inputs suggest, each with the file that suggests it.
func (b *builder) detect(value recipe.Value, vars recipe.Vars, platforms []string) (map[string]inputs.Match, error) {
	const marker = "\x00"
	candidates := map[string]inputs.Match{}
	var misnamed error
	for _, written := range slices.Backward(value.Detect) { // so that messages name a file of the first pattern
		for _, platform := range slices.Backward(platforms) {
			vars := withPlatform(vars, platform)
			vars[value.Name] = []string{marker}
			pattern, err := vars.Expand(written)
			if err != nil {
				return nil, err
			}
			before, after, _ := strings.Cut(pattern, marker)
			found, err := b.inputs.Detect(before, after)
			if err != nil {
				return nil, err
			}
			maps.Copy(candidates, found)
			if len(candidates) == 0 && misnamed == nil {
				misnamed = b.inputs.Misnamed(before, after)
			}
		}
	}
	// A misnamed file is an error, because the build would otherwise use the default and not what the user fetched.
	if len(candidates) == 0 && misnamed != nil {
		return nil, fmt.Errorf("%w, or choose with --set %s=VALUE", misnamed, value.Name)
	}
	return candidates, nil
}

// expander expands many strings, and keeps the first error for the end.
type expander struct {
	vars recipe.Vars
	err  error
}

func (e *expander) text(texts ...*string) {
	for _, text := range texts {
		if e.err == nil {
			*text, e.err = e.vars.Expand(*text)
		}
	}
}

func (e *expander) list(texts []string) (list []string) {
	if e.err == nil {
		list, e.err = e.vars.ExpandList(texts)
	}
	return list
}

func (e *expander) table(table map[string]string) map[string]string {
	expanded := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		value := table[key]
		e.text(&value)
		expanded[key] = value
	}
	return expanded
}

// source returns the first of sources whose condition holds.
func (e *expander) source(key string, sources recipe.Sources) recipe.Source {
	i := slices.IndexFunc(sources, func(s recipe.Source) bool { return s.When.Holds(e.vars) })
	if i < 0 {
		e.err = fmt.Errorf("no entry of %s has a condition that holds; end the list with one that has none", key)
		return recipe.Source{}
	}
	source := recipe.Source{Image: sources[i].Image, Archives: e.list(sources[i].Archives)}
	e.text(&source.Image)
	return source
}

// expandImage applies vars to an image that is to be assembled. The result has one base, and only the entries whose conditions hold.
func expandImage(spec recipe.Image, vars recipe.Vars) (recipe.Image, error) {
	e := &expander{vars: vars}
	image := recipe.Image{
		Name: spec.Name, Base: recipe.Sources{e.source("base", spec.Base)},
		Env: e.table(spec.Env), Labels: e.table(spec.Labels), Entrypoint: e.list(spec.Entrypoint), Cmd: e.list(spec.Cmd),
		User: spec.User, WorkingDir: spec.WorkingDir,
	}
	e.text(&image.User, &image.WorkingDir)
	for _, u := range spec.Users {
		if u.When.Holds(vars) {
			e.text(&u.Name, &u.Home, &u.Shell)
			image.Users = append(image.Users, u)
		}
	}
	for _, d := range spec.Directories {
		if d.When.Holds(vars) {
			e.text(&d.Path)
			image.Directories = append(image.Directories, d)
		}
	}
	for _, f := range spec.Files {
		if !f.When.Holds(vars) {
			continue
		}
		written := f
		e.text(&f.Archive, &f.Path, &f.Content, &f.Link, &f.To)
		for _, text := range [][2]string{{written.Archive, f.Archive}, {written.Path, f.Path}, {written.Link, f.Link}, {written.To, f.To}} {
			if e.err == nil && text[0] != "" && text[1] == "" {
				e.err = fmt.Errorf("%s comes out empty; give it a setting with --set", text[0])
			}
		}
		image.Files = append(image.Files, f)
	}
	return image, e.err
}
