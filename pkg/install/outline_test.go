package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const (
	paperRecipe = `
apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: x
version: "1"
values:
  - {name: naming, type: string, stage: install, default: single, description: d}
  - {name: scraper, type: string, stage: install, default: old, defaults: [{when: {cluster.monitor: true}, value: new}], description: d}
  - {name: mirror, type: string, stage: build, default: here, description: d}
cluster: [{name: monitor, api: {apiVersion: example.com/v1, kind: Monitor}}]
images: [{name: plugin, base: scratch}]
devices: [{name: x1, pci: {vendor: "1234"}, resource: example.com/x1}]
host: [{name: logs, directory: {path: /var/log/x}}]
workloads:
  - name: plugin
    manifests: plugin
    patches: [{args: ["-naming=${naming}"]}]
    replaces: [{podLabels: {app: plugin}, flags: [{names: naming, value: naming, renamesResources: true}]}]
`
	paperManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: plugin, namespace: ns}
spec: {template: {spec: {containers: [{name: main, image: plugin, command: [/plugin]}]}}}
`
)

// paperCluster is a cluster in which every plan comes true, for tests of what a plan says.
type paperCluster struct {
	t       *testing.T
	nodes   []*corev1.Node
	pods    map[string][]*corev1.Pod
	facts   recipe.Vars
	history record.History
	last    []*checked
}

// newPaperCluster has surveyed its nodes, of which all have a card but those named plain.
func newPaperCluster(t *testing.T, names ...string) *paperCluster {
	c := &paperCluster{t: t, pods: map[string][]*corev1.Pod{}, facts: recipe.Vars{"cluster.monitor": {"false"}}}
	for _, name := range names {
		rec := record.Node{Facts: &protocol.Facts{}, SurveyedAt: now(), Steps: []protocol.StepResult{{Name: "logs", State: protocol.StepOK}}}
		if name != "plain" {
			rec.Facts.Cards = []protocol.Cards{{Vendor: "1234", Count: 1}}
		}
		c.join(name).Annotations[record.NodeAnnotation("x")] = rec.Encode()
	}
	return c
}

func (c *paperCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *paperCluster) join(name string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	c.nodes = append(c.nodes, node)
	return node
}

// revision takes pairs of old and new text for the recipe.
func (c *paperCluster) revision(settings record.Settings, edits ...string) *record.Revision {
	text := strings.NewReplacer(edits...).Replace(paperRecipe)
	r, err := recipe.Parse("bundle.yaml", []byte(text))
	c.must(err)
	content := record.Content{Digest: text, Recipe: *r, Manifests: map[string]string{"plugin": paperManifest}}
	rev := &record.Revision{Settings: settings, Content: content}
	for _, name := range []string{bundle.AgentImage, "plugin"} {
		sum := digest.FromString(name)
		image := bundle.Image{Name: name, Digest: sum, Platforms: []bundle.ImagePlatform{{Platform: "linux/amd64", Digest: sum}}}
		rev.Content.Lock.Images = append(rev.Content.Lock.Images, image)
	}
	return numbered(*rev, c.history.Latest())
}

// prepare plans for the named nodes, or with no name for all.
func (c *paperCluster) prepare(rev *record.Revision, names ...string) *checked {
	p := &checked{attempt: attempt{in: plan.Input{Revision: rev, Cluster: c.facts}}}
	var err error
	p.in.Values, err = plan.Values(rev, c.facts)
	c.must(err)
	for _, node := range c.nodes {
		if len(names) == 0 || slices.Contains(names, node.Name) {
			rec, err := record.ReadNode(node, "x")
			c.must(err)
			p.in.Nodes = append(p.in.Nodes, plan.Snapshot{Node: node, Record: rec, Pods: c.pods[node.Name]})
		}
	}
	for _, earlier := range c.last {
		p.in.DaemonSets = append(p.in.DaemonSets, *earlier.plan.DaemonSets[0].Object)
	}
	p.plan, err = plan.Make(p.in)
	c.must(err)
	c.must(p.compare(c.history))
	return p
}

func (c *paperCluster) dryRun(p *checked) *Result {
	result := p.outline(c.history, c.nodes)
	c.must(p.foresee(c.history, result))
	return result
}

func (c *paperCluster) install(rev *record.Revision, names ...string) (result *Result, saved bool) {
	p := c.prepare(rev, names...)
	result = p.outline(c.history, c.nodes)
	for i, n := range p.plan.Nodes {
		node := p.in.Nodes[i].Node
		node.Labels, node.Annotations[record.NodeAnnotation("x")] = n.To, n.Done.Encode()
		for _, hash := range n.To {
			node.Status.Allocatable = corev1.ResourceList{"example.com/x1": resource.MustParse("1")}
			c.pods[n.Name] = []*corev1.Pod{{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{record.BundleLabel: "x", record.PlacementLabel: hash}},
				Status:     corev1.PodStatus{Phase: corev1.PodRunning},
			}}
		}
		result.Nodes[i].State = State(n.Done.State)
	}
	saved = p.settle(record.RevisionDeployed, nil, result)
	c.history, c.last = c.history.With(rev), append(c.last, p)
	return result, saved
}

func (c *paperCluster) want(what string, got any, want string) {
	c.t.Helper()
	if fmt.Sprint(got) != want {
		c.t.Errorf("%s:\n got %v\nwant %s", what, got, want)
	}
}

func TestAPlanSaysThatNothingChangesOnlyIfItKnows(t *testing.T) {
	for name, disturb := range map[string]func(*paperCluster){
		"a node was never surveyed": func(c *paperCluster) { c.join("b") },
		"a node is down":            func(c *paperCluster) { c.nodes[0].Status.Conditions = nil },
		"the revision is unsettled": func(c *paperCluster) { c.history[0].State = record.RevisionPartial },
		"a record is out of date": func(c *paperCluster) {
			key := record.NodeAnnotation("x")
			c.nodes[0].Annotations[key] = strings.Replace(c.nodes[0].Annotations[key], `"Ready"`, `"Unknown"`, 1)
		},
	} {
		c := newPaperCluster(t, "a", "plain")
		c.install(c.revision(record.Settings{}))
		c.want("changed, with nothing to do", c.dryRun(c.prepare(c.revision(record.Settings{}))).Changed, "false")
		disturb(c)
		c.want("changed, when "+name, c.dryRun(c.prepare(c.revision(record.Settings{}))).Changed, "true")
	}
}

func TestAPlanDoubtsFactsThatAnsweredAnotherBundle(t *testing.T) {
	c := newPaperCluster(t, "a", "plain")
	c.install(c.revision(record.Settings{}))
	next := c.revision(record.Settings{}, "/var/log/x", "/var/log/y", "devices: [", `devices: [{name: x2, pci: {vendor: "5678"}}, `)
	result := c.dryRun(c.prepare(next))
	c.want("the actions on a", result.Nodes[0].Actions, "[update its node record prepare, if the survey finds it needed, logs]")
	if len(result.Notes) != 1 || !strings.HasPrefix(result.Notes[0], "plain: this bundle knows other cards") {
		t.Errorf("the notes are %q", result.Notes)
	}
}

func TestAChangedDefaultIsReportedOnce(t *testing.T) {
	c := newPaperCluster(t, "a")
	c.install(c.revision(record.Settings{}))
	c.facts = recipe.Vars{"cluster.monitor": {"true"}}
	c.want("the plan", c.dryRun(c.prepare(c.revision(record.Settings{}))).Defaults, "[{scraper old new}]")
	c.want("a plan that sets it", c.prepare(c.revision(record.Settings{Values: map[string]string{"scraper": "mine"}})).defaults, "[]")
	result, _ := c.install(c.revision(record.Settings{}))
	c.want("the run", fmt.Sprint(result.Defaults, result.Changed, result.Revision), "[{scraper old new}] true 1")
	result, saved := c.install(c.revision(record.Settings{}))
	c.want("the next run", fmt.Sprint(result.Defaults, result.Changed, saved), "[] false false")

	c.history[0].Cluster = nil
	_, saved = c.install(c.revision(record.Settings{}))
	c.want("whether a run with nothing to do saves a revision that has no facts", saved, "false")
	p := c.prepare(c.revision(record.Settings{}, "default: single", "default: mixed", "default: here", "default: there"))
	c.want("an upgrade", p.defaults, "[{naming single mixed}]")
	p.built = true
	c.want("an upgrade that is built on the spot", p.changedDefaults(c.history.Latest()), "[{naming single mixed} {mirror here there}]")
}

func TestAMoveOntoADaemonSetThatExistsIsComparedWithWhatTheNodeRuns(t *testing.T) {
	c := newPaperCluster(t, "infer", "train")
	c.install(c.revision(record.Settings{Values: map[string]string{"naming": "mixed"}}), "infer")
	c.install(c.revision(record.Settings{}), "train")
	p := c.prepare(c.revision(record.Settings{}))
	from, to := plan.DaemonSetRef(&p.in.DaemonSets[0]), plan.DaemonSetRef(&p.in.DaemonSets[1])
	c.want("the moves", p.moves(p.podOwners("x")), fmt.Sprint([]shift{{from, to, []string{"infer"}}}))
	c.want("the notes", p.notes, "[infer: naming changes from mixed to single, which can rename the resources that pods ask for.]")

	p = c.prepare(c.revision(record.Settings{Values: map[string]string{"naming": "third"}}, "example.com/x1", "example.com/x2"))
	c.want("the number of moves from two DaemonSets onto a new one", len(p.moves(p.podOwners("x"))), "2")
	c.want("the last action", c.dryRun(p).Nodes[0].Actions[2], "stop advertising example.com/x1")
}

func TestNodesOutsideARememberedScopeAreNamed(t *testing.T) {
	c := newPaperCluster(t, "broken", "inside", "plain", "sound")
	c.install(c.revision(record.Settings{}))
	c.join("unseen")
	c.pods["broken"], c.nodes[0].Status.Allocatable = nil, nil
	rev := c.revision(record.Settings{Scope: record.Scope{Selector: "pool=a"}})
	c.want("the scope", *c.dryRun(c.prepare(rev, "inside")).Scope, "-l pool=a")

	outside, err := withCards(&status.Snapshot{
		Histories: map[string]record.History{"x": c.history.With(rev)}, Nodes: slices.Delete(c.nodes, 1, 2), Pods: c.pods,
	}, "x")
	c.must(err)
	var got []string
	for _, node := range outside {
		got = append(got, fmt.Sprint(node.Name, "=", node.State, "/", node.Message != ""))
	}
	c.want("the nodes, and whether they need attention", got, "[broken=Failed/true sound=Ready/false unseen=Unknown/false]")
}

func TestARunThatIsCutShortReportsTheObjectsThatItChanged(t *testing.T) {
	c := newPaperCluster(t, "a")
	p := c.prepare(c.revision(record.Settings{}))
	p.changes = []objects.Change{
		{Ref: record.ObjectRef{Name: "made"}, Action: objects.Create},
		{Ref: record.ObjectRef{Name: "refused"}, Action: objects.Create},
	}
	result := p.cutShort(p.outline(nil, c.nodes), 1, record.History{p.in.Revision})
	if !result.Changed || len(result.Objects) != 1 || result.Objects[0].Name != "made" || len(result.Nodes[0].Actions) > 0 {
		t.Errorf("got %+v", result)
	}
}

func TestWhatARunForgetsIsInItsPlan(t *testing.T) {
	old := record.Settings{Key: "key", Values: map[string]string{"gone": "1", "kept": "1"}}
	got := forgotten(old, record.Settings{Values: map[string]string{"kept": "2"}})
	if want := []string{"forget the setting of gone", "forget the key that bundles must be signed with"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestARecordedBuildValueHoldsNoLogin(t *testing.T) {
	got := withoutLogins(map[string]string{"mirror": "https://me:secret@files.example/a?token=1"})["mirror"]
	if got != "https://files.example/a" {
		t.Errorf("got %q", got)
	}
}
