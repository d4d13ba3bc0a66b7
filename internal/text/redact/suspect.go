package redact

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Shapes returns the patterns of what looks like a credential. The text between a pattern's two groups, or after its one, is the secret.
// None takes in a quote or a backslash, so JSON stays JSON when that is replaced.
func Shapes() []*regexp.Regexp {
	const word = `[^\s"\\]+`
	var shapes []*regexp.Regexp
	for _, shape := range []string{
		`(://)[^\s"\\/]+(@)`,
		`(https?://[^\s"\\?]+\?)` + word,
		`(?i)(\b(?:bearer|basic) )[\w+/=.~-]{16,}`,
		`(?i)((?:passw(?:or)?d|_pass|token|secret|credentials?|(?:api|access)[_-]?key)(?:\\?")?[=:] ?(?:\\?")?)` + word,
		`()eyJ[\w-]+\.[\w-]+\.[\w-]+`,
		`(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^"-]*`,
	} {
		shapes = append(shapes, regexp.MustCompile(shape))
	}
	return shapes
}

// Suspicion tells settings that may be credentials.
type Suspicion struct {
	shapes []*regexp.Regexp
	name   *regexp.Regexp
}

// NewSuspicion returns a Suspicion.
func NewSuspicion() *Suspicion {
	name := `(?i)(passw(or)?d|passphrase|[_.-]pass|pwd|token|secret|credentials?|authorization|(api|access|secret|private|license)[_.-]?key)$`
	return &Suspicion{Shapes(), regexp.MustCompile(name)}
}

// Holds reports whether a setting has a credential's shape, or a credential's name and is neither a switch nor a path.
func (s *Suspicion) Holds(name, setting string) bool {
	_, notSwitch := strconv.ParseBool(setting)
	plain := setting == "" || notSwitch == nil || strings.HasPrefix(setting, "/")
	return !plain && s.name.MatchString(name) || URL(setting) != setting ||
		slices.ContainsFunc(s.shapes, func(shape *regexp.Regexp) bool { return shape.MatchString(setting) })
}
