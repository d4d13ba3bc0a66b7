package clusterstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// reasonUnsupported is a node on which the agent cannot start without a registry.
const reasonUnsupported = "StoreUnsupported"

const useARegistry = "For such nodes, use a registry: give --registry."

// base is what the agent runs on, on some nodes.
type base struct {
	Arch string `json:"arch"`
	// Image is on the node already. It is only a root file system: nothing in it runs.
	Image string `json:"image"`
	// Lib64 says that the node's programs need its /lib64.
	Lib64 bool `json:"lib64,omitempty"`
}

func (b base) hash() string { return record.Hash(fmt.Append(nil, b.Arch, " ", b.Image, " ", b.Lib64)) }

// lender finds images to borrow.
type lender struct {
	// image is the user's choice.
	image string
	// usual holds the commonest pause image for each runtime version, and under "" that of the cluster.
	usual map[string]string
}

func newLender(nodes []*corev1.Node, image string) lender {
	counts := map[string]map[string]int{}
	for _, node := range nodes {
		pause := pauseImage(node)
		if pause == "" {
			continue
		}
		for _, key := range []string{"", node.Status.NodeInfo.ContainerRuntimeVersion} {
			if counts[key] == nil {
				counts[key] = map[string]int{}
			}
			counts[key][pause]++
		}
	}
	l := lender{image: image, usual: map[string]string{}}
	for key, count := range counts {
		l.usual[key] = slices.MaxFunc(slices.Sorted(maps.Keys(count)), func(a, b string) int { return count[a] - count[b] })
	}
	return l
}

// awaitLender gives the nodes of a new cluster time to list their images, which kubelets look at every 30 seconds.
func (s *Store) awaitLender(ctx context.Context, view *cluster.View) (lender, error) {
	s.state.Image = cmp.Or(s.opts.Image, s.state.Image)
	giveUp := time.Now().Add(min(45*time.Second, s.timeout()))
	for waited := false; ; waited = true {
		l := newLender(view.Nodes(), s.state.Image)
		l.usual[""] = cmp.Or(l.usual[""], s.state.Base.Image)
		if l.image != "" || l.usual[""] != "" || time.Now().After(giveUp) {
			return l, nil
		}
		if !waited {
			s.note("waiting for a node to list its pause image")
		}
		if err := cluster.Sleep(ctx, 500*time.Millisecond); err != nil {
			return l, err
		}
	}
}

// baseOf picks a node's base, or says why the node can have none.
func (l lender) baseOf(node *corev1.Node) (base, error) {
	info := &node.Status.NodeInfo
	system := strings.ToLower(info.OSImage)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(system, word) })
	}
	switch {
	case info.OperatingSystem != "linux" || info.Architecture != "amd64" && info.Architecture != "arm64":
		return base{}, health.Failf(reasonUnsupported, "there is no agent for %s/%s", info.OperatingSystem, info.Architecture)
	case has("talos", "bottlerocket", "nixos"):
		return base{}, health.Failf(reasonUnsupported,
			"with no registry the agent is unpacked by the node's own sh, and %s has none in the usual place. %s", info.OSImage, useARegistry)
	}
	// A node lists only its 50 largest images, so on a busy one the pause image shows only on its peers.
	b := base{
		Arch:  info.Architecture,
		Image: cmp.Or(l.image, pauseImage(node), l.usual[info.ContainerRuntimeVersion], l.usual[""]),
		Lib64: !has("alpine") && (info.Architecture == "amd64" || !has("debian", "ubuntu")),
	}
	if b.Image == "" {
		return base{}, health.Failf(reasonUnsupported, "with no registry the agent runs on the node's pause image, "+
			"and no node lists one. Give the name of that image, or of another image that all nodes have, "+
			"with --store-image ('crictl images' on a node shows them)")
	}
	return b, nil
}

// pauseImage returns the newest pause image that a node lists, by tag if it has one.
func pauseImage(node *corev1.Node) string {
	var best string
	newest := version.MajorMinor(0, 0)
	for _, image := range node.Status.Images {
		for _, reference := range image.Names {
			last, _, _ := strings.Cut(path.Base(reference), "@")
			repository, tag, _ := strings.Cut(last, ":")
			if !slices.Contains(strings.Split(repository, "-"), "pause") { // also rancher/mirrored-pause and pause-amd64
				continue
			}
			release, err := version.ParseGeneric(tag)
			if err != nil {
				release = version.MajorMinor(0, uint(min(len(tag), 1)))
			}
			if best == "" || newest.LessThan(release) {
				best, newest = reference, release
			}
		}
	}
	return best
}
