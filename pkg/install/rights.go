package install

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/render"
)

func right(verbs, resource, namespace string) cluster.Right {
	return cluster.Right{Verbs: strings.Fields(verbs), Resource: resource, Namespace: namespace}
}

// sessionRights are what every run that writes needs. deploy/rbac.yaml grants them.
func sessionRights() []cluster.Right {
	return []cluster.Right{
		right("list watch patch", "nodes", ""),
		right("list watch", "pods", ""),
		right("list", "daemonsets.apps", ""),
		right("get create delete", "namespaces", ""),
		right("get create update delete", "leases.coordination.k8s.io", record.Namespace),
		right("get list create update patch delete", "secrets", record.Namespace),
		right("get create delete", "serviceaccounts", record.Namespace),
		right("create deletecollection", "pods", record.Namespace),
		right("list create deletecollection", "jobs.batch", record.Namespace),
	}
}

// workloadRights are what applying and pruning the objects of a bundle needs.
func (c *Client) workloadRights(content *record.Content) ([]cluster.Right, error) {
	renderer, err := render.New(&record.Revision{Content: *content})
	if err != nil {
		return nil, err
	}
	var rights []cluster.Right
	seen := map[string]bool{}
	add := func(verbs, resource, namespace string) {
		if key := verbs + resource + "/" + namespace; !seen[key] {
			seen[key], rights = true, append(rights, right(verbs, resource, namespace))
		}
	}
	for _, workload := range content.Recipe.Workloads {
		for _, obj := range renderer.Manifests(workload.Name) {
			ref := cluster.Ref(obj)
			mapping, err := c.cluster.Mapping(ref.APIVersion, ref.Kind)
			if err != nil {
				return nil, err
			}
			if mapping == nil || ref.IsNamespace() {
				continue
			}
			if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
				ref.Namespace = ""
			}
			add("get create patch delete", mapping.Resource.GroupResource().String(), ref.Namespace)
			if ref.IsDaemonSet() {
				add("create delete", "pods", ref.Namespace)
			}
		}
	}
	return rights, nil
}

// planRights are what only some plans need.
func planRights(p *prepared, wanted []*unstructured.Unstructured) []cluster.Right {
	var rights []cluster.Right
	for _, ds := range p.plan.Hold {
		rights = append(rights, adopt.Rights(ds.Namespace)...)
	}
	for _, obj := range wanted {
		if cluster.Ref(obj).IsSecret() {
			rights = append(rights, right("get create patch delete", "secrets", obj.GetNamespace()))
		}
	}
	return rights
}
