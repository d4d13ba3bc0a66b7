package install

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
)

// awaitSigns waits for the objects that the recipe lists under a workload's creates, which show that its program works.
// It waits for one with fromNodes in the wave that moves the nodes, and for any other in its workload's own wave.
func (r *waveRun) awaitSigns(ctx context.Context, wave *plan.Wave) error {
	nodesReport := wave.MovesNodes && slices.ContainsFunc(r.result.Nodes, func(n Node) bool {
		return n.State == StateReady && len(n.Allocatable) > 0
	})
	for _, workload := range r.p.in.Revision.Content.Recipe.Workloads {
		report, inWave := r.result.workload(workload.Name), slices.Contains(wave.Workloads, workload.Name)
		if report == nil || report.State == StateSkipped || !inWave && report.State != StateReady {
			continue
		}
		for _, sign := range workload.Creates {
			if sign.FromNodes && !nodesReport || !sign.FromNodes && !inWave {
				continue
			}
			ref := objects.SignRef(workload.Name, sign)
			waits := func() { r.emit(Event{Bundle: r.name, Workload: workload.Name, Message: "waiting for " + ref.String()}) }
			if err := r.objects.AwaitSign(ctx, ref, waits); err != nil {
				return r.blame(ref, err)
			}
		}
	}
	return nil
}
