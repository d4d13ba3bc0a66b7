package cdi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	cdilib "tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// maxSpecSize is far above the 100 KB of a server with 64 partitions.
const maxSpecSize = 8 << 20

// read loads a spec with the library that container runtimes use, so it refuses what they refuse.
func read(h *host.Host, name string) (spec *specs.Spec, err error) {
	info, err := h.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSpecSize {
		return nil, fmt.Errorf("it is not a regular file of at most %d MiB", maxSpecSize>>20)
	}
	local, err := h.Local(name)
	if err != nil {
		return nil, err
	}
	// The library panics on a null in a list.
	defer func() {
		if recover() != nil {
			spec, err = nil, errors.New("the CDI library cannot read it")
		}
	}()
	loaded, err := cdilib.ReadSpec(local, 0)
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), local, name)), " "))
	}
	return loaded.Spec, nil
}

// node is what a spec must agree with.
type node struct {
	host *host.Host
	kind string
	// newestVersion is the newest cdiVersion that the runtime accepts, if known.
	newestVersion string
	// devices holds the device nodes of each usable device, if probed.
	devices [][]string
	probed  bool
}

func (n node) empty() bool { return n.probed && len(n.devices) == 0 }

// accepts checks a cdiVersion. A runtime drops a spec that is too new, with no more than a line in its log.
func (n node) accepts(version string) error {
	if n.newestVersion != "" && slices.Compare(numbers(version), numbers(n.newestVersion)) > 0 {
		return fmt.Errorf("it needs cdiVersion %s, and the node's runtime reads up to %s", version, n.newestVersion)
	}
	return nil
}

func numbers(version string) []int {
	var parts []int
	for part := range strings.SplitSeq(strings.TrimPrefix(version, "v"), ".") {
		number, _ := strconv.Atoi(part) // The library has checked the version.
		parts = append(parts, number)
	}
	return parts
}

// matches returns the first way in which a spec is not true of the node.
func (n node) matches(spec *specs.Spec) error {
	if spec.Kind != n.kind {
		return fmt.Errorf("its kind is %s, not %s", spec.Kind, n.kind)
	}
	if n.probed {
		if err := n.covers(spec); err != nil {
			return err
		}
	}
	for _, d := range deviceNodes(spec) {
		if err := n.has(d); err != nil {
			return err
		}
	}
	return nil
}

// covers checks that each of the spec's devices is one of the node's or all of them together, and that none is left out.
func (n node) covers(spec *specs.Spec) error {
	missing := map[string]bool{}
	for _, paths := range n.devices {
		missing[setKey(paths)] = true
	}
	known := maps.Clone(missing)
	known[setKey(slices.Concat(n.devices...))] = true

	var unmatched error
	for _, device := range spec.Devices {
		var paths []string
		for _, d := range slices.Concat(device.ContainerEdits.DeviceNodes, spec.ContainerEdits.DeviceNodes) {
			paths = append(paths, hostPath(d))
		}
		delete(missing, setKey(paths))
		if !known[setKey(paths)] && unmatched == nil {
			unmatched = fmt.Errorf("its device %s matches none of the node's devices", device.Name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("it lacks %d of the node's %d devices, such as %s", len(missing), len(n.devices), slices.Sorted(maps.Keys(missing))[0])
	}
	return unmatched
}

// setKey returns a map key that is the same for equal sets of paths.
func setKey(paths []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(paths))), " + ")
}

// has checks one of a spec's entries against the real device node.
func (n node) has(d *specs.DeviceNode) error {
	name := hostPath(d)
	info, err := n.host.Stat(name)
	if err != nil {
		return fmt.Errorf("it names %s, which the node does not have", name)
	}
	letters := map[fs.FileMode]string{fs.ModeDevice | fs.ModeCharDevice: "cu", fs.ModeDevice: "b", fs.ModeNamedPipe: "p"}
	types := letters[info.Mode().Type()]
	if types == "" || !strings.Contains(types, d.Type) {
		return fmt.Errorf("%s is not the device node that it describes", name)
	}
	stat := info.Sys().(*syscall.Stat_t)
	major, minor := int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev))
	switch {
	case d.Major != 0 && (d.Major != major || d.Minor != minor):
		return fmt.Errorf("it has %s as %d:%d, and the node as %d:%d", name, d.Major, d.Minor, major, minor)
	case d.FileMode != nil && *d.FileMode == 0:
		return fmt.Errorf("it gives %s the mode 0, so its generator could not read the device", name)
	// A generator may choose a mode and a group of its own. Only the vendors with a probe are known to copy the node's.
	case n.probed && d.FileMode != nil && d.FileMode.Perm() != info.Mode().Perm():
		return fmt.Errorf("it gives %s the mode %04o, and the node %04o", name, d.FileMode.Perm(), info.Mode().Perm())
	case n.probed && d.GID != nil && *d.GID != stat.Gid:
		return fmt.Errorf("it gives %s the group %d, and the node %d", name, *d.GID, stat.Gid)
	}
	return nil
}

func hostPath(d *specs.DeviceNode) string { return cmp.Or(d.HostPath, d.Path) }

func deviceNodes(spec *specs.Spec) []*specs.DeviceNode {
	nodes := slices.Clone(spec.ContainerEdits.DeviceNodes)
	for _, device := range spec.Devices {
		nodes = append(nodes, device.ContainerEdits.DeviceNodes...)
	}
	return nodes
}

// makePortable drops a spec's device numbers, and lowers its cdiVersion as far as it can, for older runtimes.
//
// A runtime trusts device numbers as written, and the kernel hands the major of
// /dev/kfd out anew at each boot: a stale one opens some other device to the
// container. Without numbers, the runtime looks them up for each container.
func makePortable(spec *specs.Spec) (err error) {
	for _, d := range deviceNodes(spec) {
		d.Major, d.Minor = 0, 0
	}
	spec.Version, err = specs.MinimumRequiredVersion(spec)
	return err
}

// checkClash looks for another spec that defines one of the same devices. In the same
// folder that makes the device unresolvable, and otherwise /var/run/cdi wins.
func checkClash(h *host.Host, name string, spec *specs.Spec) error {
	own, err := h.LocalLink(name)
	if err != nil {
		return err
	}
	for _, dir := range []string{path.Dir(name), cdilib.DefaultDynamicDir} {
		for _, other := range append(h.Glob(dir+"/*.json"), h.Glob(dir+"/*.yaml")...) {
			if local, err := h.LocalLink(other); err != nil || local == own {
				continue
			}
			// Runtimes ignore a spec that they cannot read.
			rival, err := read(h, other)
			if err != nil || rival.Kind != spec.Kind {
				continue
			}
			for _, device := range rival.Devices {
				if slices.ContainsFunc(spec.Devices, func(d specs.Device) bool { return d.Name == device.Name }) {
					return fmt.Errorf("%s also defines %s=%s, so the runtime could not use %s; remove that file, or turn this step off to keep it",
						other, spec.Kind, device.Name, name)
				}
			}
		}
	}
	return nil
}
