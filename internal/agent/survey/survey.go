// Package survey reads a node's facts: its cards, its operating system, and the
// runtime that its kubelet uses. It changes nothing.
package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/probe"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Node returns the node's facts, with the cards that the task selects.
func Node(ctx context.Context, h *host.Host, task protocol.Task) (*protocol.Facts, error) {
	cards, err := findCards(h, task.Cards)
	if err != nil {
		return nil, err
	}
	facts := &protocol.Facts{Cards: count(cards), OS: readOS(h)}
	processes := listProcesses(h)
	kubelet := findKubelet(h, processes)
	facts.KubeletRoot = resolved(h, kubelet.root)
	facts.Runtime = findRuntime(h, task.Runtime, kubelet, processes)
	if len(cards) == 0 {
		return facts, nil
	}
	facts.Vendor = map[string]string{}
	for _, name := range task.Probes {
		run, err := probe.Lookup(name)
		if err != nil {
			return nil, err
		}
		found, err := run(ctx, h, cards)
		if err != nil {
			return nil, fmt.Errorf("probe %s: %w", name, err)
		}
		maps.Copy(facts.Vendor, found)
	}
	return facts, nil
}

func findCards(h *host.Host, filters []protocol.CardFilter) ([]host.PCIFunction, error) {
	if len(filters) == 0 {
		return nil, nil
	}
	functions, err := h.PCIFunctions(func(vendor string) bool {
		return slices.ContainsFunc(filters, func(f protocol.CardFilter) bool { return f.Vendor == vendor })
	})
	return slices.DeleteFunc(functions, func(card host.PCIFunction) bool {
		return !slices.ContainsFunc(filters, func(f protocol.CardFilter) bool { return matches(f, card) })
	}), err
}

func matches(f protocol.CardFilter, card host.PCIFunction) bool {
	return f.Vendor == card.Vendor && (!f.Physical || !card.Virtual) &&
		(len(f.Devices) == 0 || slices.Contains(f.Devices, card.Device)) &&
		(len(f.Classes) == 0 || slices.ContainsFunc(f.Classes, func(prefix string) bool { return strings.HasPrefix(card.Class, prefix) }))
}

func count(cards []host.PCIFunction) []protocol.Cards {
	var kinds []protocol.Cards
	index := map[protocol.Cards]int{}
	for _, card := range cards {
		kind := protocol.Cards{Vendor: card.Vendor, Device: card.Device, Class: card.Class, Subsystem: card.Subsystem, Driver: card.Driver}
		if _, seen := index[kind]; !seen {
			index[kind] = len(kinds)
			kinds = append(kinds, kind)
		}
		kinds[index[kind]].Count++
	}
	return kinds
}

// resolved returns name free of symbolic links, which a pod that mounts its folder could not follow.
func resolved(h *host.Host, name string) string {
	real, err := h.Resolve(name)
	if err != nil || !protocol.IsCleanPath(real) {
		return ""
	}
	return real
}
