package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// checkOverlaid refuses while someone's own build of a program has been applied over a Deployment of ours. Its objects keep
// our labels, so a run would overwrite or delete them. A recipe describes such a build in a cluster fact that has lacks.
func checkOverlaid(ctx context.Context, e *env) error {
	var foreign []recipe.ClusterFact
	var digests []string
	for _, rev := range e.history() {
		for _, fact := range rev.Content.Recipe.Cluster {
			if fact.Deployment != nil && len(fact.Deployment.Lacks) > 0 {
				foreign = append(foreign, fact)
			}
		}
		for _, image := range rev.Content.Lock.Images {
			digests = append(digests, image.Digest.String())
		}
	}
	if len(foreign) == 0 {
		return nil
	}
	overlaid := func(live appsv1.Deployment) bool {
		return live.Labels[record.BundleLabel] == e.name && !mentions(&live, digests) &&
			slices.ContainsFunc(foreign, func(fact recipe.ClusterFact) bool { return describes(fact, &live) })
	}
	for _, ref := range plan.Unused(e.history(), nil) {
		if ref.Kind != "Deployment" {
			continue
		}
		found, err := e.cluster.Deployments(ctx, ref.Namespace, ref.Name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(found, overlaid) {
			return fmt.Errorf("another build of %s has been applied over the bundle's build, so nothing was changed. To keep that build, "+
				"remove the bundle's label from its objects with 'kubectl label -f ITS.yaml %s-'. To drop that build, "+
				"delete its Deployments. Then run the command again",
				ref, record.BundleLabel)
		}
	}
	return nil
}
