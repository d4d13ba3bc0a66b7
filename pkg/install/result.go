package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Result is what a run did, or would do, with one bundle.
type Result struct {
	Name    string        `json:"name"`
	Version string        `json:"version,omitempty"`
	Digest  digest.Digest `json:"digest,omitempty"`
	// PreviousVersion is the version of the revision before, if this run changes it.
	PreviousVersion string `json:"previousVersion,omitempty"`
	// Revision is the revision that the run recorded, or found in place.
	Revision int `json:"revision,omitempty"`
	// RollbackTo is the revision that Revision returns to, if it is a rollback.
	RollbackTo *int `json:"rollbackTo,omitempty"`
	// Planned says that this is a plan, and nothing of it has been done.
	Planned bool `json:"planned"`
	// Changed says whether anything was, or would be, written.
	// A plan that has a node in [StateUnknown] cannot rule that out, and says true.
	Changed bool `json:"changed"`
	// Scope is nil if every node is in scope.
	Scope *Scope `json:"scope,omitempty"`
	// Nodes are the nodes in scope, by name.
	Nodes []Node `json:"nodes"`
	// Workloads are those that serve the cluster, or that run pods or webhooks beside their DaemonSets, in the order of applying.
	Workloads []Workload `json:"workloads,omitempty"`
	// OutOfScope lists the other nodes that have the bundle's cards, or were never surveyed for them, as they stand.
	OutOfScope []Node `json:"outOfScope,omitempty"`
	// NeedRuntimeRestart names the nodes whose container runtime is left as it is, for want of [RunOptions.AllowRuntimeRestart].
	NeedRuntimeRestart []string `json:"needRuntimeRestart,omitempty"`
	// Defaults lists the values that nobody set, and that change.
	Defaults []DefaultChange `json:"defaults,omitempty"`
	// Objects lists the objects that change.
	Objects []Change `json:"objects,omitempty"`
	// Unjudged lists, in a plan, the objects that the cluster may yet refuse. The run asks again just before it applies each.
	Unjudged []Unjudged `json:"unjudged,omitempty"`
	// Unchecked words, in a plan, what the user lacks the rights to look at.
	Unchecked []string `json:"unchecked,omitempty"`
	// Moves compares, in a plan, each DaemonSet that nodes leave with the one that they join.
	Moves []Move `json:"moves,omitempty"`
	// Differs lists what others have added to the bundle's objects, and the run leaves there.
	Differs []Difference `json:"differs,omitempty"`
	// Also words the changes that are to no node and no object of the bundle: to its history, its registry or the store.
	Also  []string `json:"also,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Undo is the rollback or uninstall that [Options.Atomic] set off.
	Undo *Result `json:"undo,omitempty"`
}

// Scope is the limit on the nodes that a run works on.
type Scope struct {
	Selector string `json:"selector,omitempty"`
	// Inventory says that only the hosts of an inventory are in scope.
	Inventory bool `json:"inventory,omitempty"`
	// Remembered says that the limit comes from an earlier run.
	Remembered bool `json:"remembered"`
}

// String words the scope as the user gave it.
func (s Scope) String() string {
	scope := record.Scope{Selector: s.Selector}
	if s.Inventory {
		scope.Inventory = "given"
	}
	return scope.String()
}

// DefaultChange is a value whose default is not what an earlier revision had.
type DefaultChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Move is a change of DaemonSet that some nodes make.
type Move struct {
	Nodes []string `json:"nodes"`
	From  string   `json:"from"`
	To    string   `json:"to"`
	// Diff is a unified diff. It shows the whole of To if From has been deleted.
	Diff string `json:"diff"`
}

// Difference is what one program has added to an object.
type Difference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// By is the program's name as a field manager.
	By     string   `json:"by"`
	Fields []string `json:"fields"`
}

// Node is how one node stands.
type Node struct {
	Name  string `json:"name"`
	Cards []Card `json:"cards,omitempty"`
	// Pool names the pool whose settings the node has, or in a plan is to get.
	Pool string `json:"pool,omitempty"`
	// Allocatable counts the bundle's resources that the node advertises.
	Allocatable map[string]int64 `json:"allocatable,omitempty"`
	State       State            `json:"state"`
	// Reason is a word for scripts. Message gives the cause and the next step.
	Reason  string   `json:"reason,omitempty"`
	Message string   `json:"message,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// Report holds the facts that the recipe shows, such as the driver's version.
	Report map[string]string `json:"report,omitempty"`
	// Actions says what is done to the node.
	Actions []string `json:"actions,omitempty"`
	// Changes says what came of them on the host.
	Changes []string `json:"changes,omitempty"`
}

// ReasonHeldBack is the reason of a node that was labelled, but not moved since the rollout had stopped.
const ReasonHeldBack = "HeldBack"

