package status

import (
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// readable leaves out the Secrets if the history is redacted, since its user may read none and it does not say what they hold.
func readable(history record.History, refs []record.ObjectRef) []record.ObjectRef {
	return slices.DeleteFunc(slices.Clone(refs), func(ref record.ObjectRef) bool { return history.IsRedacted() && ref.IsSecret() })
}

// unchecked words what the report on a bundle leaves out if its history is redacted.
func (s *Snapshot) unchecked(bundle *Bundle) []string {
	latest := s.Histories[bundle.Name].Latest()
	if latest == nil || latest.Redacted == nil {
		return nil
	}
	var list, secrets []string
	for _, ref := range latest.Objects {
		if ref.IsSecret() {
			secrets = append(secrets, ref.Namespace+"/"+ref.Name)
		}
	}
	if len(secrets) > 0 {
		list = append(list, fmt.Sprintf("%s: whether these Secrets exist and hold what they should: %s", bundle.Name, text.SomeOf(secrets)))
	}
	if i := slices.IndexFunc(bundle.Nodes, func(n Node) bool { return n.Revision > latest.Number }); i >= 0 {
		list = append(list, fmt.Sprintf("%s: revision %d, which has no view; %s", bundle.Name, bundle.Nodes[i].Revision, cluster.PublishAdvice))
	}
	return list
}
