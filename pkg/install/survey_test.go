package install

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// inMemory runs a test as one run on a cluster with the nodes a and b.
func inMemory(t *testing.T, progress func(Event), test func(context.Context, *env, *memcluster.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(2 * time.Second) // What the run left asleep must get to its end.
		c := memcluster.New(t, memcluster.Machine{Name: "a"}, memcluster.Machine{Name: "b"})
		client, err := New(c.Connect().Config(), ClientOptions{Progress: progress})
		if err == nil {
			_, err = client.withEnv(t.Context(), "x", RunOptions{}, nil, func(ctx context.Context, e *env) (*Result, error) {
				test(ctx, e, c)
				return nil, nil
			})
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestASurveyThatFailsDuringTheUploadIsRunAgain(t *testing.T) {
	agent := bundle.Image{Name: bundle.AgentImage, Digest: digest.FromString("index"), Platforms: []bundle.ImagePlatform{
		{Platform: "linux/amd64", Digest: digest.FromString("agent")},
	}}
	d := delivery{rev: &record.Revision{
		Content: record.Content{
			Recipe: recipe.Recipe{Name: "x", Devices: []recipe.Device{{Name: "x1"}}}, Lock: bundle.Lock{Images: []bundle.Image{agent}},
		},
		Settings: record.Settings{Source: record.Source{Repository: "127.0.0.1:5731/x", InCluster: true}},
	}}
	for _, cutOff := range [][]string{nil, {"a"}, {"a", "b"}} {
		var shown []State
		progress := func(event Event) {
			if event.State != "" {
				shown = append(shown, event.State)
			}
		}
		inMemory(t, progress, func(ctx context.Context, e *env, c *memcluster.Cluster) {
			setFate := func(fate memcluster.Fate) {
				for _, node := range cutOff {
					c.Change(node, func(m *memcluster.Machine) { m.Fate = func(*corev1.Pod) memcluster.Fate { return fate } })
				}
			}
			s := &earlySurvey{e: e, in: plan.Input{Nodes: e.snapshots()}}
			setFate(memcluster.CannotPull)
			s.start(ctx, d)
			time.Sleep(time.Minute)
			setFate(memcluster.RunsWell)
			_, in, err := s.finish(ctx, d)
			if err != nil || len(in.Nodes) != 2 || !surveyed(&in.Nodes[0]) || !surveyed(&in.Nodes[1]) {
				t.Errorf("with %v cut off, not all nodes were surveyed: %v", cutOff, err)
			}
		})
		if !slices.Equal(shown, []State{StateDiscovered, StateDiscovered}) {
			t.Errorf("with %v cut off, the user was shown %v", cutOff, shown)
		}
	}
}

func TestADeletedNodeLeavesNoHoleInTheNodesOfAnEarlierPhase(t *testing.T) {
	inMemory(t, nil, func(_ context.Context, e *env, c *memcluster.Cluster) {
		earlier := e.snapshots()
		c.Delete("Node", "", "a")
		time.Sleep(time.Minute)
		if now := namesOf(e.refresh(earlier)); !slices.Equal(now, []string{"b"}) || !slices.Equal(namesOf(earlier), []string{"a", "b"}) {
			t.Errorf("got %v, from %v", now, namesOf(earlier))
		}
	})
}
