package display

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
)

func noon() time.Time { return time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC) }

// fleet returns a report on nodes that are all alike, but for the second, which has lost a device.
func fleet(size int) status.Report {
	bundle := status.Bundle{
		Name: "example", Version: "1.2.0", Revision: 2, RevisionState: record.RevisionDeployed,
		States: map[record.State]int{record.Ready: size - 1, status.Degraded: 1},
	}
	for i := range size {
		bundle.Nodes = append(bundle.Nodes, status.Node{
			Name: fmt.Sprintf("n%04d", i), Cards: []record.Card{{Name: "x1", Count: 4}}, Revision: 2, SurveyedAt: noon().Add(-3 * time.Hour),
			Allocatable: map[string]int64{"x1": 4}, InUse: map[string]int64{"x1": 3}, Report: map[string]string{"driver": "5.1"},
			Outcome: record.Outcome{State: record.Ready, Notes: []string{"CDI is off"}},
		})
	}
	short := &bundle.Nodes[1]
	short.Allocatable["x1"], short.State, short.Reason = 3, status.Degraded, "Short"
	short.Message = "only 3 of 4 devices are allocatable; check the cards with the vendor's tool"
	return status.Report{Bundles: []status.Bundle{bundle}}
}

func TestStatusShowsEachNodesPool(t *testing.T) {
	for size, want := range map[int]string{
		2:   "Pool infer (pool=infer): 1 of 2 nodes\n\nNODE POOL CARDS|n0000 infer 4 x1|n0001 - 4 x1",
		500: "NODES POOL CARDS|498 - 4 x1|1 infer 4 x1",
	} {
		report := fleet(size)
		bundle := &report.Bundles[0]
		bundle.Pools, bundle.Nodes[0].Pool = []status.Pool{{Name: "infer", Selector: "pool=infer", Nodes: 1}}, "infer"
		var got strings.Builder
		err := (Status{Now: noon()}).Write(&got, report)
		for part := range strings.SplitSeq(want, "|") {
			if err != nil || !strings.Contains(regexp.MustCompile(" +").ReplaceAllString(got.String(), " "), part) {
				t.Errorf("%d nodes: got error %v, and no %q in\n%s", size, err, part, &got)
			}
		}
	}
}

func TestStatus(t *testing.T) {
	const short = "n0001: only 3 of 4 devices are allocatable; check the cards with the vendor's tool\n"
	for size, want := range map[int]string{
		2: `example 1.2.0, revision 2 (deployed): 1 Ready, 1 Degraded

NODE   CARDS  ALLOCATABLE  IN USE  DRIVER  REV  SURVEYED  STATE
n0000  4 x1   4            3       5.1     2    3h        Ready
n0001  4 x1   3            3       5.1     2    3h        Degraded (Short)

` + short + "n0000, n0001: CDI is off\n",
		500: `example 1.2.0, revision 2 (deployed): 499 Ready, 1 Degraded

NODES  CARDS  ALLOCATABLE  IN USE  DRIVER  REV  STATE
499    4 x1   1996         1497    5.1     2    Ready
1      4 x1   3            3       5.1     2    Degraded (Short)

NODE   CARDS  ALLOCATABLE  IN USE  DRIVER  REV  SURVEYED  STATE
n0001  4 x1   3            3       5.1     2    3h        Degraded (Short)

` + short + "n0000, n0001, n0002, n0003, n0004 and 495 more: CDI is off\n",
	} {
		var got, wide strings.Builder
		report := fleet(size)
		if err := (Status{Now: noon()}).Write(&got, report); err != nil || got.String() != want {
			t.Errorf("%d nodes: got error %v and\n%s\nwant\n%s", size, err, &got, want)
		}
		if err := (Status{Now: noon(), Wide: true}).Write(&wide, report); err != nil || strings.Count(wide.String(), "driver=5.1") != size {
			t.Errorf("%d nodes: -o wide gave error %v, or does not list every node's facts", size, err)
		}
	}
}

func TestTextFromNodesCannotSteerTheTerminal(t *testing.T) {
	report := fleet(2)
	node := &report.Bundles[0].Nodes[0]
	node.Report["driver"], node.Notes = "5\x1b[2J\n.1", []string{"\x1b]0;title\x07"}
	var got strings.Builder
	if err := (Status{Wide: true}).Write(&got, report); err != nil || strings.ContainsAny(got.String(), "\x1b\x07") {
		t.Errorf("got error %v and %q", err, &got)
	}
}

func TestStatusOfObjects(t *testing.T) {
	object := func(apiVersion, kind string, outcome record.Outcome) status.Object {
		return status.NewObject(record.ObjectRef{APIVersion: apiVersion, Kind: kind, Namespace: "ns", Name: "a", Workload: "app"}, outcome)
	}
	gone := record.Outcome{State: record.Failed, Reason: status.ReasonObjectMissing, Message: "it is missing"}
	report := status.Report{Bundles: []status.Bundle{{
		Name: "example", Version: "1", Revision: 1, RevisionState: record.RevisionDeployed, ClusterOnly: true,
		Objects: []status.Object{
			object("v1", "ConfigMap", record.Outcome{State: record.Ready, Notes: []string{"it has a label"}}),
			object("apps/v1", "Deployment", record.Outcome{State: record.Ready}), object("v1", "Secret", gone), object("v1", "Service", gone),
		},
	}}}
	const want = `example 1, revision 1 (deployed): 2 objects need attention

OBJECT           WORKLOAD  STATE
Deployment/ns/a  app       Ready
Secret/ns/a      app       Failed (ObjectMissing)
Service/ns/a     app       Failed (ObjectMissing)

Secret/ns/a, Service/ns/a: it is missing
ConfigMap/ns/a: it has a label
`
	var got strings.Builder
	if err := (Status{}).Write(&got, report); err != nil || got.String() != want {
		t.Errorf("got error %v and\n%s", err, &got)
	}
}