// Card counts a node's cards of one kind.
type Card struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// State is how a node or a workload ended.
type State string

// The states.
const (
	// StateReady nodes run the revision, and their devices are allocatable.
	StateReady State = "Ready"
	// StateDiscovered nodes have cards, and were only surveyed.
	StateDiscovered State = "Discovered"
	// StateNoDevice nodes have none of the bundle's cards.
	StateNoDevice State = "NoDevice"
	// StateSkipped nodes were left out for a stated reason.
	StateSkipped State = "Skipped"
	// StatePending nodes have work left.
	StatePending State = "Pending"
	// StateFailed nodes could not be moved.
	StateFailed State = "Failed"
	// StateUnknown nodes could not be surveyed.
	StateUnknown State = "Unknown"
	// StateDegraded nodes are out of scope. They serve devices, but have lost something since they were ready.
	StateDegraded State = "Degraded"
	// StateRemoved nodes have been cleared by an uninstall.
	StateRemoved State = "Removed"
)

// Change is what happens to one object.
type Change struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Action    Action `json:"action"`
	// Diff is a unified diff, in a plan. A new DaemonSet is compared with the
	// one that its nodes leave. The data of Secrets is masked.
	Diff string `json:"diff,omitempty"`
}

// Action is the kind of a [Change].
type Action string

// The actions.
const (
	ActionCreate Action = "create"
	ActionUpdate Action = "update"
	ActionDelete Action = "delete"
	// ActionRecreate deletes an object that cannot be patched, and makes it again.
	ActionRecreate Action = "recreate"
	// ActionAdopt takes over another installer's object, and ActionRestore gives it back.
	ActionAdopt   Action = "adopt"
	ActionRestore Action = "restore"
)

func newResult(rev *record.Revision) *Result {
	content := &rev.Content
	return &Result{
		Name: content.Name(), Version: content.Lock.Version, Digest: digest.Digest(content.Digest),
		Revision: rev.Number, RollbackTo: rev.RollbackTo, Nodes: []Node{},
	}
}

func newChange(ref record.ObjectRef, action objects.Action) Change {
	return Change{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Action: Action(action)}
}

// newNode reports a node's record. live is nil for a node that is gone.
func newNode(name string, rec *record.Node, live *corev1.Node, resources []string) Node {
	node := Node{Name: name, State: State(rec.State), Reason: rec.Reason, Message: rec.Message, Notes: rec.Notes, Report: rec.Report}
	node.Pool = rec.Pool
	for _, card := range rec.Cards {
		node.Cards = append(node.Cards, Card(card))
	}
	if live != nil {
		node.Allocatable = record.Counts(live.Status.Allocatable, resources)
	}
	return node
}

// fail marks a node as failed, for the reason that err has.
func (n *Node) fail(err error) {
	failure := health.AsFailure(err)
	n.State, n.Reason, n.Message = StateFailed, failure.Reason, failure.Message
}

func (r *Result) add(ref record.ObjectRef, action objects.Action) {
	r.Objects, r.Changed = append(r.Objects, newChange(ref, action)), true
}

// addNodes reports more nodes, and keeps all in the order of their names.
func (r *Result) addNodes(nodes []Node) {
	r.Nodes = append(r.Nodes, nodes...)
	slices.SortFunc(r.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
}

// also reports a change that is to no node and no object.
func (r *Result) also(change string) { r.Also, r.Changed = append(r.Also, change), true }

// has reports whether a node is in one of the states.
func (r *Result) has(states ...State) bool {
	return slices.ContainsFunc(r.Nodes, func(n Node) bool { return slices.Contains(states, n.State) })
}

// verdict turns the states of the workloads and the nodes into the run's error.
func (r *Result) verdict() error {
	var bad, held []string
	good := 0
	for i := range r.Nodes {
		switch node := &r.Nodes[i]; node.State {
		case StateFailed, StateUnknown, StateDegraded:
			bad = append(bad, node.Name)
		case StatePending:
			held = append(held, node.Name)
		case StateReady, StateDiscovered, StateRemoved:
			good++
		case StateNoDevice, StateSkipped:
		}
	}
	detail := text.SomeOf(bad)
	if len(bad) == 0 {
		detail = text.SomeOf(held)
	} else if len(held) > 0 {
		detail += fmt.Sprintf("; %d more held back", len(held))
	}
	switch err := r.workloadVerdict(); {
	case err != nil && len(bad) > 0:
		return fmt.Errorf("%w; it also failed on %s", err, detail)
	case err != nil:
		return err
	case len(bad)+len(held) == 0:
		return nil
	case good == 0:
		return fmt.Errorf("%s failed on %s", r.Name, detail)
	default:
		return fmt.Errorf("%s %w: %s", r.Name, ErrPartial, detail)
	}
}
