package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/objects"
)

// cautions words what a plan does that the user may not expect of it.
func (s *session) cautions(ctx context.Context, p *prepared) []string {
	var notes []string
	for _, step := range p.steps {
		switch {
		case step.Ref.IsDaemonSet() && len(step.Editors) > 0:
			notes = append(notes, fmt.Sprintf("%s was edited (by %s). What the bundle sets is put back, and what was added lasts only until the next change of the workload; --patch keeps it.",
				step.Ref, strings.Join(step.Editors, ", ")))
		case step.Action == objects.Create && step.Ref.Kind == "NetworkPolicy" && s.isolatesAdopted(ctx, p, step.Ref.Namespace):
			notes = append(notes, fmt.Sprintf("%s is new to the adopted workload, and shuts out whoever it does not name. 'kubectl accel inspect' lists the values that widen it or turn it off.", step.Ref))
		}
	}
	return notes
}

// isolatesAdopted reports whether a network policy would be the first in a namespace that
// is being taken over. Policies add up, so beside another one it shuts nobody out.
func (s *session) isolatesAdopted(ctx context.Context, p *prepared, namespace string) bool {
	if !slices.ContainsFunc(p.plan.Hold, func(ds appsv1.DaemonSet) bool { return ds.Namespace == namespace }) {
		return false
	}
	policies, err := s.cluster.Client.NetworkingV1().NetworkPolicies(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err != nil || len(policies.Items) == 0 // whoever may not look is told anyway
}
