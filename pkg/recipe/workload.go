package recipe

import "encoding/json"

// Workload is a set of Kubernetes objects. Its DaemonSets are rendered for,
// and placed on, each node that has a device and passes When and Skip. Its
// other objects are applied once, if some node takes the workload. With
// scope: cluster, all of its objects are applied once, if it passes When and Skip.
type Workload struct {
	// Name identifies the workload in reports and in install flags. Workloads
	// may share a name if their conditions on build values leave only one.
	Name string `json:"name" scope:"literal"`
	// Manifests is a folder of YAML or a kustomization, relative to the recipe.
	Manifests string `json:"manifests,omitempty" scope:"build"`
	// Imports add the objects of manifests that are among the inputs. A bundle holds the objects, and not this key.
	Imports []Import `json:"imports,omitempty" scope:"platform" since:"1"`
	// Scope is node, the default, or cluster. A workload with scope cluster cannot use node facts.
	Scope WorkloadScope `json:"scope,omitempty" scope:"literal" since:"2"`
	// After names the workloads that must be healthy before this one is applied. It is removed before them.
	After Strings `json:"after,omitempty" scope:"literal" since:"2"`
	// StartsEarly says that the workload's pods need no host step. A node that runs nothing of the bundle gets them during its host steps.
	StartsEarly bool `json:"startsEarly,omitempty" scope:"literal" since:"1"`
	// Creates lists objects that the workload's program makes. It is healthy only once they exist.
	Creates []Sign `json:"creates,omitempty" scope:"fixed" since:"2"`
	// When selects the nodes.
	When Condition `json:"when,omitempty" scope:"node"`
	// Skip leaves nodes out, with a reason.
	Skip []Skip `json:"skip,omitempty" scope:"node"`
	// Patches adapt the objects, in order. Only those on a DaemonSet see node facts.
	Patches []Patch `json:"patches,omitempty" scope:"node"`
	// Replaces describes DaemonSets from other installers that do this workload's job.
	Replaces []Predecessor `json:"replaces,omitempty" scope:"node"`
	// Operators lists the vendors' operators that can be told to stop doing this workload's job.
	Operators []Operator `json:"operators,omitempty" scope:"fixed" since:"2"`
}

// Patch changes a workload's objects.
type Patch struct {
	// When selects the patch.
	When Condition `json:"when,omitempty" scope:"node"`
	// Kind selects objects; the default is DaemonSet.
	Kind string `json:"kind,omitempty" scope:"fixed"`
	// Name selects objects; the default is every one of the kind.
	Name string `json:"name,omitempty" scope:"fixed"`
	// Args are flags for the first container. Each replaces an earlier flag of its name.
	Args Strings `json:"args,omitempty" scope:"node"`
	// Merge is a strategic merge patch, written inline. A string that is only ${name} takes the value's type; other strings stay strings.
	Merge json.RawMessage `json:"merge,omitempty" scope:"node"`
	// Replace changes texts inside the data of a ConfigMap.
	Replace []Replacement `json:"replace,omitempty" scope:"fixed" since:"2"`
}

// Predecessor describes DaemonSets that install refuses to run beside, and
// that install --adopt takes over. Their flags, environment and tolerations
// carry over to the nodes that they served.
type Predecessor struct {
	// Namespace holds the DaemonSets; empty means any.
	Namespace string `json:"namespace,omitempty" scope:"fixed"`
	// PodLabels are labels of their pod template.
	PodLabels map[string]string `json:"podLabels,omitempty" scope:"fixed"`
	// Container names a container of those DaemonSets. Its settings are carried over, and the other containers are dropped.
	Container string `json:"container,omitempty" scope:"fixed" since:"2"`
	// Script is the path of a script in that container which does no more than start the program.
	Script string `json:"script,omitempty" scope:"fixed" since:"2"`
	// Switch is a label in their node selector that their owner lets people set to false.
	// Nodes leave such a DaemonSet by that label, and it is never edited.
	Switch string `json:"switch,omitempty" scope:"fixed" since:"2"`
	// Flags says how flags carry over; the first rule that holds is used. Where rules are given, a flag that has no rule stops the
	// takeover.
	Flags []FlagRule `json:"flags,omitempty" scope:"node"`
	// DropEnv lists environment variables that are not carried over.
	DropEnv Strings `json:"dropEnv,omitempty" scope:"fixed"`
	// DropMounts lists host paths that the workload does not need. Any other volume that it lacks stops the takeover. A trailing * matches
	// any suffix.
	DropMounts Strings `json:"dropMounts,omitempty" scope:"fixed"`
}

// FlagRule says how some of a predecessor's flags carry over. By default they are kept as they are.
type FlagRule struct {
	// When selects the rule.
	When Condition `json:"when,omitempty" scope:"node"`
	// Names lists the flags, without dashes.
	Names Strings `json:"names" scope:"fixed"`
	// Env is an environment variable that the program reads in place of the flags. It is treated as the first of them.
	Env string `json:"env,omitempty" scope:"fixed" since:"2"`
	// Needs names an install value that stands for what the flags set, but cannot be read from them. The takeover stops unless the user
	// set it.
	Needs string `json:"needs,omitempty" scope:"fixed" since:"2"`
	// Drop leaves the flags out.
	Drop bool `json:"drop,omitempty"`
	// Value names an install value that takes the flag's setting on the nodes that are taken over, unless the user set it.
	Value string `json:"value,omitempty" scope:"fixed"`
	// Absent is the setting that Value takes when the DaemonSet that is taken over lacks the flag.
	Absent string `json:"absent,omitempty" scope:"fixed"`
	// RenamesResources stops the takeover if the user set Value to something else.
	RenamesResources bool `json:"renamesResources,omitempty"`
}
