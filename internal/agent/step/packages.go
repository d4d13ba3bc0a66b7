package step

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/pkgmgr"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Packages installs the system packages that are missing or older, and what they need and the node lacks.
// A package that was on the node before is never purged, even if the step upgraded it.
type Packages protocol.Packages

// Check implements [Handler].
func (p Packages) Check(ctx context.Context, env *Env) (Status, error) {
	job, err := p.forNode(env)
	if err != nil {
		return Status{}, err
	}
	installed, err := job.manager.Installed(ctx, job.known()...)
	if err != nil {
		return Status{}, err
	}
	wanted, reasons, held := job.wanted(env, installed)
	if len(wanted) > 0 {
		return Needed("%s", strings.Join(reasons, "; ")), nil
	}
	for _, name := range job.known() {
		if env.unclaimed(job.kind, name) {
			return shared("package " + name), nil
		}
	}
	if len(held) > 0 {
		return Kept("%s", strings.Join(held, "; ")), nil
	}
	return OK(), nil
}

// Apply implements [Handler].
func (p Packages) Apply(ctx context.Context, tx *Tx) (string, error) {
	job, err := p.forNode(tx.Env)
	if err != nil {
		return "", err
	}
	for _, name := range job.known() {
		if err := tx.claim(job.kind, name); err != nil {
			return "", err
		}
	}
	unlock, err := job.manager.Lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	ours := job.known()
	for _, e := range tx.Journal.Entries {
		if e.Kind == job.kind && !slices.Contains(ours, e.Name) {
			ours = append(ours, e.Name)
		}
	}
	// A repair only configures packages and replaces none of their files, so runScripts is given no package.
	repair := func(ctx context.Context) error { return job.manager.Repair(ctx, ours) }
	if err := tx.runScripts(ctx, job.manager, nil, p.Preserve, repair); err != nil {
		return "", err
	}
	installed, err := job.manager.Installed(ctx)
	if err != nil {
		return "", err
	}
	wanted, _, _ := job.wanted(tx.Env, installed)
	if len(wanted) == 0 {
		return strings.Join(p.Names, ", ") + " is in place", nil
	}
	plan, err := job.plan(ctx, tx, installed, wanted)
	if err != nil {
		return "", err
	}
	if err := job.checkUpgrade(ctx, tx.Env, installed, plan); err != nil {
		return "", err
	}
	return job.install(ctx, tx, installed, plan)
}

// install journals the planned packages that are or become ours, and installs them all.
func (job *packageJob) install(ctx context.Context, tx *Tx, installed pkgmgr.Inventory, plan []pkgmgr.Package) (string, error) {
	var entries []*journal.Entry
	var done, absent []string
	var replaced []pkgmgr.Package
	if len(installed.Only(job.Names...)) == 0 {
		absent = slices.DeleteFunc(slices.Clone(job.Preserve), tx.Host.Exists)
	}
	remnants, err := remnantsOf(ctx, job.manager)
	if err != nil {
		return "", err
	}
	for _, pkg := range plan {
		replaced = append(replaced, installed.Only(pkg.Name)...)
		done = append(done, pkg.Name+" "+pkg.Version)
		_, present := installed[pkg.Name]
		ours := tx.Journal.Find(job.kind, pkg.Name) != nil
		if !present || ours {
			e := tx.entry(job.kind, pkg.Name)
			if !ours {
				_, e.HadSettings = remnants[pkg.Name]
			}
			e.Preserve = slices.Compact(slices.Sorted(slices.Values(append(e.Preserve, job.Preserve...))))
			entries = append(entries, e)
		}
	}
	install := func(ctx context.Context) error { return job.manager.Install(ctx, plan) }
	err = tx.change(ctx, func() error { return tx.runScripts(ctx, job.manager, replaced, job.Preserve, install) }, entries...)
	if err == nil {
		err = tx.recordMade(ctx, job.manager, plan, absent)
	}
	return "installed " + strings.Join(done, ", "), err
}

// packageJob is a packages step narrowed to one node: Files holds its own, or repository is set.
type packageJob struct {
	Packages
	repository *protocol.Repository
	kind       journal.Kind
	manager    pkgmgr.Manager
}

func (p Packages) forNode(env *Env) (*packageJob, error) {
	system := env.Facts.OS.System
	// Packages for the node's very system come before those for every deb or rpm system.
	if family := env.Facts.OS.Packages; !p.serves(system) && p.serves(family) {
		system = family
	}
	job := &packageJob{Packages: p, kind: journal.RPM}
	job.Files = slices.DeleteFunc(slices.Clone(p.Files), func(f protocol.PackageFile) bool {
		return f.System != system || f.Arch != runtime.GOARCH
	})
	if i := slices.IndexFunc(p.Repositories, func(r protocol.Repository) bool { return r.System == system }); i >= 0 {
		job.repository = &p.Repositories[i]
	}
	for _, name := range p.Names {
		switch {
		case job.repository != nil || job.version(name) != "":
		case len(p.Repositories) > 0:
			return nil, fmt.Errorf("the recipe has no repository for %s on the system %q", name, system)
		default:
			return nil, fmt.Errorf("the bundle has no %s for the system %q on %s: build it with that system's packages",
				name, system, runtime.GOARCH)
		}
	}
	if job.repository != nil && len(job.repository.Suites) > 0 || len(job.Files) > 0 && strings.HasSuffix(job.Files[0].Path, ".deb") {
		job.kind = journal.Deb
	}
	job.manager = env.packageManager(job.kind)
	return job, nil
}

