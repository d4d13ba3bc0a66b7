package recipe

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// Longest names. Those of a bundle and a workload are joined in label keys, which have 63 characters.
const (
	maxBundleName = 24
	maxName       = 63
)

// Platforms returns the platforms that a bundle can be built for.
func Platforms() []string { return []string{"linux/amd64", "linux/arm64"} }

// ParsePlatform returns the normal form of a platform: linux/arm64 for linux/arm64/v8, arm64 and aarch64.
func ParsePlatform(text string) (string, error) {
	switch strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "linux/") {
	case "amd64", "amd64/v1", "x86_64":
		return "linux/amd64", nil
	case "arm64", "arm64/v8", "aarch64":
		return "linux/arm64", nil
	}
	return "", fmt.Errorf("unknown platform %q; use one of %s", text, strings.Join(Platforms(), ", "))
}

func normalizePlatforms(platforms []string) error {
	return each("platforms", platforms, func(text *string) (err error) {
		if !strings.Contains(*text, "${") {
			*text, err = ParsePlatform(*text)
		}
		return err
	})
}

func (r *Recipe) validate() error {
	// Parts may share a name if a condition chooses between them; Narrow checks that it does.
	unconditional := func(name string, when Condition) string {
		if len(when) > 0 {
			return ""
		}
		return name
	}
	errs := []error{
		atKey("name", checkName(r.Name, maxBundleName)),
		atKey("version", checkVersion(r.Version)),
		normalizePlatforms(r.Platforms),
		each("probes", r.Probes, func(name *string) error { return oneOf(*name, probes()...) }),
		unique("values", r.Values, func(x Value) string { return x.Name }),
		unique("devices", r.Devices, func(x Device) string { return x.Name }),
		unique("cluster", r.Cluster, func(x ClusterFact) string { return x.Name }),
		unique("images", r.Images, func(x Image) string { return unconditional(x.Name, x.When) }),
		unique("host", r.Host, func(x HostStep) string { return unconditional(x.Name, x.When) }),
		unique("workloads", r.Workloads, func(x Workload) string { return unconditional(x.Name, x.When) }),
		each("checks", r.Checks, r.checkCures),
		each("workloads", r.Workloads, r.checkFlagValues),
		each("workloads", r.Workloads, r.checkAfter),
	}
	if strings.Contains(r.Version, "${") {
		err := errors.New("write the default version here; to make it settable, declare a build value called version")
		errs = append(errs, atKey("version", err))
	}
	if strings.Contains(strings.Join(r.Platforms, ""), "${") {
		errs = append(errs, atKey("platforms", errors.New("the bundle's platforms cannot use variables; limit them with --platform")))
	}
	return errors.Join(errs...)
}

func (r *Recipe) checkFlagValues(w *Workload) error {
	return each("replaces", w.Replaces, func(p *Predecessor) error {
		return each("flags", p.Flags, func(rule *FlagRule) error {
			var errs []error
			if rule.Value != "" {
				errs = append(errs, atKey("value", r.checkSettable(StageInstall, rule.Value)))
			}
			if rule.Needs != "" {
				errs = append(errs, atKey("needs", r.checkSettable(StageInstall, rule.Needs)))
			}
			return errors.Join(errs...)
		})
	})
}

func valueTypes() []ValueType { return []ValueType{TypeString, TypeBool, TypeInt, TypeList, TypeMap} }

