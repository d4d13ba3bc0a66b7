package build

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// workloads returns each workload's objects. It drops from the recipe the
// images that are for none of the platforms being built, and the workloads that need them.
func (b *builder) workloads(ctx context.Context) (map[string][]byte, error) {
	namer := b.newImageNamer()
	var images []recipe.Image
	var dropped []string
	for _, image := range b.recipe.Images {
		if platforms, err := b.platformsOf(image); err != nil {
			return nil, err
		} else if len(platforms) == 0 {
			dropped = append(dropped, image.Name)
		} else {
			images = append(images, image)
		}
	}

	encoded := map[string][]byte{}
	var kept []recipe.Workload
	placed := daemonSets{}
	var keptRank, droppedRank rank
	var lost string
	var warnings []string
	for _, w := range b.recipe.Workloads {
		objects, needs, err := b.loadWorkload(ctx, w, namer)
		if err != nil {
			return nil, fmt.Errorf("workload %s: %w", w.Name, err)
		}
		if i := slices.IndexFunc(needs, func(name string) bool { return slices.Contains(dropped, name) }); i >= 0 {
			message := fmt.Sprintf("workload %s is left out, since its image %s is not for %s",
				w.Name, needs[i], strings.Join(b.recipe.Platforms, " or "))
			if rankOf(objects) > droppedRank {
				droppedRank, lost = rankOf(objects), message
			}
			warnings = append(warnings, message)
			continue
		}
		keptRank = max(keptRank, rankOf(objects))
		if err := placed.add(w, objects); err != nil {
			return nil, fmt.Errorf("workload %s: %w", w.Name, err)
		}
		if encoded[w.Name], err = manifests.Encode(objects); err != nil {
			return nil, err
		}
		w.Imports = nil
		kept = append(kept, w)
	}
	if droppedRank > keptRank {
		return nil, fmt.Errorf("the bundle would provide no device: %s; build for a platform that the image is for", lost)
	}
	for _, warning := range warnings {
		b.warn(warning)
	}
	if len(b.recipe.Devices) == 0 && slices.ContainsFunc(kept, func(w recipe.Workload) bool { return !w.ServesCluster() }) {
		b.warn("the recipe lists no devices, so install will put its workloads on no node; " +
			"add the cards under devices, or give each workload scope: cluster")
	}
	b.recipe.Images, b.recipe.Workloads = images, kept
	return encoded, nil
}

// rank says how surely a workload holds the device plugin. The bundle needs one of the highest rank that the recipe has.
type rank int

const (
	rankOther rank = iota
	rankDaemonSet
	rankPlugin
)

func rankOf(objects []manifests.Object) rank {
	highest := rankOther
	for _, o := range objects {
		if o.GetKind() != "DaemonSet" {
			continue
		}
		if o.IsDevicePlugin() {
			return rankPlugin
		}
		highest = rankDaemonSet
	}
	return highest
}

// loadWorkload returns a workload's objects and the images that it needs. It renames the images in its objects and patches.
func (b *builder) loadWorkload(ctx context.Context, w recipe.Workload, namer *imageNamer) ([]manifests.Object, []string, error) {
	var needs []string
	// rename reports whether it changed content. place says where an image is written.
	rename := func(content map[string]any, place func(image string) string) (changed bool, err error) {
		for _, field := range manifests.Images(content) {
			written := field.Get()
			image, stored, err := namer.resolve(ctx, written)
			if err != nil {
				return false, fmt.Errorf("%s names the image %s, which %w", place(written), written, err)
			}
			field.Set(stored)
			needs, changed = append(needs, image), changed || stored != written
		}
		return changed, nil
	}
	dir, err := b.vars.Expand(w.Manifests)
	if err != nil {
		return nil, nil, err
	}
	objects, err := b.objectsOf(ctx, &w, dir)
	if err != nil {
		return nil, nil, err
	}
	for _, o := range objects {
		if _, err := rename(o.Object, func(image string) string { return o.FileWith(image) + ": " + o.String() }); err != nil {
			return nil, nil, err
		}
		if err := o.Check(); err != nil {
			return nil, nil, fmt.Errorf("%s: %s: %w", o.File, o, err)
		}
	}
	var added []string
	for i, patch := range w.Patches {
		var content map[string]any
		if len(patch.Merge) > 0 {
			if err := utiljson.Unmarshal(patch.Merge, &content); err != nil {
				return nil, nil, err
			}
		}
		changed, err := rename(content, func(string) string { return "a patch in the recipe" })
		if changed {
			w.Patches[i].Merge, err = json.Marshal(content)
		}
		if err != nil {
			return nil, nil, err
		}
		added = append(added, containersOf(content, true)...)
		if err := checkPatch(patch, content, objects, added, b.inputs.Recipe.Display(dir)); err != nil {
			return nil, nil, err
		}
	}
	return objects, needs, nil
}

// daemonSets holds, by name, the DaemonSets that may run on any node.
type daemonSets map[string]manifests.Object

// add refuses two of one name that a node would both take: the label that
// places a DaemonSet has its name but not its namespace, so one would never run.
func (d daemonSets) add(w recipe.Workload, objects []manifests.Object) error {
	seen := d
	if len(w.When)+len(w.Skip) > 0 {
		seen = maps.Clone(d)
	}
	for _, o := range objects {
		if o.GetKind() != "DaemonSet" {
			continue
		}
		if first, ok := seen[o.GetName()]; ok {
			return fmt.Errorf("both %s and %s have a DaemonSet called %s, and a node runs only one DaemonSet with that name; rename one",
				first.File, o.File, o.GetName())
		}
		seen[o.GetName()] = o
	}
	return nil
}