func (p Packages) serves(system string) bool {
	return slices.ContainsFunc(p.Files, func(f protocol.PackageFile) bool { return f.System == system }) ||
		slices.ContainsFunc(p.Repositories, func(r protocol.Repository) bool { return r.System == system })
}

func (env *Env) packageManager(kind journal.Kind) pkgmgr.Manager {
	if kind == journal.Deb {
		return pkgmgr.Dpkg{Host: env.Host}
	}
	return pkgmgr.RPM{Host: env.Host}
}

// known lists the named packages and their bundled dependencies.
func (job *packageJob) known() []string {
	names := slices.Clone(job.Names)
	for _, f := range job.Files {
		if !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

// version returns the version of a package in the bundle, or "".
func (job *packageJob) version(name string) string {
	if i := slices.IndexFunc(job.Files, func(f protocol.PackageFile) bool { return f.Name == name }); i >= 0 {
		return job.Files[i].Version
	}
	return ""
}

// wanted returns the packages that need work, with the reasons, and notes on those that are held back.
func (job *packageJob) wanted(env *Env, installed pkgmgr.Inventory) (names, reasons, held []string) {
	for _, name := range job.known() {
		pkg, present := installed[name]
		named := slices.Contains(job.Names, name)
		have, want := pkg.Version, job.version(name)
		if job.repository != nil {
			have, want = pkgmgr.Upstream(have), job.Version
		}
		older := named && present && want != "" && job.manager.Compare(have, want) < 0
		switch {
		case named && !present:
			names, reasons = append(names, name), append(reasons, name+" is not installed")
		case pkg.Unfinished && (named || env.Journal.Find(job.kind, name) != nil):
			names, reasons = append(names, name), append(reasons, "the install of "+name+" did not finish")
		case older && pkg.Held:
			held = append(held, fmt.Sprintf("%s is held at %s, so it was not upgraded to %s", name, pkg.Version, want))
		case older:
			names, reasons = append(names, name), append(reasons, fmt.Sprintf("%s %s is older than %s", name, pkg.Version, want))
		}
	}
	return names, reasons, held
}

// plan brings the package files onto the node and chooses among them.
func (job *packageJob) plan(ctx context.Context, tx *Tx, installed pkgmgr.Inventory, wanted []string) ([]pkgmgr.Package, error) {
	files, err := job.fetch(ctx, tx, installed, wanted)
	if err != nil {
		return nil, err
	}
	var available []pkgmgr.Package
	for _, file := range files {
		pkg, err := job.manager.Inspect(ctx, file)
		if err != nil {
			return nil, err
		}
		available = append(available, pkg)
		if job.repository != nil {
			wanted = append(wanted, pkg.Name) // apt or dnf has chosen already
		}
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(available, func(pkg pkgmgr.Package) bool { return pkg.Name == name }) {
			return nil, fmt.Errorf("no file of the package %s was obtained: install or remove it on the node by hand", name)
		}
	}
	return pkgmgr.Plan(job.manager, installed, available, wanted)
}

func (env *Env) hasPackage(ctx context.Context, e *journal.Entry) (bool, error) {
	installed, err := env.packageManager(e.Kind).Installed(ctx, e.Name)
	_, present := installed[e.Name]
	return present, err
}

// removePackages undoes entries, which list dependents first. It leaves, and
// names, the packages that others on the node have come to need.
func (env *Env) removePackages(ctx context.Context, entries []*journal.Entry) (kept []string, err error) {
	manager := env.packageManager(entries[0].Kind)
	unlock, err := manager.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	installed, err := manager.Installed(ctx)
	if err != nil {
		return nil, err
	}
	var names, preserve []string
	for _, e := range entries {
		preserve = append(preserve, e.Preserve...)
		if _, present := installed[e.Name]; present {
			names = append(names, e.Name)
		}
	}
	err = env.runScripts(ctx, manager, installed.Only(names...), preserve, func(ctx context.Context) (err error) {
		names, err = pkgmgr.RemoveUnneeded(ctx, manager, names)
		if err == nil {
			kept, err = purgeRemnants(ctx, manager, entries)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		env.Journal.Drop(e)
	}
	for _, name := range names {
		kept = append(kept, "package "+name+" is needed by another package")
	}
	return kept, nil
}

// remnantsOf returns the removed packages that the manager still keeps. rpm keeps none.
func remnantsOf(ctx context.Context, manager pkgmgr.Manager) (pkgmgr.Inventory, error) {
	if dpkg, ok := manager.(pkgmgr.Dpkg); ok {
		return dpkg.Remnants(ctx)
	}
	return nil, nil
}

// purgeRemnants finishes the removal of the entries' packages, also where an interrupted purge began it. It says what it left.
func purgeRemnants(ctx context.Context, manager pkgmgr.Manager, entries []*journal.Entry) (kept []string, err error) {
	dpkg, ok := manager.(pkgmgr.Dpkg)
	if !ok {
		return nil, nil
	}
	remnants, err := dpkg.Remnants(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		remnant, found := remnants[e.Name]
		if !found || e.HadSettings {
			continue
		}
		reason, err := dpkg.Purge(ctx, remnant)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			kept = append(kept, reason)
		}
	}
	return kept, nil
}
