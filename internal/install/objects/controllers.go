package objects

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// yield returns wanted without the fields that other controllers keep in live. Applying those would start a
// fight: an autoscaler's replicas would fall back, and a webhook would lose its CA until that is injected again.
// A claim keeps a size that it has grown to.
func yield(wanted, live *unstructured.Unstructured) *unstructured.Unstructured {
	c := compare(wanted, live)
	rest := c.wanted.DeepCopy()
	for _, d := range c.differences {
		if c.keeper(d) != "" {
			without(rest.Object, d.path)
		}
	}
	return rest
}

// yielded lists the fields that an install leaves to a controller, although their values are part of the bundle's design.
// Replicas, a CA and the like are left out, since nobody expects the bundle's value there.
func (c *comparison) yielded() []Addition {
	var all []Addition
	for _, d := range c.differences {
		by := c.keeper(d)
		if by == "" || slices.ContainsFunc(d.owners, func(o owner) bool { return c.isMeantFor(o, d) }) {
			continue
		}
		i := slices.IndexFunc(all, func(a Addition) bool { return a.By == by })
		if i < 0 {
			i, all = len(all), append(all, Addition{By: by})
		}
		all[i].paths = append(all[i].paths, d.path)
	}
	return all
}

// keeper names the program to which a field is left, or is empty if the bundle's value must hold.
func (c *comparison) keeper(d difference) string {
	for _, o := range d.owners {
		if c.isMeantFor(o, d) || isController(o.Manager) && c.mayGiveUp(d) {
			return text.Printable(o.Manager)
		}
	}
	return ""
}

// isMeantFor reports whether a field is one that manifests only give a first value, for its owner to change.
func (c *comparison) isMeantFor(o owner, d difference) bool {
	byHand := Addition{By: o.Manager}.byHand()
	switch field := d.path.String(); {
	case field == ".spec.replicas":
		return isController(o.Manager) || o.Subresource == "scale" && !byHand
	case field == ".rules":
		return c.wanted.Object["aggregationRule"] != nil
	case strings.HasSuffix(field, ".caBundle"):
		// Some charts inject it with kubectl, from a Job.
		const pemInBase64 = "LS0tLS1CRUdJTi"
		wanted, _ := d.wanted.(string) // The server refuses anything else.
		return !byHand || !strings.HasPrefix(wanted, pemInBase64)
	default:
		blank := d.wanted == "" && !d.ours && strings.HasPrefix(field, ".data.") && record.RefTo(c.wanted).HoldsSettings()
		return blank && (!byHand || render.IsFilledLater(c.wanted))
	}
}

// isController goes by the manager's name, which is all that the server records. A program
// that it does not recognise may be a person's dashboard or script, so its change counts as an edit.
func isController(manager string) bool {
	name := strings.ToLower(manager)
	return slices.ContainsFunc([]string{"controller", "operator", "manager", "injector", "scaler", "certgen"}, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// mayGiveUp reports whether any controller that takes a field may keep it. What pods run,
// what they may do and what is ours stay the bundle's, or an upgrade would report success and change nothing.
func (c *comparison) mayGiveUp(d difference) bool {
	gvk := c.wanted.GroupVersionKind()
	return !d.ours && !isInherited(c.live) && gvk.Group != rbacv1.GroupName && !record.RefTo(c.wanted).IsDefinition() &&
		!inPod(gvk.Kind, d.path) && !strings.Contains(d.path.String(), record.Prefix)
}

// inPod reports whether a field shapes the pods that an object makes. All of a DaemonSet's spec does, since that is hashed.
func inPod(kind string, path fieldpath.Path) bool {
	prefix := ""
	switch kind {
	case "DaemonSet", "Pod":
		prefix = ".spec."
	case "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job":
		prefix = ".spec.template."
	case "CronJob":
		prefix = ".spec.jobTemplate."
	}
	return prefix != "" && strings.HasPrefix(path.String(), prefix)
}

// without removes the field or item at a path from a map or a list, and returns what is left.
func without(parent any, path fieldpath.Path) any {
	switch parent := parent.(type) {
	case map[string]any:
		switch name := path[0].FieldName; {
		case name == nil || parent[*name] == nil:
		case len(path) == 1:
			delete(parent, *name)
		default:
			parent[*name] = without(parent[*name], path[1:])
		}
	case []any:
		// The item may lack the parts of its key that the server fills in.
		i := slices.IndexFunc(parent, func(item any) bool { return names(path[0], item) })
		switch {
		case i < 0:
		case len(path) == 1:
			return slices.Delete(parent, i, i+1)
		default:
			parent[i] = without(parent[i], path[1:])
		}
	}
	return parent
}

// names reports whether element agrees with as much of a key as an item has.
func names(element fieldpath.PathElement, item any) bool {
	own := elementOf(item, element)
	if own.Key == nil {
		return own.Equals(element)
	}
	return len(*own.Key) > 0 && !slices.ContainsFunc(*own.Key, func(part value.Field) bool {
		return !slices.ContainsFunc(*element.Key, func(other value.Field) bool {
			return other.Name == part.Name && value.Equals(other.Value, part.Value)
		})
	})
}
