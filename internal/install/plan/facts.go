package plan

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Values resolves a revision's values, given the cluster's facts.
func Values(rev *record.Revision, cluster recipe.Vars) (recipe.Vars, error) {
	return rev.Content.Recipe.Resolve(recipe.StageInstall, rev.Settings.Values, cluster)
}

// Found is a node's cards of one device.
type Found struct {
	Device *recipe.Device
	Cards  []protocol.Cards
}

// Count is the number of cards.
func (f Found) Count() int {
	count := 0
	for _, cards := range f.Cards {
		count += cards.Count
	}
	return count
}

// Match sorts surveyed cards by the first device that each matches.
func Match(devices []recipe.Device, surveyed []protocol.Cards) []Found {
	all := make([]Found, len(devices))
	certain := false
	for _, cards := range surveyed {
		if i := slices.IndexFunc(devices, func(d recipe.Device) bool { return matches(&d.PCI, &cards) }); i >= 0 && cards.Count > 0 {
			all[i] = Found{&devices[i], append(all[i].Cards, cards)}
			certain = certain || !devices[i].Fallback
		}
	}
	return slices.DeleteFunc(all, func(f Found) bool { return f.Device == nil || certain && f.Device.Fallback })
}

func matches(pci *recipe.PCI, cards *protocol.Cards) bool {
	anyOr := func(list []string, id string) bool { return len(list) == 0 || slices.Contains(list, id) }
	return pci.Vendor == cards.Vendor && anyOr(pci.Device, cards.Device) && anyOr(pci.Subsystem, cards.Subsystem) &&
		!slices.Contains(pci.Except, cards.Device) &&
		(len(pci.Class) == 0 || slices.ContainsFunc(pci.Class, func(prefix string) bool { return strings.HasPrefix(cards.Class, prefix) }))
}

// nodeVars returns the variables that a recipe sees on one node.
func nodeVars(values recipe.Vars, node *corev1.Node, rec *record.Node, found []Found) recipe.Vars {
	vars := maps.Clone(values)
	add := func(name string, elements ...string) {
		for _, element := range elements {
			if element != "" && !slices.Contains(vars[name], element) {
				vars[name] = append(vars[name], element)
			}
		}
	}
	facts := rec.Facts
	// The survey is untrusted, so its vendor facts must not stand in for values or for the built-in facts.
	for name, list := range facts.Vendor {
		if probe, _, dotted := strings.Cut(name, "."); dotted && !slices.Contains([]string{"node", "device", "cluster"}, probe) {
			add(name, strings.Split(list, ",")...)
		}
	}

	arch := node.Status.NodeInfo.Architecture
	add("node.name", node.Name)
	add("node.arch", arch)
	add("node.machine", strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(arch))
	add("node.role", roles(node, rec, len(found) > 0)...)
	for key, value := range node.Labels {
		vars["node.label."+key] = []string{value}
	}
	add("node.os.id", facts.OS.ID)
	add("node.os.version", facts.OS.Version)
	add("node.os.system", facts.OS.System)
	add("node.os.packages", facts.OS.Packages)
	add("node.kubeletRoot", facts.KubeletRoot)

	runtime := &facts.Runtime
	add("node.runtime.name", runtime.Name)
	add("node.runtime.version", runtime.Version)
	add("node.runtime.distribution", runtime.Distribution)
	add("node.runtime.cdi", runtime.CDI)
	add("node.runtime.cdiAdvice", runtime.CDIAdvice)
	add("node.runtime.defaultProgram", runtime.DefaultProgram)
	add("node.runtime.cdiDirs", runtime.CDIDirs...)
	sockets := map[string]string{"node.runtime.socket": runtime.Socket, "node.runtime.containerdSocket": runtime.ContainerdSocket}
	for name, socket := range sockets {
		if socket != "" {
			add(name, socket)
			add(name+"Dir", path.Dir(socket))
		}
	}

	count := 0
	for _, f := range found {
		count += f.Count()
		add("device.name", f.Device.Name)
		for _, cards := range f.Cards {
			add("device.id", cards.Device)
			add("device.subsystem", cards.Subsystem)
			add("device.driver", cmp.Or(cards.Driver, "none"))
		}
	}
	add("device.count", strconv.Itoa(count))
	return vars
}

func roles(node *corev1.Node, rec *record.Node, hasDevice bool) []string {
	if rec.Inventory != "" {
		return rec.Roles
	}
	switch {
	case !IsControlPlane(node):
		return []string{"worker"}
	case hasDevice:
		return []string{"master", "worker"}
	default:
		return []string{"master"}
	}
}
