package step

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/pkgmgr"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

// use is a file that a container runtime's settings name. It must stay for as long as they do:
// without it the runtime may start no container.
type use struct {
	in survey.Settings
	// name is the file as the settings have it: a path, or a program's bare name.
	name string
	// places holds the file, and what it leads to if it is a link.
	places []string
}

func (u use) String() string { return fmt.Sprintf("%s names %s", u.in, u.name) }

func (u use) among(files []string) bool {
	return slices.ContainsFunc(u.places, func(place string) bool { return slices.Contains(files, place) })
}

// runtimeUses lists the node's files that a runtime's settings name.
func runtimeUses(h *host.Host) ([]use, error) {
	all, err := survey.RuntimeSettings(h)
	var uses []use
	for _, settings := range all {
		for _, name := range settings.Names() {
			file := name
			if !path.IsAbs(name) {
				file, _ = h.LookPath(name)
			}
			if info, err := h.Stat(file); err != nil || !info.Mode().IsRegular() {
				continue
			}
			target, err := h.Resolve(file)
			if err != nil {
				return nil, err
			}
			uses = append(uses, use{in: settings, name: name, places: []string{placeOf(h, file), target}})
		}
	}
	return uses, err
}

// NamedByRuntime says which of a container runtime's settings name one of the files, or returns "".
func NamedByRuntime(h *host.Host, files ...string) (string, error) {
	uses, err := runtimeUses(h)
	if i := slices.IndexFunc(uses, func(u use) bool { return u.among(files) }); i >= 0 {
		return uses[i].String(), nil
	}
	return "", err
}

// placeOf resolves the links in a file's folder, so that /bin/x and /usr/bin/x compare equal where they are one file.
func placeOf(h *host.Host, name string) string {
	dir, err := h.Resolve(path.Dir(name))
	if err != nil {
		return name
	}
	return path.Join(dir, path.Base(name))
}

func (env *Env) packageFiles(ctx context.Context, m pkgmgr.Manager, packages ...pkgmgr.Package) ([]string, error) {
	var places []string
	for _, pkg := range packages {
		files, err := m.Files(ctx, pkg)
		if err != nil {
			return nil, fmt.Errorf("listing the files of the package %s: %w", pkg.Name, err)
		}
		for _, name := range files {
			places = append(places, placeOf(env.Host, name))
		}
	}
	return places, nil
}

// neededByRuntime says why a step's entries must all stay, or returns "".
func (env *Env) neededByRuntime(ctx context.Context, entries []*journal.Entry) (string, error) {
	uses, err := runtimeUses(env.Host)
	programs, _ := survey.ContainerPrograms(env.Host)
	if err != nil || len(uses) == 0 && len(programs) == 0 {
		return "", err
	}
	for _, e := range entries {
		thing, files := e.Name, []string{e.Name}
		switch {
		case len(e.Claims) > 1:
			continue // it stays for the other bundle
		case e.Kind == journal.Deb || e.Kind == journal.RPM:
			manager := env.packageManager(e.Kind)
			installed, err := manager.Installed(ctx, e.Name)
			if err != nil {
				return "", err
			}
			thing = "package " + e.Name
			if files, err = env.packageFiles(ctx, manager, installed.Only(e.Name)...); err != nil {
				return "", err
			}
		case e.Kind != journal.File || e.Original != nil:
			continue
		}
		if i := slices.IndexFunc(uses, func(u use) bool { return u.among(files) }); i >= 0 {
			return fmt.Sprintf("%s is needed by %s: %s. To remove it, take that setting out and restart %[2]s, then install and purge again",
				thing, uses[i].in.Runtime, uses[i]), nil
		}
		if i := slices.IndexFunc(programs, func(p string) bool { return slices.Contains(files, placeOf(env.Host, p)) }); i >= 0 {
			return fmt.Sprintf("%s is needed by running containers, which %s started. To remove it, install and purge again after a reboot",
				thing, programs[i]), nil
		}
	}
	return "", nil
}

// checkUpgrade refuses a plan whose new versions lack a file that a runtime uses.
func (job *packageJob) checkUpgrade(ctx context.Context, env *Env, installed pkgmgr.Inventory, plan []pkgmgr.Package) error {
	uses, err := runtimeUses(env.Host)
	if err != nil {
		return err
	}
	for _, pkg := range plan {
		before, err := env.packageFiles(ctx, job.manager, installed.Only(pkg.Name)...)
		if err != nil {
			return err
		}
		for _, u := range uses {
			if !u.among(before) {
				continue
			}
			after, err := env.packageFiles(ctx, job.manager, plan...)
			if err != nil {
				return err
			}
			if !u.survives(before, after) {
				return fmt.Errorf("%s was not upgraded: %s, which version %s does not have there. "+
					"Take that setting out and restart %s, then install again",
					pkg.Name, u, pkg.Version, u.in.Runtime)
			}
		}
	}
	return nil
}

// survives reports whether the name still finds a file once the files before are replaced by those after.
func (u use) survives(before, after []string) bool {
	foundByName := func(file string) bool { return path.Base(file) == u.name && host.OnPath(file) }
	if slices.ContainsFunc(after, foundByName) {
		return true
	}
	// If the new version has the named file, it does not matter where that leads: the package sets its own links.
	if slices.Contains(after, u.places[0]) {
		return true
	}
	return !slices.Contains(before, u.places[0]) && slices.Contains(after, u.places[1])
}
