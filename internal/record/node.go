package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/internal/nodelabel"
)

// NodeFormat is the newest version of a node record. Each is written in the lowest version that covers it.
const NodeFormat = format.Newest

// ErrNewerFormat is wrapped by the error about a record that a later release wrote. Such a record is sound, and must be kept.
var ErrNewerFormat = errors.New("upgrade kubectl accel")

// Node is what one bundle remembers about one node, in an annotation on it.
type Node struct {
	FormatVersion int `json:"formatVersion"`

	// Facts and Steps are from the last survey that succeeded. An install that
	// finds nothing new writes nothing, so they may be fresher than SurveyedAt.
	Facts      *protocol.Facts       `json:"facts,omitempty"`
	Steps      []protocol.StepResult `json:"steps,omitempty"`
	SurveyedAt time.Time             `json:"surveyedAt,omitzero"`
	// Boot is the node's boot id at that survey. Unattended says that the record is from a run for named nodes, as the watcher's are.
	// An ordinary run does not write a record only to change these two.
	Boot       string `json:"boot,omitempty" since:"1"`
	Unattended bool   `json:"unattended,omitempty" since:"1"`
	// Host is [HostOf] the node at that survey. A run does not write a record only to add it.
	Host string `json:"host,omitempty" since:"1"`

	// Cards, Resources, Units and Report are what the recipe makes of the facts.
	Cards []Card `json:"cards,omitempty"`
	// Resources lists the names, or prefix*, that the node should advertise.
	// It is empty where no device plugin is placed.
	Resources []string          `json:"resources,omitempty"`
	Units     int64             `json:"units,omitempty"`
	Report    map[string]string `json:"report,omitempty"`
	// NoSmoke says why an ordinary pod cannot get one of the node's devices, if the recipe knows that it cannot.
	NoSmoke string `json:"noSmoke,omitempty" since:"1"`
	// SmokeScheduler names the scheduler that must place a pod for it to get one, unless the default one will do.
	SmokeScheduler string `json:"smokeScheduler,omitempty" since:"1"`
	// Values holds the node's settings of the values that have a caution. A pool or an adopted DaemonSet may give it its own.
	Values map[string]string `json:"values,omitempty" since:"1"`
	// Drift names the host steps that apply to the node and need work.
	Drift []string `json:"drift,omitempty"`
	// RuntimeSteps names the bundle's steps that may be in the node's container runtime.
	RuntimeSteps []string `json:"runtimeSteps,omitempty" since:"2"`
	// Restarts names the runtime steps that wait for the user's consent, to be made or to be undone. They are not in Drift.
	Restarts []string `json:"restarts,omitempty" since:"2"`

	// Inventory is the hash of the last inventory that listed the node, and Roles the groups that it was in.
	Inventory string   `json:"inventory,omitempty"`
	Roles     []string `json:"roles,omitempty"`
	// Labels are the node labels that are ours.
	Labels map[string]OwnedLabel `json:"labels,omitempty"`
	// AdoptedFrom lists, as namespace/name, the other installer's DaemonSets that served the node.
	AdoptedFrom []string `json:"adoptedFrom,omitempty"`
	// Switches are the labels by which the node keeps some of those off.
	Switches Switches `json:"switches,omitempty" since:"2"`
	// Neighbours are the device plugins of others that the last survey found.
	Neighbours []Neighbour `json:"neighbours,omitempty" since:"1"`
	// Prepared says that a host Job may have changed the node.
	Prepared bool `json:"prepared,omitempty"`

	// Revision is the last one that the node reached; zero is none of ours.
	Revision int `json:"revision,omitempty"`
	// Pool names the pool whose settings it reached with that revision.
	Pool string `json:"pool,omitempty" since:"2"`
	// Move is set while the node is between two placements.
	Move *Move `json:"move,omitempty"`
	Outcome
}

// Card counts a node's cards of one of the recipe's devices.
type Card struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// OwnedLabel is a node label that we set.
type OwnedLabel struct {
	Value string `json:"value"`
	// Previous is the value that it replaced, if any.
	Previous *string `json:"previous,omitempty"`
}

// Move is the way back for a node that is being moved. It is written with the
// first change of placement, so that a run that was killed can be finished or undone.
type Move struct {
	From Placement `json:"from,omitempty"`
	// Allocatable is the node's count before the move.
	Allocatable int64 `json:"allocatable,omitempty"`
}

