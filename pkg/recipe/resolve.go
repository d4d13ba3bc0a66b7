package recipe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// versionVar is the built-in variable that a value of the same name replaces.
const versionVar = "version"

// Resolve returns facts, version, and every value of the stage and of the
// stage before it. The settings in set must be of that stage. Values resolve
// in the recipe's order, so a default may depend on an earlier value.
// At build, the switch of a [Part] is among them only if it is set to false.
func (r *Recipe) Resolve(stage Stage, set map[string]string, facts Vars) (Vars, error) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if err := r.checkSettable(stage, name); err != nil {
			return nil, err
		}
	}
	vars := Vars{}
	maps.Copy(vars, facts)
	vars[versionVar] = []string{r.Version}
	if text, ok := set[versionVar]; ok {
		vars[versionVar] = []string{text}
	}
	expanded, err := newExpansion(r)
	if err != nil {
		return nil, err
	}
	for _, value := range r.Values {
		_, given := set[value.Name]
		early := stage == StageBuild && value.Stage != StageBuild
		if early && !given {
			continue
		}
		elements, err := value.resolve(set, vars)
		if err == nil {
			err = expanded.add(value.Name, elements)
		}
		if err != nil {
			return nil, fmt.Errorf("value %s: %w", value.Name, err)
		}
		if !early || value.Part != nil && slices.Equal(elements, []string{off}) {
			vars[value.Name] = elements
		}
	}
	if stage == StageBuild {
		return vars, nil
	}
	return vars, r.checkHeld(vars)
}

// Normalize returns the settings in one spelling, so that yes and true, or 08 and 8, compare equal.
// A setting that [Recipe.Resolve] would refuse stays as it is.
func (r *Recipe) Normalize(set map[string]string) map[string]string {
	set = maps.Clone(set)
	for _, value := range r.Values {
		if text, given := set[value.Name]; given {
			if elements, err := value.parse(text); err == nil {
				set[value.Name] = strings.Join(elements, ",")
			}
		}
	}
	return set
}

func (r *Recipe) value(name string) (Value, bool) {
	i := slices.IndexFunc(r.Values, func(v Value) bool { return v.Name == name })
	if i < 0 {
		return Value{}, false
	}
	return r.Values[i], true
}

func (r *Recipe) checkSettable(stage Stage, name string) error {
	value, ok := r.value(name)
	switch {
	case ok && (value.Stage == stage || value.Part != nil),
		stage == StageBuild && ok && slices.ContainsFunc(r.Values, func(v Value) bool { return v.follows(name) }):
		return nil
	case ok && value.Stage == StageBuild:
		return fmt.Errorf("value %s was fixed when the bundle was built; give --set %s=... to 'kubectl accel build'", name, name)
	case ok:
		return fmt.Errorf("value %s is chosen at install; give --set %s=... to 'kubectl accel install'", name, name)
	}
	var all, settable []string
	for _, v := range r.Values {
		all = append(all, v.Name)
		if v.Stage == stage {
			settable = append(settable, v.Name)
		}
	}
	if nearest, ok := suggest.Nearest(name, all); ok {
		return fmt.Errorf("%s has no value %q; did you mean %q?", r.Name, name, nearest)
	}
	return fmt.Errorf("%s has no %s value %q; %s", r.Name, stage, name, suggest.Hint(name, settable))
}

func (v Value) resolve(set map[string]string, vars Vars) ([]string, error) {
	if text, ok := set[v.Name]; ok {
		return v.parse(text)
	}
	setting := v.Default
	if i := slices.IndexFunc(v.Defaults, func(d ConditionalDefault) bool { return d.When.Holds(vars) }); i >= 0 {
		setting = v.Defaults[i].Value
	}
	if v.Name == versionVar && len(setting) == 0 {
		return vars[versionVar], nil
	}
	text, err := vars.Expand(strings.Join(setting, ","))
	if err != nil {
		return nil, err
	}
	return v.parseDefault(text)
}

// parseDefault is parse, except that a value of any type may have no default.
func (v Value) parseDefault(text string) ([]string, error) {
	switch {
	case text != "" || v.Type == TypeList || v.Type == TypeMap:
		return v.parse(text)
	case v.Type == TypeBool:
		return []string{"false"}, nil
	}
	return []string{""}, nil
}

// parse checks a setting, and returns its elements in normal form.
func (v Value) parse(text string) ([]string, error) {
	elements := []string{text}
	if v.Type == TypeList || v.Type == TypeMap {
		elements = []string{}
		for element := range strings.SplitSeq(text, ",") {
			element = strings.TrimSpace(element)
			if element != "" {
				elements = append(elements, element)
			}
		}
	}
	for i, element := range elements {
		element, err := v.Type.normalize(element)
		if err != nil {
			return nil, err
		}
		if len(v.Choices) > 0 && !v.Lacking() && !slices.Contains(v.Choices, element) {
			return nil, fmt.Errorf("%q is not accepted; use one of %s", element, strings.Join(v.Choices, ", "))
		}
		if element != "" && !(Match{AtLeast: v.AtLeast}).passes([]string{element}, nil) {
			return nil, fmt.Errorf("%q is not accepted; use version %s or a later one", element, v.AtLeast)
		}
		elements[i] = element
	}
	if v.Name == versionVar {
		return elements, checkVersion(text)
	}
	return elements, nil
}

func (t ValueType) normalize(element string) (string, error) {
	switch t {
	case TypeBool:
		b, err := strictyaml.ParseBool(element)
		return strconv.FormatBool(b), err
	case TypeInt:
		i, err := strconv.ParseInt(strings.TrimSpace(element), 10, 64)
		if err != nil {
			return "", fmt.Errorf("%q is not a whole number", element)
		}
		return strconv.FormatInt(i, 10), nil
	case TypeMap:
		key, value, ok := strings.Cut(element, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return "", fmt.Errorf("%q is not key=value; write a map as k=v,k=v", element)
		}
		return key + "=" + strings.TrimSpace(value), nil
	default:
		return element, nil
	}
}

func checkVersion(text string) error {
	if text == "" || len(text) > 64 || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("a version must have 1 to 64 printable characters")
	}
	return nil
}
