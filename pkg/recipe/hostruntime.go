package recipe

import (
	"errors"
	"slices"
	"strings"
)

// HostRuntime changes the node's container runtime: it adds a handler, or turns CDI on. Since that restarts
// the runtime, it is done only in a run that allows it, and to one node at a time.
type HostRuntime struct {
	// Handler is the name of a handler to add: a copy of the default one that runs Program.
	Handler string `json:"handler,omitempty" scope:"fixed" since:"2"`
	// Program is the absolute path of a program that takes runc's arguments.
	Program string `json:"program,omitempty" scope:"install" since:"2"`
	// Default makes Handler start every container on the node.
	Default bool `json:"default,omitempty" scope:"literal" since:"2"`
	// Env is a NAME=value that Program gives to every container. The test container that checks the change looks for it.
	Env string `json:"env,omitempty" scope:"fixed" since:"2"`
	// CDI turns the Container Device Interface on. If Handler is also given, one of the two is enough, and CDI is preferred.
	CDI bool `json:"cdi,omitempty" scope:"literal" since:"2"`
	// Files are stored in the bundle, and are put on the node before the runtime is changed. They are written like an image's.
	Files []File `json:"files,omitempty" scope:"platform" since:"2"`
	// Keep lists the paths of those files that the administrator may edit. One that the node has already is left as it is.
	Keep Strings `json:"keep,omitempty" scope:"fixed" since:"2"`
	// Follow lists the paths of those files that only describe the others. One that the node has is replaced only along with another.
	Follow Strings `json:"follow,omitempty" scope:"fixed" since:"2"`
}

func (r *HostRuntime) validate() error {
	errs := []error{
		atKey("program", checkAbsolute(r.Program)),
		each("keep", r.Keep, func(name *string) error { return checkAbsolute(*name) }),
		each("follow", r.Follow, func(name *string) error { return checkAbsolute(*name) }),
		each("files", r.Files, func(f *File) error {
			if f.Link != "" || f.UID != 0 || f.GID != 0 {
				return errors.New("a runtime's files are plain files that belong to root; leave out link, uid and gid")
			}
			return nil
		}),
	}
	if r.Env != "" && strings.Index(r.Env, "=") < 1 {
		errs = append(errs, atKey("env", errors.New("write it as NAME=value")))
	}
	switch {
	case r.Handler == "" && (!r.CDI || r.Default || r.Program+r.Env != "" || len(r.Files) > 0):
		errs = append(errs, errors.New("give handler and program, or only cdi: true"))
	case r.Handler == "runc":
		errs = append(errs, atKey("handler", errors.New("runc is the runtime's own handler; choose another name")))
	case r.Handler != "" && r.Program == "":
		errs = append(errs, atKey("handler", errors.New("add program, the path of what the handler runs")))
	case r.Handler != "":
		errs = append(errs, atKey("handler", checkName(r.Handler, maxName)))
	}
	return errors.Join(errs...)
}

// RuntimeSteps returns the names of the host steps that change the container runtime.
func (r *Recipe) RuntimeSteps() []string {
	steps := slices.DeleteFunc(slices.Clone(r.Host), func(step HostStep) bool { return step.Runtime == nil })
	return namesOf(steps, func(step HostStep) string { return step.Name })
}

func (r *Recipe) checkCures(c *Check) error {
	return each("curedBy", c.CuredBy, func(name *string) error {
		if steps := r.RuntimeSteps(); len(steps) > 0 {
			return oneOf(*name, steps...)
		}
		return errors.New("only a host step with the key runtime can cure a check, and the recipe has none")
	})
}
