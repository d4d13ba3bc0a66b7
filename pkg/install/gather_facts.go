package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// clusterFacts looks for what a revision's recipe asks of the cluster.
// The facts that have a condition come last, since it tests values, whose defaults may go by the others.
func clusterFacts(ctx context.Context, e *env, rev *record.Revision) (recipe.Vars, error) {
	facts := recipe.Vars{"cluster.version": {e.version}}
	var values recipe.Vars
	for _, conditional := range []bool{false, true} {
		for _, fact := range rev.Content.Recipe.Cluster {
			if len(fact.When) > 0 != conditional || !fact.When.Holds(values) {
				continue
			}
			holds, err := clusterFact(ctx, e, fact)
			if err != nil {
				return nil, fmt.Errorf("looking for %s in the cluster: %w", fact.Name, err)
			}
			facts["cluster."+fact.Name] = []string{strconv.FormatBool(holds)}
		}
		var err error
		if values, err = plan.Values(rev, facts); err != nil {
			return nil, err
		}
	}
	return facts, nil
}

func clusterFact(ctx context.Context, e *env, fact recipe.ClusterFact) (bool, error) {
	if fact.API != nil {
		mapping, err := e.cluster.Mapping(fact.API.APIVersion, fact.API.Kind)
		return mapping != nil, err
	}
	want := fact.Deployment
	found, err := e.cluster.Deployments(ctx, want.Namespace, want.Name)
	return slices.ContainsFunc(found, func(live appsv1.Deployment) bool {
		d := apartFrom(e.name, &live)
		return d != nil && describes(fact, d)
	}), err
}

// describes reports whether a fact about Deployments is true of this one.
func describes(fact recipe.ClusterFact, d *appsv1.Deployment) bool {
	want := fact.Deployment
	return (want.Name == "" || want.Name == d.Name) && (want.Namespace == "" || want.Namespace == d.Namespace) &&
		(len(want.Contains) == 0 || mentions(d, want.Contains)) && !mentions(d, want.Lacks)
}

// apartFrom returns a Deployment as the cluster would have it without the bundle: nil if the bundle made it, and the original
// if the bundle adopted it. A fact that saw the bundle's own work would change the defaults of the run after.
func apartFrom(bundle string, live *appsv1.Deployment) *appsv1.Deployment {
	if live.Labels[record.BundleLabel] != bundle {
		return live
	}
	original := new(appsv1.Deployment)
	if json.Unmarshal([]byte(live.Annotations[record.ReplacedAnnotation]), original) != nil {
		return nil
	}
	return original
}

// mentions reports whether one of the texts is in an image, a command or an argument.
func mentions(d *appsv1.Deployment, texts []string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		line := strings.Join(slices.Concat([]string{c.Image}, c.Command, c.Args), " ")
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(line, text) })
	})
}

// checkCluster refuses a run that the recipe's checks of the cluster stop, or whose optional parts need rights that the user lacks.
func checkCluster(ctx context.Context, e *env, in *plan.Input) error {
	content := in.Revision.Content
	if in.Revision.Withdrawn() {
		return nil
	}
	if _, err := plan.CheckCluster(&content.Recipe, in.Values); err != nil || e.run.DryRun {
		return err
	}
	rights, err := rightsWhere(e.cluster, content, func(when recipe.Condition) bool {
		return content.Recipe.NeedsPart(when) && when.Holds(in.Values)
	})
	if err != nil || len(rights) == 0 {
		return err
	}
	return e.cluster.Require(ctx, rights)
}
