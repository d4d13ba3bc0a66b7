// Package hoststep turns a recipe's host steps into the agent's, with values and defaults filled in.
package hoststep

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Resolve returns the step as the agent takes it. The result is the same for
// every node: When and Skip are the caller's to judge.
func Resolve(step recipe.HostStep, values recipe.Vars, lock *bundle.Lock) (protocol.HostStep, error) {
	r := &resolver{values: values}
	resolved := protocol.HostStep{Name: step.Name}
	switch {
	case step.Directory != nil:
		d := step.Directory
		resolved.Directory = &protocol.Directory{Path: r.path("path", d.Path), Mode: uint32(cmp.Or(d.Mode, 0o755)), UID: d.UID, GID: d.GID}
	case step.File != nil:
		f := step.File
		resolved.File = &protocol.File{
			Path: r.path("path", f.Path), Content: r.text("content", f.Content), Mode: uint32(cmp.Or(f.Mode, 0o644)), UID: f.UID, GID: f.GID,
		}
	case step.Account != nil:
		resolved.Account = r.account(step.Account)
	case step.Packages != nil:
		resolved.Packages = r.packages(step.Name, step.Packages, lock)
	case step.CDI != nil:
		resolved.CDI = r.cdi(step.CDI)
	case step.Runtime != nil:
		resolved.Runtime = r.runtime(step.Name, step.Runtime, lock)
	default:
		r.errs = append(r.errs, errors.New("this version of kubectl accel does not know its kind: upgrade kubectl accel"))
	}
	if err := errors.Join(r.errs...); err != nil {
		return protocol.HostStep{}, fmt.Errorf("host step %s: %w", step.Name, err)
	}
	return resolved, nil
}

// resolver expands a step's fields and checks what they become. It collects the mistakes.
type resolver struct {
	values recipe.Vars
	errs   []error
}

func (r *resolver) failf(key, format string, args ...any) {
	r.errs = append(r.errs, fmt.Errorf(key+": "+format, args...))
}

func (r *resolver) text(key, text string) string {
	expanded, err := r.values.Expand(text)
	if err != nil {
		r.failf(key, "%w", err)
	}
	return expanded
}

func (r *resolver) list(key string, texts []string) []string {
	expanded, err := r.values.ExpandList(texts)
	if err != nil {
		r.failf(key, "%w", err)
	}
	return expanded
}

func (r *resolver) path(key, text string) string { return r.checkPath(key, r.text(key, text)) }

func (r *resolver) checkPath(key, p string) string {
	if !path.IsAbs(p) || path.Clean(p) == "/" || slices.Contains(strings.Split(p, "/"), "..") || strings.ContainsFunc(p, unicode.IsControl) {
		r.failf(key, "%q must be an absolute path below /, without .. or control characters", p)
	}
	return path.Clean(p)
}

// checkForm keeps a word from being read as an option or a second line by the node's tools.
func (r *resolver) checkForm(key, word, pattern, what string) string {
	if !regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(word) {
		r.failf(key, "%q is not %s", word, what)
	}
	return word
}

func (r *resolver) account(a *recipe.HostAccount) *protocol.Account {
	account := &protocol.Account{
		Name: r.checkForm("name", r.text("name", a.Name), `[A-Za-z_][A-Za-z0-9_.-]{0,31}`,
			"a user name: at most 32 letters, digits, _, . and -, starting with a letter or _"),
		UID: a.UID, GID: a.GID,
	}
	if home := r.text("home", a.Home); home != "" {
		account.Home = r.checkPath("home", home)
	}
	return account
}
