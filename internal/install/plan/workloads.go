package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// placeWorkloads renders the node's DaemonSets and makes them its placement. If
// the node is better left as it is, it ends the draft unsettled.
func (p *planner) placeWorkloads(d *draft, found []Found) error {
	var sets []*render.DaemonSet
	var lacking []string
	// pluginless says that a device plugin is wanted on the node, but cannot go there.
	pluginless := false
	takes := map[string]bool{}
	for i := range p.recipe.Workloads {
		workload := &p.recipe.Workloads[i]
		if workload.ServesCluster() || !workload.When.Holds(d.vars) {
			continue
		}
		skipped, err := d.skips(workload.Name, workload.Skip)
		if err != nil {
			return err
		}
		if skipped {
			pluginless = pluginless || p.renderer.ServesDevices(workload.Name)
			continue
		}
		target := render.Target{
			Vars: d.vars, Platform: record.Platform(d.Node), Carried: d.carried[workload.Name], Pool: d.pool, SharedVars: p.Values,
		}
		rendered, err := p.renderer.DaemonSets(workload, target)
		if err != nil {
			return err
		}
		fitting, missing := d.fitting(rendered)
		lacking = append(lacking, missing...)
		if len(fitting) > 0 || len(rendered) == 0 {
			takes[workload.Name] = true
			sets = append(sets, fitting...)
			p.checkVolumes(d, workload, fitting)
		}
		pluginless = pluginless || len(fitting) < len(rendered) && p.renderer.ServesDevices(workload.Name)
	}
	if len(lacking) > 0 {
		message := fmt.Sprintf("the bundle has no %s build of %s", record.Platform(d.Node), strings.Join(lacking, ", "))
		// A serving node keeps what it has rather than lose a pod to a narrower bundle.
		if len(sets) == 0 || len(sets) < len(d.from.Runs()) {
			d.end(record.Skipped, "UnsupportedPlatform", message)
			return nil
		}
		d.note(message)
	}

	if pluginless && len(p.plugins(sets)) == 0 {
		d.end(record.Skipped, "NoDevicePlugin", "")
		// Only turning the workload off takes a serving plugin away.
		if len(d.Record.Resources) > 0 && len(d.from.Runs()) > 0 {
			d.rec.Message = "the new device plugin cannot go on the node, so it keeps the pods that it has"
			return nil
		}
	}

	if p.yields(d, sets, p.Others[d.Node.Name]) {
		return nil
	}

	for i, set := range sets {
		sets[i] = p.unedited(set, d.from[set.Label])
	}
	d.clear()
	d.sets, d.takes = sets, takes
	maps.Copy(p.taken, takes)
	for _, set := range sets {
		if d.to[set.Label] != "" {
			return fmt.Errorf("it would run two DaemonSets with the name of %s, from workload %s; rename one in the manifests",
				set.Object.Name, set.Workload)
		}
		d.to[set.Label] = set.Hash
	}
	if len(p.plugins(sets)) > 0 {
		for _, f := range found {
			d.rec.Resources = append(d.rec.Resources, f.Device.Resource...)
		}
		slices.Sort(d.rec.Resources)
		d.rec.Resources = slices.Compact(d.rec.Resources)
	}
	return nil
}

// fitting returns the DaemonSets that the node can run and that select it, and the images that it lacks.
func (d *draft) fitting(rendered []*render.DaemonSet) (sets []*render.DaemonSet, missing []string) {
	node := d.labelled()
	for _, set := range rendered {
		fits, _ := set.Fits.Match(node) // A selector that cannot be parsed selects nothing.
		switch {
		case set.Missing != "":
			missing = append(missing, set.Missing)
		case fits:
			sets = append(sets, set)
		default:
			d.note(set.Workload + " skipped: its manifest's node selector does not match this node; " +
				"to run it here, give the node the labels that the manifest asks for")
		}
	}
	return sets, missing
}

// plugins returns the hashes of the DaemonSets that the node's devices depend on.
// In a bundle with no recognisable device plugin, that is all of them.
func (p *planner) plugins(sets []*render.DaemonSet) []string {
	var hashes []string
	for _, set := range sets {
		if !p.renderer.HasDevicePlugin() || podspec.IsDevicePlugin(&set.Object.Spec.Template.Spec) {
			hashes = append(hashes, set.Hash)
		}
	}
	return hashes
}

// takeClusterWorkloads takes those that serve the cluster and are turned on. It returns, by name, why any is skipped.
func (p *planner) takeClusterWorkloads() (skipped map[string]string, err error) {
	skipped = map[string]string{}
	for _, workload := range p.recipe.Workloads {
		if !workload.ServesCluster() || !workload.When.Holds(p.Values) {
			continue
		}
		i := slices.IndexFunc(workload.Skip, func(skip recipe.Skip) bool { return skip.When.Holds(p.Values) })
		if i < 0 {
			p.taken[workload.Name] = true
		} else if skipped[workload.Name], err = p.Values.Expand(workload.Skip[i].Message); err != nil {
			return nil, err
		}
	}
	return skipped, nil
}
