package pkgmgr

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Plan returns the wanted packages and those among available that they need
// and the node lacks, dependencies first. It refuses, before anything is
// changed, a plan that would downgrade a package, move a held one, or leave
// any without what it needs: dpkg would unpack first and complain afterwards.
func Plan(m Manager, installed Inventory, available []Package, wanted []string) ([]Package, error) {
	p := &planner{m: m, installed: installed, available: available, after: Inventory{}}
	maps.Copy(p.after, installed)
	for _, file := range available {
		if slices.Contains(wanted, file.Name) {
			if err := p.add(file); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.after)) {
		if err := p.checkNeeds(p.after[name]); err != nil {
			return nil, err
		}
	}
	return p.plan, nil
}

type planner struct {
	m         Manager
	installed Inventory
	available []Package
	// after is the node once the plan is carried out.
	after Inventory
	plan  []Package
}

func (p *planner) add(file Package) error {
	if p.after[file.Name].File != "" {
		return nil
	}
	if old, ok := p.installed[file.Name]; ok {
		switch order := p.m.Compare(file.Version, old.Version); {
		case order < 0:
			return fmt.Errorf("%s %s is needed, but the node has the later version %s, which is never downgraded: "+
				"build the bundle with packages that match the node, or install from a repository",
				file.Name, file.Version, old.Version)
		case order > 0 && old.Held:
			return fmt.Errorf("%s %s is needed, but the node holds it at %s: run 'apt-mark unhold %s' there",
				file.Name, file.Version, old.Version, file.Name)
		}
	}
	p.after[file.Name] = file
	for _, n := range file.needs {
		provider, met := p.provider(p.after, n)
		if met && !provider.Unfinished {
			continue
		}
		if i := slices.IndexFunc(p.available, func(candidate Package) bool { return n.metBy(p.m, candidate) }); i >= 0 {
			if err := p.add(p.available[i]); err != nil {
				return err
			}
		}
	}
	p.plan = append(p.plan, file)
	return nil
}

// provider returns a package that meets the need. It prefers one that is fully installed.
func (p *planner) provider(in Inventory, n need) (found Package, ok bool) {
	for _, candidate := range in {
		if n.metBy(p.m, candidate) {
			found, ok = candidate, true
			if !found.Unfinished {
				break
			}
		}
	}
	return found, ok
}

func (p *planner) checkNeeds(pkg Package) error {
	for _, n := range pkg.needs {
		// An installed package's need can break only if the plan replaces the package that meets it.
		touched := slices.ContainsFunc(p.plan, func(file Package) bool { return n.metBy(p.m, p.installed[file.Name]) })
		if n.lenient || pkg.File == "" && !touched {
			continue
		}
		if _, met := p.provider(p.after, n); met {
			continue
		}
		if pkg.File == "" {
			return fmt.Errorf("the node's %s needs %s, which the install would replace: upgrade %s first, or install from a repository",
				pkg.Name, n, pkg.Name)
		}
		return fmt.Errorf("%s needs %s, which neither the node nor the bundle has: install it on the node, or build the bundle with it",
			pkg.Name, n)
	}
	return nil
}

// RemoveUnneeded removes those of the packages that nothing else needs, and returns the rest.
// Dependents go first where they can, since their removal scripts use what they depend on.
func RemoveUnneeded(ctx context.Context, m Manager, names []string) (left []string, err error) {
	for len(names) > 0 {
		// Try each package alone, and then all at once, which is the only way to remove packages that need each other.
		var batch []string
		for _, candidate := range append(slices.Collect(slices.Chunk(names, 1)), names) {
			ok, err := m.CanRemove(ctx, candidate...)
			if err != nil {
				return nil, err
			}
			if ok {
				batch = candidate
				break
			}
		}
		if batch == nil {
			break
		}
		if err := m.Remove(ctx, batch...); err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(batch, name) })
	}
	return names, nil
}
