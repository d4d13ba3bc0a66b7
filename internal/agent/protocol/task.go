// Package protocol defines what the plugin and the node agent say to each
// other: a [Task] in the agent's one argument, and a [Summary] in its
// termination message.
//
// An agent travels in a bundle and so may be older than the plugin. Within one
// [Version], fields are only ever added.
package protocol

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Version is the version of tasks and summaries.
const Version = 1

// Places inside the agent's container.
const (
	// AgentPath is the agent in its image.
	AgentPath = "/accel-agent"
	// HostRoot is where the node's root file system is mounted.
	HostRoot = "/host"
	// SummaryPath is the container's termination message.
	SummaryPath = "/dev/termination-log"
)

// Action is what a task asks for.
type Action string

// The actions.
const (
	// Survey reads the node's facts and checks the steps. It changes nothing.
	Survey Action = "survey"
	// Apply does the steps that need work.
	Apply Action = "apply"
	// Purge undoes every step that the node's journal holds for the bundle.
	Purge Action = "purge"
	// Recover waits for the node's lock, and settles what an interrupted task left.
	Recover Action = "recover"
	// ChangeRuntime carries out the change of the runtime that a task left on the node, or takes it back. A systemd unit runs it.
	ChangeRuntime Action = "change-runtime"
	// Copy writes the agent to CopyTo, so that containers of other images can run it.
	Copy Action = "copy"
	// Devices lists the devices that the agent's own container was given. It needs no privilege and no host root.
	Devices Action = "devices"
	// Allocatable asks the kubelet for its count of healthy devices, until that is what [Task.Await] wants or the wait is over.
	Allocatable Action = "allocatable"
	// Exit does nothing. Running it proves that the container's image is on the node.
	Exit Action = "exit"
)

// Task is one job for the agent.
type Task struct {
	Version int    `json:"version"`
	Action  Action `json:"action"`
	// Bundle names the owner of the steps.
	Bundle string `json:"bundle,omitempty"`
	// Runtime is the Node's containerRuntimeVersion, such as containerd://2.2.5-k3s1.
	Runtime string `json:"runtime,omitempty"`
	// Cards selects the PCI functions to report. Probes run, and steps are
	// checked, only on a node that has one.
	Cards  []CardFilter `json:"cards,omitempty"`
	Probes []string     `json:"probes,omitempty"`
	Steps  []HostStep   `json:"steps,omitempty"`
	// Only limits a purge to the runtime steps of these names.
	Only []string `json:"only,omitempty"`
	// AllowRestart is the user's consent, for an apply or a purge, to work that [RuntimeWork.NeedsConsent].
	AllowRestart bool `json:"allowRestart,omitempty"`
	// Attempt names the user's run. A change of the runtime that failed is not tried again under the same name, so a
	// task that is repeated after a power cut reports that failure.
	Attempt string `json:"attempt,omitempty"`
	// TimeoutSeconds bounds the whole task, host commands included.
	TimeoutSeconds int    `json:"timeoutSeconds,omitempty"`
	CopyTo         string `json:"copyTo,omitempty"`
	// Listen and Upstream are the host:port addresses of the store's actions.
	Listen   string `json:"listen,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	// Known is the [Facts.Digest] that a [Lookout] compares with.
	Known string `json:"known,omitempty"`
	// Await is what the action [Allocatable] waits for.
	Await *Await `json:"await,omitempty"`
	// Borrowed says that the agent is the store's, which may be of another release than the bundle's.
	Borrowed bool `json:"borrowed,omitempty"`
	// OnHost says that the agent runs on the node itself, not in a container:
	// the node's root is /, the summary goes to standard output, and steps get no facts.
	OnHost bool `json:"onHost,omitempty"`
}

// Await is a count of devices to wait for.
type Await struct {
	// Resources lists names, or prefix*, whose devices are counted together.
	Resources []string `json:"resources"`
	Count     int64    `json:"count"`
	Seconds   int      `json:"seconds,omitempty"`
}

// MatchesAny reports whether a name equals one of the patterns, in which a trailing * matches any suffix.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(name, prefix)
		}
		return pattern == name
	})
}

// CardFilter matches PCI functions by lower-case hex ids. An empty list matches any.
type CardFilter struct {
	Vendor  string   `json:"vendor"`
	Devices []string `json:"devices,omitempty"`
	// Classes holds prefixes.
	Classes []string `json:"classes,omitempty"`
	// Physical leaves out virtual functions.
	Physical bool `json:"physical,omitempty"`
}

// MaxTaskSize is the longest encoded task. It is Linux's limit on one argument.
const MaxTaskSize = 128<<10 - 1

// EncodeTask returns the agent's argument, with the version filled in. It holds
// only letters, digits, - and _, so neither the kubelet, which expands $(VAR),
// nor systemd changes it. Equal tasks give equal arguments.
func EncodeTask(t Task) (string, error) {
	t.Version = Version
	data, err := json.Marshal(t)
	if err != nil {
		return "", fmt.Errorf("encoding the %s task: %w", t.Action, err)
	}
	arg := base64.RawURLEncoding.EncodeToString(data)
	if len(arg) > MaxTaskSize {
		return "", fmt.Errorf("the %s task takes %d bytes and the limit is %d: use fewer or smaller host steps",
			t.Action, len(arg), MaxTaskSize)
	}
	return arg, nil
}

// DecodeTask reads what [EncodeTask] wrote.
func DecodeTask(arg string) (Task, error) {
	data, err := base64.RawURLEncoding.DecodeString(arg)
	var head struct{ Version int }
	if err != nil || json.Unmarshal(data, &head) != nil || head.Version < 1 {
		return Task{}, errors.New("the argument is not a task: the agent is started by kubectl accel, not by hand")
	}
	if head.Version > Version {
		return Task{}, fmt.Errorf("the task has version %d and the bundle's agent knows %d: build the bundle again with this release",
			head.Version, Version)
	}
	var t Task
	if err := json.Unmarshal(data, &t); err != nil {
		return Task{}, fmt.Errorf("reading the task: %w", err)
	}
	return t, nil
}