func (v *Value) validate() error {
	if err := errors.Join(
		atKey("type", oneOf(v.Type, valueTypes()...)),
		atKey("stage", oneOf(v.Stage, StageBuild, StageInstall)),
	); err != nil {
		return err
	}
	switch _, isVersion := parseVersion(v.AtLeast); {
	case v.AtLeast != "" && !isVersion:
		return atKey("atLeast", fmt.Errorf("%q is not a version, which starts with a number", v.AtLeast))
	case !regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`).MatchString(v.Name):
		return atKey("name", fmt.Errorf("%q must start with a letter, and have only letters, digits, - and _", v.Name))
	case v.Name == "arch" || v.Name == "machine":
		return atKey("name", fmt.Errorf("%s is built in; choose another name", v.Name))
	case v.Name == versionVar && (v.Type != TypeString || v.Stage != StageBuild):
		return errors.New("the value called version must have type: string and stage: build")
	case len(v.Detect) > 0 && (v.Type != TypeString || v.Stage != StageBuild):
		return atKey("detect", errors.New("only a value with type: string and stage: build can be detected"))
	}
	return errors.Join(
		v.checkPart(),
		atKey("default", v.checkDefault(v.Default)),
		each("defaults", v.Defaults, func(d *ConditionalDefault) error { return atKey("value", v.checkDefault(d.Value)) }),
		each("detect", v.Detect, func(pattern *string) error {
			if strings.Count(*pattern, "${"+v.Name+"}") != 1 {
				return fmt.Errorf("the name must have ${%s} once, where the setting is to be read", v.Name)
			}
			return checkInputName(*pattern)
		}),
	)
}

// checkDefault also gives a bool or an int its one spelling, so that the bundle's digest does not depend on it.
func (v *Value) checkDefault(setting Strings) error {
	if len(setting) > 1 && v.Type != TypeList && v.Type != TypeMap {
		return fmt.Errorf("a value of type %s has one default, not a list", v.Type)
	}
	if text := strings.Join(setting, ","); !strings.Contains(text, "${") {
		elements, err := v.parseDefault(text)
		if text != "" && (v.Type == TypeBool || v.Type == TypeInt) {
			copy(setting, elements)
		}
		return err
	}
	return nil
}

func (m *Match) validate() error {
	if len(m.In) == 0 && len(m.NotIn) == 0 && m.Exists == nil && m.AtLeast == "" && m.Below == "" {
		return errors.New("there is no test; give a value, a list, or one of in, notIn, exists, atLeast, below")
	}
	bound := func(text string) error {
		_, ok := parseVersion(sample(text))
		if !ok && text != "" {
			return fmt.Errorf("%q is not a version, which starts with a number", text)
		}
		return nil
	}
	return errors.Join(atKey("atLeast", bound(m.AtLeast)), atKey("below", bound(m.Below)))
}

// each checks every item of the list under key.
func each[T any](key string, items []T, check func(*T) error) error {
	var errs []error
	for i := range items {
		errs = append(errs, atKey(string(strictyaml.Path(key).Index(i)), check(&items[i])))
	}
	return errors.Join(errs...)
}

func unique[T any](key string, items []T, name func(T) string) error {
	names := namesOf(items, name)
	if i := firstRepeat(names); i >= 0 {
		err := fmt.Errorf("%s is also the name of %s[%d]; rename one", names[i], key, slices.Index(names, names[i]))
		return atKey(string(strictyaml.Path(key).Index(i).Key("name")), err)
	}
	return nil
}

func oneOf[T ~string](given T, choices ...T) error {
	if slices.Contains(choices, given) {
		return nil
	}
	return fmt.Errorf("%q is not accepted; %s", given, suggest.Hint(string(given), namesOf(choices, func(c T) string { return string(c) })))
}

// countSet counts the keys that are given, of several that exclude each other.
func countSet(given ...bool) int {
	return len(slices.DeleteFunc(given, func(b bool) bool { return !b }))
}

// sample returns text with a stand-in for each variable, so that the rest of it can be checked.
func sample(text string) string {
	// The checker reports a malformed ${ by itself.
	if expanded, err := substitute(text, func(string) (string, error) { return "0", nil }); err == nil {
		return expanded
	}
	return "0"
}

func checkName(name string, limit int) error {
	if len(name) > limit || len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q must have at most %d lower-case letters, digits and dashes, with no dash at either end", name, limit)
	}
	return nil
}

func checkLabelKey(key string) error {
	if problems := validation.IsQualifiedName(sample(key)); len(problems) > 0 {
		return fmt.Errorf("%q is not a label key, which is an optional DNS name and /, then at most 63 letters, digits, '-', '_' and '.'", key)
	}
	return nil
}

func checkLabels(key string, labels map[string]string) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		err := checkLabelKey(name)
		if err == nil && len(validation.IsValidLabelValue(sample(labels[name]))) > 0 {
			err = fmt.Errorf("%q is not a label value, which has at most 63 letters, digits, '-', '_' and '.', and a letter or digit at each end",
				labels[name])
		}
		errs = append(errs, atKey(key, atKey(name, err)))
	}
	return errors.Join(errs...)
}
