package install

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Recalled is what the cluster remembers of an installed recipe.
type Recalled struct {
	// Detected is what [Client.Detect] would find, by the facts last recorded.
	Detected
	// Whole says that no node which could be surveyed lacks such facts, or has had another system since.
	Whole bool
	// Digest is that of the installed bundle, and Built its recipe, which has the platforms and the values of its build.
	Digest string
	Built  *recipe.Recipe
}

// Recall is [Client.Detect] with no survey, and so with no write. It returns nil if the recipe is not installed.
func (c *Client) Recall(ctx context.Context, r *recipe.Recipe, opts Options) (*Recalled, error) {
	history, err := c.history(ctx, r.Name)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	content := &history.Latest().Content
	recalled := &Recalled{Whole: true, Digest: content.Digest, Built: &content.Recipe}
	if len(r.Devices) == 0 {
		return recalled, nil
	}
	_, err = c.quiet().withEnv(ctx, r.Name, RunOptions{DryRun: true}, nil, func(_ context.Context, e *env) (*Result, error) {
		scope, roles, err := chooseScope(e, record.Scope{}, &opts)
		if err != nil {
			return nil, err
		}
		picked, err := inScope(e, scope, roles)
		if err != nil {
			return nil, err
		}
		for i := range picked.covered {
			node := &picked.covered[i]
			if facts := node.Record.Facts; facts != nil {
				node.Survey = &plan.Survey{Summary: &protocol.Summary{Facts: facts}}
				recalled.Whole = recalled.Whole && !plan.Outdated(node, content)
			} else if plan.Unsurveyable(node, content).State == "" {
				recalled.Whole = false
			}
		}
		if found := detected([]*recipe.Recipe{r}, picked.covered); len(found) > 0 {
			recalled.Detected = found[0]
		}
		return nil, nil
	})
	return recalled, err
}

// Platforms lists those of the cluster's nodes that a bundle can be built for.
func (c *Client) Platforms(ctx context.Context) ([]string, error) {
	nodes, err := c.cluster.Nodes(ctx)
	return slices.DeleteFunc(recipe.Platforms(), func(platform string) bool {
		return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return record.Platform(node) == platform })
	}), err
}
