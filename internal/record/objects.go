package record

import (
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// A revision holds the site's own objects as workloads that serve the cluster, so they are applied, judged, pruned and
// rolled back like the bundle's. No recipe can have these names.
const (
	// SiteObjects is applied with the first workloads, whose pods may need it.
	SiteObjects = "site.objects"
	// SiteResources has the objects whose kinds the bundle defines, and is applied after the programs that serve those.
	SiteResources = "site.resources"
)

// Site holds the YAML of the site's own objects, by workload.
type Site struct{ Objects, Resources string }

// IsSite reports whether a workload holds the site's own objects.
func IsSite(workload string) bool { return workload == SiteObjects || workload == SiteResources }

// Site returns the site's own objects.
func (c *Content) Site() Site { return Site{c.Manifests[SiteObjects], c.Manifests[SiteResources]} }

// YAML returns all the objects as one file.
func (s Site) YAML() []byte { return []byte(s.Objects + "\n---\n" + s.Resources) }

// WithSite returns the content with these objects in place of the site's present ones.
func (c *Content) WithSite(site Site) Content {
	with := *c
	own := slices.DeleteFunc(slices.Clone(c.Recipe.Workloads), func(w recipe.Workload) bool { return IsSite(w.Name) })
	with.Recipe.Workloads, with.Manifests = own, map[string]string{}
	maps.Copy(with.Manifests, c.Manifests)
	add := func(name, objects string, after []recipe.Workload) {
		delete(with.Manifests, name)
		if objects == "" {
			return
		}
		workload := recipe.Workload{Name: name, Scope: recipe.ScopeCluster}
		for _, earlier := range after {
			workload.After = append(workload.After, earlier.Name)
		}
		with.Recipe.Workloads, with.Manifests[name] = append(with.Recipe.Workloads, workload), objects
	}
	add(SiteObjects, site.Objects, nil)
	add(SiteResources, site.Resources, own)
	return with
}
