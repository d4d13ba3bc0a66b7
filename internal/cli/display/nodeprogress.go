package display

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// maxLiveRows keeps the live view inside a small terminal.
const maxLiveRows = 12

// NodeProgress shows where each node is: as a block that is redrawn on a
// terminal, and as plain lines elsewhere.
type NodeProgress struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	blobs    *BlobProgress

	// step is the step that the whole run has reached.
	step                install.Step
	total, done, failed int
	active              map[string]activeNode
	lastLine            time.Time
	// causes holds each cause that has been seen, for any bundle, and printed counts those that were printed.
	causes  text.ByCause[struct{}]
	printed int

	// drawn is how many lines the block on the terminal has.
	drawn int
	// redraw is nil while no block is shown.
	redraw *time.Timer
}

type activeNode struct {
	step  install.Step
	since time.Time
}

// NewNodeProgress returns a view that writes to out. Its methods may be called from several goroutines.
func NewNodeProgress(out io.Writer) *NodeProgress {
	return &NodeProgress{
		out: out, terminal: IsTerminal(out), blobs: NewBlobProgress(out, "Copying"), active: map[string]activeNode{},
		causes: text.ByCause[struct{}]{},
	}
}

// UpdateBlobs shows an event of the copy that brings a bundle within reach of the nodes.
func (v *NodeProgress) UpdateBlobs(e bundle.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.clear()
	v.blobs.Update(e)
}

// Update shows an event of the run.
func (v *NodeProgress) Update(e install.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.blobs.Close()
	few := v.total <= maxNodeRows
	switch {
	case e.Warning:
		v.println("Warning: " + e.Message)
	case e.Node == "" && e.Step != "":
		v.step, v.total, v.done, v.failed = e.Step, e.Nodes, 0, 0
		clear(v.active)
		v.println(fmt.Sprintf("%s: %s %s", e.Bundle, describeRunStep(e.Step), countOf(e.Nodes, "node")))
	case e.Workload != "" && e.State != "":
		v.println(fmt.Sprintf("%s: workload %s: %s", e.Bundle, e.Workload, e.State))
	case e.Node == "":
		v.println(strings.TrimPrefix(e.Bundle+": "+e.Message, ": "))
	case e.State != "":
		v.finishNode(e, few)
	case e.Step != "":
		v.active[e.Node] = activeNode{e.Step, time.Now()}
		if !v.terminal && few && e.Step != install.StepSurvey && e.Step != install.StepRemove {
			v.println(fmt.Sprintf("  %s: %s", e.Node, describeNodeStep(e.Step)))
		}
	case few:
		v.println(fmt.Sprintf("  %s: %s", e.Node, e.Message))
	}
	if v.terminal && v.redraw == nil && len(v.active) > 0 {
		v.redraw = time.AfterFunc(0, v.tick)
	}
}

func (v *NodeProgress) finishNode(e install.Event, few bool) {
	delete(v.active, e.Node)
	v.done++
	switch {
	case e.State == install.StateFailed || e.State == install.StateUnknown:
		v.failed++
		// The result has each cause in full and with all its nodes, so the first line of a new one is enough here.
		cause, _, _ := strings.Cut(e.Message, "\n")
		_, known := v.causes.File(struct{}{}, cause, e.Node)
		switch {
		case !known && v.printed < maxNodeRows:
			v.printed++
			v.println(fmt.Sprintf("  %s: failed: %s", e.Node, cause))
		case few:
			v.println(fmt.Sprintf("  %s: failed", e.Node))
		}
	case v.step == install.StepRestart:
		v.println(fmt.Sprintf("  %s: %s", e.Node, e.Message))
	case few && v.step != install.StepSurvey:
		v.println(fmt.Sprintf("  %s: %s", e.Node, e.State))
	case !v.terminal && time.Since(v.lastLine) >= heartbeat:
		v.println(v.tally())
	}
}

func (v *NodeProgress) tally() string {
	tally := fmt.Sprintf("  %d of %d done", v.done, v.total)
	if v.failed > 0 {
		tally += fmt.Sprintf(", %d failed", v.failed)
	}
	return tally
}

// println prints a line that stays, above the block.
func (v *NodeProgress) println(line string) {
	v.clear()
	fmt.Fprintln(v.out, line)
	v.lastLine = time.Now()
}

func (v *NodeProgress) clear() {
	if v.drawn > 0 {
		fmt.Fprintf(v.out, "\x1b[%dA\x1b[J", v.drawn)
		v.drawn = 0
	}
}

func (v *NodeProgress) tick() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.redraw == nil {
		return
	}
	if len(v.active) == 0 {
		v.clear()
		v.redraw = nil
		return
	}
	width := 80
	if file, ok := v.out.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			width = columns
		}
	}
	// One write replaces the block, so that it does not flicker.
	var frame strings.Builder
	if v.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA", v.drawn)
	}
	lines := v.block(time.Now())
	for _, line := range lines {
		frame.WriteString(line[:min(len(line), width-1)] + "\x1b[K\n")
	}
	fmt.Fprint(v.out, frame.String(), "\x1b[J")
	v.drawn = len(lines)
	v.redraw.Reset(150 * time.Millisecond)
}

// block lists the nodes that have been at their step longest, and a tally. It is all ASCII, so tick may cut it by bytes.
func (v *NodeProgress) block(now time.Time) []string {
	names := slices.SortedFunc(maps.Keys(v.active), func(a, b string) int {
		return cmp.Or(v.active[a].since.Truncate(time.Minute).Compare(v.active[b].since.Truncate(time.Minute)), strings.Compare(a, b))
	})
	names = names[:min(len(names), maxLiveRows)]
	const longestName = 36
	width := 0
	for _, name := range names {
		width = max(width, min(len(name), longestName))
	}
	var lines []string
	for _, name := range names {
		node := v.active[name]
		elapsed := now.Sub(node.since).Truncate(time.Second)
		lines = append(lines, fmt.Sprintf("  %-*.*s  %-31s %5s", width, width, name, describeNodeStep(node.step), elapsed))
	}
	const barWidth = 30
	filled := barWidth * v.done / max(v.total, v.done, 1)
	return append(lines, fmt.Sprintf("  [%s%s]%s", strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), v.tally()))
}

// Close takes the live view down. Call it before printing anything else; a later event brings it back.
func (v *NodeProgress) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.blobs.Close()
	v.clear()
	if v.redraw != nil {
		v.redraw.Stop()
		v.redraw = nil
	}
}

func describeRunStep(step install.Step) string {
	switch step {
	case install.StepSurvey:
		return "surveying"
	case install.StepRestart:
		return "changing, one at a time, the container runtime of"
	case install.StepLabel:
		return "labelling"
	case install.StepRemove:
		return "clearing"
	default:
		return "working on"
	}
}

func describeNodeStep(step install.Step) string {
	switch step {
	case install.StepSurvey:
		return "surveying"
	case install.StepRestart:
		return "changing the container runtime"
	case install.StepPrepare:
		return "preparing the host"
	case install.StepPull:
		return "pulling the new images"
	case install.StepPlace:
		return "placing the pods"
	case install.StepVerify:
		return "waiting for pods and devices"
	case install.StepRevert:
		return "moving back"
	case install.StepRemove:
		return "clearing"
	default:
		return string(step)
	}
}
