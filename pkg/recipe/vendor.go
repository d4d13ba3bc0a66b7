package recipe

import (
	"errors"
	"fmt"
)

// Import adds to a workload the objects of a manifest that the vendor ships in an archive.
type Import struct {
	// When selects the import.
	When Condition `json:"when,omitempty" since:"1"`
	// Archive is the input, a zip or a tar. It is read for the first of the bundle's platforms.
	Archive string `json:"archive" since:"1"`
	// Path is the manifest in the archive.
	Path string `json:"path" since:"1"`
	// Omit lists kinds to leave out, such as those that the workload's own manifests replace.
	Omit Strings `json:"omit,omitempty" since:"1"`
}

// Replacement changes a text inside the data of a ConfigMap, where a merge cannot reach.
type Replacement struct {
	// Old must occur in the data.
	Old string `json:"old" scope:"literal" since:"2"`
	// New replaces Old.
	New string `json:"new" scope:"literal" since:"2"`
}

// Sign is an object that a workload's program makes once it works.
type Sign struct {
	// APIVersion is the object's group and version.
	APIVersion string `json:"apiVersion" since:"2"`
	// Kind is the object's kind.
	Kind string `json:"kind" since:"2"`
	// Namespace is empty for an object of the whole cluster.
	Namespace string `json:"namespace,omitempty" since:"2"`
	// Name is the object's name.
	Name string `json:"name" since:"2"`
	// FromNodes says that the object is made from what the nodes report. An install waits for it after the nodes, and only if a node
	// offers devices.
	FromNodes bool `json:"fromNodes,omitempty" since:"2"`
}

// SmokeRule says how a pod gets a device on the nodes where an ordinary one cannot.
type SmokeRule struct {
	// When selects the nodes.
	When Condition `json:"when" scope:"node" since:"1"`
	// SchedulerName names the scheduler that must place the pod.
	SchedulerName string `json:"schedulerName" scope:"fixed" since:"1"`
}

func (i *Import) validate() error {
	return errors.Join(atKey("archive", checkInputName(i.Archive)), atKey("path", checkInputName(i.Path)))
}

func (w *Workload) checkSources() error {
	switch {
	case w.Manifests == "" && len(w.Imports) == 0:
		return atKey("manifests", errors.New("this key is required, unless the workload has imports"))
	case len(w.Creates) > 0 && !w.ServesCluster():
		return atKey("creates", errors.New("this key is for a workload with scope: cluster; a node is judged by its devices"))
	}
	return atKey("manifests", checkInputName(w.Manifests))
}

func (p *Patch) checkReplace() error {
	if len(p.Replace) > 0 && p.Kind != "ConfigMap" {
		return atKey("replace", errors.New("this key is for a patch with kind: ConfigMap; use merge"))
	}
	return nil
}

// ServesCluster reports whether the check is made once, and not for each node.
func (c *Check) ServesCluster() bool { return c.Scope == ScopeCluster }

// limit hides node facts from a check of the cluster.
func (c *Check) limit(s scope, _ field) scope {
	s.node = s.node && !c.ServesCluster()
	return s
}

func (c *Check) checkScope() error {
	switch {
	case c.Scope == "" || c.Scope == ScopeNode:
		c.Scope = "" // The default needs no newer format.
		return nil
	case c.ServesCluster() && c.Action == ActionSkip:
		return atKey("action", fmt.Errorf("a check of the cluster has no node to skip; use %s or %s", ActionNote, ActionStop))
	}
	return atKey("scope", oneOf(c.Scope, ScopeNode, ScopeCluster))
}

func (d *DeploymentMatch) validate() error {
	if (d.Namespace == "") != (d.Name == "") || d.Name == "" && len(d.Contains) == 0 {
		return errors.New("give both namespace and name, or neither and a text under contains")
	}
	return nil
}
