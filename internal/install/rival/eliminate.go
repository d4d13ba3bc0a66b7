package rival

import (
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// unexplained reports whether the node advertises the bundle's devices, and no plugin is known to be the cause.
func (q *inquiry) unexplained(plugins []Plugin) bool {
	return !q.Placed && record.Total(q.Node.Status.Allocatable, q.Content.Resources()) > 0 &&
		!slices.ContainsFunc(plugins, func(p Plugin) bool { return p.serves == ours })
}

// eliminate judges the plugins that say nothing of themselves, by what is left for them to serve.
func (q *inquiry) eliminate(plugins []Plugin) {
	unexplained := q.unexplained(plugins)
	var listening, silent []*Plugin
	for i := range plugins {
		switch p := &plugins[i]; {
		case p.gone && !unexplained:
			p.serves = nothing
		case p.serves != unknown && p.serves != probablyOurs:
		case p.Listens():
			listening = append(listening, p)
		default:
			silent = append(silent, p)
		}
	}
	if unexplained {
		q.explainCount(listening, silent)
		return
	}
	served := q.Placed || record.Total(q.Node.Status.Capacity, q.Content.Resources()) > 0
	if len(listening) <= len(q.spare) || !served {
		settle(listening, another)
	}
	if len(listening)+len(silent) <= q.spare.vendors() {
		settle(silent, another)
	}
	if q.Sockets != nil || !q.Placed {
		// One that is named after the vendor may only be waiting for its driver.
		settle(slices.DeleteFunc(silent, func(p *Plugin) bool { return p.serves != unknown }), nothing)
	}
}

// explainCount looks for the plugin that makes the node advertise the bundle's devices. Each plugin that it leaves unsettled may be the
// one.
func (q *inquiry) explainCount(listening, silent []*Plugin) {
	if q.Sockets == nil {
		return
	}
	suspects := silent
	if len(listening) > 0 {
		suspects = listening
		settle(slices.DeleteFunc(silent, func(p *Plugin) bool { return p.serves != unknown }), nothing)
	}
	switch {
	case len(suspects) == 1 && len(q.spare) == 0 && !suspects[0].gone:
		suspects[0].serves = ours
	case len(listening) == 0 && len(silent) <= q.spare.vendors():
		// Nothing listens for our resources, so the count is left over.
		settle(silent, another)
	}
}

func settle(plugins []*Plugin, as serves) {
	for _, p := range plugins {
		p.serves = as
	}
}
