package recipe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// Part makes a bool install value the switch of an optional part. A bundle holds the part only if the build finds its files.
// Otherwise the value counts as false at build, so that all which needs it is left out, and install refuses to turn it on.
type Part struct {
	// When says which builds can hold the part.
	When Condition `json:"when,omitempty" scope:"build" since:"1"`
	// Files names the inputs that the part needs on each platform. In a built bundle, they are those that were not found.
	Files Strings `json:"files,omitempty" scope:"platform" since:"1"`
}

// off is the setting of a part that is turned off.
const off = "false"

// Lacking reports whether v is the switch of a part that a built bundle does not hold.
func (v *Value) Lacking() bool { return v.Part != nil && len(v.Choices) > 0 }

// follows reports whether v is the switch of a part whose default is the named value, which so stands for several parts.
func (v *Value) follows(name string) bool {
	return v.Part != nil && slices.Equal(v.Default, Strings{"${" + name + "}"})
}

// PartsOn names the optional parts that the settings turn on: by their own switch, or by the value that is its default.
func (r *Recipe) PartsOn(set map[string]string) []string {
	var names []string
	for _, v := range r.Values {
		setting, given := set[v.Name]
		for name, shared := range set {
			if !given && v.follows(name) {
				setting = shared
			}
		}
		if on, _ := strictyaml.ParseBool(setting); on && v.Part != nil {
			names = append(names, v.Name)
		}
	}
	return names
}

func (p *Part) validate() error {
	if len(p.Files) == 0 {
		return errors.New("name the inputs that the part needs, under files")
	}
	return each("files", p.Files, func(name *string) error { return checkInputName(*name) })
}

func (v *Value) checkPart() error {
	if v.Part != nil && (v.Type != TypeBool || v.Stage != StageInstall || len(v.Choices) > 0) {
		return atKey("part", errors.New("the switch of a part must have type: bool, stage: install and no choices"))
	}
	return nil
}

// limit lets an image's condition test the switch of a part, which is otherwise not known at build.
func (*Image) limit(s scope, f field) scope {
	for _, v := range s.values {
		if v.Part != nil && f.key == "when" {
			s.extra = append(s.extra, v.Name)
		}
	}
	return s
}

// narrowPart leaves a switch as a bundle stores it. Its one choice makes a release that knows no parts refuse it too.
func (v *Value) narrowPart(vars Vars) {
	if v.Part == nil {
		return
	}
	v.Part = &Part{}
	if _, settled := vars[v.Name]; settled {
		v.Choices = Strings{off}
	}
}

// NeedsPart reports whether a condition can hold only while some optional part is on.
func (r *Recipe) NeedsPart(c Condition) bool {
	none := Vars{}
	for _, v := range r.Values {
		if v.Part != nil {
			none[v.Name] = []string{off}
		}
	}
	return !c.mayHold(none)
}

// checkHeld refuses values that turn on parts which the bundle lacks. It names all their files at once.
func (r *Recipe) checkHeld(vars Vars) error {
	var errs []error
	for _, v := range r.Values {
		switch {
		case !v.Lacking() || slices.Equal(vars[v.Name], []string{off}):
		case len(v.Part.Files) == 0:
			errs = append(errs, fmt.Errorf("%s is on, but a bundle of %s %s cannot hold that part; build another version, or pass --set %[1]s=false",
				v.Name, r.Name, r.Version))
		default:
			errs = append(errs, fmt.Errorf("%s is on, but the bundle was built without that part; "+
				"put %s under --inputs and build again, or pass --set %[1]s=false", v.Name, strings.Join(v.Part.Files, " and ")))
		}
	}
	return errors.Join(errs...)
}
