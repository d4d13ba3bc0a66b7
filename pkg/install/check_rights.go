package install

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func right(verbs, resource, namespace string) cluster.Right {
	return cluster.Right{Verbs: strings.Fields(verbs), Resource: resource, Namespace: namespace}
}

// baseRights are what every run that writes needs. deploy/rbac.yaml grants them.
func (o *RunOptions) baseRights() []cluster.Right {
	namespaceVerbs := "get create delete"
	if o.named {
		namespaceVerbs = "get"
	}
	return []cluster.Right{
		right("list watch patch", "nodes", ""),
		right("list watch", "pods", ""),
		right("list", "daemonsets.apps", ""),
		right(namespaceVerbs, "namespaces", ""),
		right("get create update delete", "leases.coordination.k8s.io", record.Namespace),
		right("get list create update patch delete", "secrets", record.Namespace),
		right("get create delete", "serviceaccounts", record.Namespace),
		right("create deletecollection", "pods", record.Namespace),
		right("list create deletecollection", "jobs.batch", record.Namespace),
	}
}

// objectVerbs are what applying and pruning an object needs.
const objectVerbs = "get create patch delete"

// watchVerbs are what waiting for an object needs beside those.
const watchVerbs = " list watch"

// rightSet gathers rights, each once.
type rightSet struct {
	cluster *cluster.Cluster
	rights  []cluster.Right
}

func (set *rightSet) add(rights ...cluster.Right) {
	for _, r := range rights {
		if !slices.ContainsFunc(set.rights, func(have cluster.Right) bool {
			return have.Resource == r.Resource && have.Namespace == r.Namespace && have.Name == r.Name && slices.Equal(have.Verbs, r.Verbs)
		}) {
			set.rights = append(set.rights, r)
		}
	}
}

// addObject adds rights on an object, and reports whether the cluster serves its kind.
func (set *rightSet) addObject(verbs string, ref record.ObjectRef) (bool, error) {
	mapping, err := set.cluster.Mapping(ref.APIVersion, ref.Kind)
	if mapping == nil || ref.IsNamespace() {
		return mapping != nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		ref.Namespace = ""
	}
	set.add(right(verbs, mapping.Resource.GroupResource().String(), ref.Namespace))
	return true, nil
}

// workloadRights are what it takes to apply and prune a bundle's objects, and to read the facts that its recipe asks of the cluster.
// They leave out the optional parts, which most users never turn on.
func workloadRights(c *cluster.Cluster, content *record.Content) ([]cluster.Right, error) {
	return rightsWhere(c, *content, func(when recipe.Condition) bool { return !content.Recipe.NeedsPart(when) })
}

// rightsWhere is [workloadRights] for the workloads and facts whose condition is wanted.
func rightsWhere(c *cluster.Cluster, content record.Content, wanted func(recipe.Condition) bool) ([]cluster.Right, error) {
	unwanted := func(w recipe.Workload) bool { return !wanted(w.When) }
	content.Recipe.Workloads = slices.DeleteFunc(slices.Clone(content.Recipe.Workloads), unwanted)
	renderer, err := render.New(&record.Revision{Content: content})
	if err != nil {
		return nil, err
	}
	var manifests []*unstructured.Unstructured
	shared := map[*unstructured.Unstructured]bool{}
	for _, workload := range content.Recipe.Workloads {
		for _, obj := range renderer.Manifests(workload.Name) {
			manifests, shared[obj] = append(manifests, obj), workload.ServesCluster()
		}
	}
	set := rightSet{cluster: c}
	for _, fact := range content.Recipe.Cluster {
		switch d := fact.Deployment; {
		case d == nil || !wanted(fact.When):
		case d.Name == "":
			set.add(right("list", "deployments.apps", ""))
		default:
			set.add(cluster.Right{Verbs: []string{"get"}, Resource: "deployments.apps", Namespace: d.Namespace, Name: d.Name})
		}
	}
	for _, obj := range manifests {
		ref := record.RefTo(obj)
		ref.Shared = shared[obj]
		verbs, definition := objectVerbs, definitionOf(obj, manifests)
		if health.IsJudged(ref) || definition != nil {
			verbs += watchVerbs
		}
		set.add(objects.ClaimRights(obj)...)
		switch served, err := set.addObject(verbs, ref); {
		case err != nil:
			return nil, err
		case !served && definition != nil:
			set.add(right(verbs, definition.GetName(), ref.Namespace))
		case render.MakesPods(ref):
			set.add(right("create delete", "pods", ref.Namespace))
		}
	}
	return set.rights, nil
}

// requirePruning checks the rights to remove what the bundle's revisions have made, and to let go of what they have adopted.
func requirePruning(ctx context.Context, e *env) error {
	if len(e.history()) == 0 {
		return nil
	}
	refs, err := e.daemonSetRefs(ctx)
	if err != nil {
		return err
	}
	set := rightSet{cluster: e.cluster}
	for _, ref := range append(refs, plan.Unused(e.history(), nil)...) {
		verbs := "get delete"
		if ref.IsDefinition() {
			verbs = "get"
		}
		if _, err := set.addObject(verbs, ref); err != nil {
			return err
		}
		if ref.Kind == "StatefulSet" {
			// If the right to read it is missing, that is reported below with the others.
			if live, _ := e.cluster.Get(ctx, ref); live != nil {
				set.add(objects.ClaimRights(live)...)
			}
		}
	}
	if zero := e.history().Find(0); zero != nil {
		for _, ds := range zero.Adopted {
			set.add(objects.AdoptionRights(ds.Namespace)...)
		}
	}
	return e.cluster.Require(ctx, set.rights)
}

// requireRemoval checks the rights that only some uninstalls need: to restore objects, and to remove the store.
func requireRemoval(ctx context.Context, e *env, refs []record.ObjectRef) error {
	changes, err := removals(ctx, e, refs)
	if err != nil {
		return err
	}
	set := rightSet{cluster: e.cluster}
	for _, change := range changes {
		verb := "delete"
		if change.Action == objects.Restore {
			verb = "update"
		} else if change.Ref.RunsPods() || len(objects.Finalizers(change.Live)) > 0 {
			verb += watchVerbs
		}
		if _, err := set.addObject(verb, change.Ref); err != nil {
			return err
		}
	}
	if source.UsesStore(e.history()) {
		set.add(clusterstore.Rights()...)
	}
	return e.cluster.Require(ctx, set.rights)
}

// planRights are what only some plans need.
func planRights(p *checked, wanted []*unstructured.Unstructured) []cluster.Right {
	var rights []cluster.Right
	for _, ds := range p.plan.Hold {
		rights = append(rights, objects.AdoptionRights(ds.Namespace)...)
	}
	for _, obj := range wanted {
		if record.RefTo(obj).IsSecret() {
			rights = append(rights, right(objectVerbs, "secrets", obj.GetNamespace()))
		}
	}
	return rights
}

// requireWorkloads checks the [workloadRights] of a content. A dry run needs none of them.
func requireWorkloads(ctx context.Context, e *env, content *record.Content) error {
	if e.run.DryRun {
		return nil
	}
	rights, err := workloadRights(e.cluster, content)
	if err != nil {
		return err
	}
	return e.cluster.Require(ctx, rights)
}
