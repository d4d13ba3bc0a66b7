package record

import corev1 "k8s.io/api/core/v1"

// Stands reports whether a revision's rollout has ended, so that the watcher may set up a node from it.
func (r *Revision) Stands() bool {
	return r.State == RevisionDeployed || r.State == RevisionPartial && r.RanThrough
}

// Rebooted reports whether a node is known to have booted since the survey in its record.
func (n *Node) Rebooted(node *corev1.Node) bool {
	return n.Boot != "" && n.Boot != node.Status.NodeInfo.BootID
}