// Outcome is how a node stands with a bundle.
type Outcome struct {
	State State `json:"state,omitempty"`
	// Step is the step that a Pending node is at, or that a Failed one failed in.
	Step Step `json:"step,omitempty"`
	// Reason is a word for scripts, and Message the cause and next step for people.
	Reason  string   `json:"reason,omitempty"`
	Message string   `json:"message,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// State is the short form of an [Outcome].
type State string

// The states.
const (
	// Ready nodes run the revision, and their devices were seen to be allocatable.
	Ready State = "Ready"
	// Discovered nodes have cards, and have only been surveyed.
	Discovered State = "Discovered"
	// NoDevice nodes have none of the bundle's cards.
	NoDevice State = "NoDevice"
	// Skipped nodes were left out for a stated reason.
	Skipped State = "Skipped"
	// Pending nodes have work left.
	Pending State = "Pending"
	// Failed nodes could not be moved.
	Failed State = "Failed"
	// Unknown nodes could not be surveyed.
	Unknown State = "Unknown"
)

// Step is a stage of a node's way through an install.
type Step string

// The steps, in order.
const (
	StepSurvey  Step = "survey"
	StepRestart Step = "restart"
	StepLabel   Step = "label"
	StepPrepare Step = "prepare"
	StepPull    Step = "pull"
	StepPlace   Step = "place"
	StepVerify  Step = "verify"
	StepRevert  Step = "revert"
)

// ReadNode returns a bundle's record on a node, or the zero record if there is none.
//
// A kubelet may write its own node's annotations, but not all of its labels. So
// what a record says of labels that could never be the bundle's is dropped.
func ReadNode(node *corev1.Node, bundle string) (Node, error) {
	key := NodeAnnotation(bundle)
	text, ok := node.Annotations[key]
	if !ok {
		return Node{}, nil
	}
	var rec Node
	if err := decode([]byte(text), NodeFormat, &rec); err != nil {
		if !errors.Is(err, ErrNewerFormat) {
			err = fmt.Errorf("%w; to remove the record from that node: kubectl annotate node %s %s-", err, node.Name, key)
		}
		return Node{}, fmt.Errorf("annotation %s on node %s: %w", key, node.Name, err)
	}
	maps.DeleteFunc(rec.Labels, func(key string, _ OwnedLabel) bool { return nodelabel.Reserved(key) })
	maps.DeleteFunc(rec.Switches, func(_ string, s Switch) bool { return nodelabel.Reserved(s.Label) })
	if rec.Move != nil {
		rec.Move.From = PlacementOf(bundle, rec.Move.From)
	}
	return rec, nil
}

// Encode returns the annotation's value.
func (n Node) Encode() string {
	n.FormatVersion = format.Of(&n)
	data, _ := json.Marshal(n) // no field can fail to encode
	return string(data)
}

// StepResult returns how a host step stood at the last survey, if that checked it.
func (n Node) StepResult(name string) (protocol.StepResult, bool) {
	i := slices.IndexFunc(n.Steps, func(result protocol.StepResult) bool { return result.Name == name })
	if i < 0 {
		return protocol.StepResult{}, false
	}
	return n.Steps[i], true
}

// SameAs reports whether two records differ in nothing but the time of their survey, and a Host that other lacks.
func (n Node) SameAs(other Node) bool {
	n.SurveyedAt = other.SurveyedAt
	if other.Host == "" {
		n.Host = ""
	}
	return n.Encode() == other.Encode()
}

// Platform is a node's os/arch.
func Platform(node *corev1.Node) string {
	return node.Status.NodeInfo.OperatingSystem + "/" + node.Status.NodeInfo.Architecture
}

// HostOf is a hash of a node's machine id, OS image and kernel. A new image changes it, and a plain reboot does not.
func HostOf(node *corev1.Node) string {
	info := &node.Status.NodeInfo
	return Hash([]byte(info.MachineID + "\n" + info.OSImage + "\n" + info.KernelVersion))
}

// HostChanged reports whether a node is known to have another system than at the survey in its record.
func (n *Node) HostChanged(node *corev1.Node) bool { return n.Host != "" && n.Host != HostOf(node) }

// BundlesOn lists the bundles that have a record on a node.
func BundlesOn(node *corev1.Node) []string {
	var names []string
	for key := range node.Annotations {
		if name, ok := strings.CutPrefix(key, nodeAnnotationPrefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// decode reads a stored record, unless a later release wrote it in a format that we would damage.
func decode[T Node | Revision](data []byte, newest int, into *T) error {
	var header struct {
		FormatVersion int `json:"formatVersion"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("the record is damaged: %w", err)
	}
	if header.FormatVersion > newest {
		return fmt.Errorf("the record has format %d but this version of kubectl accel reads up to %d: %w",
			header.FormatVersion, newest, ErrNewerFormat)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the record is damaged: %w", err)
	}
	return nil
}
