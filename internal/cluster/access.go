package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Right is a set of verbs on a resource, in one namespace or, with none, in all.
type Right struct {
	Verbs []string
	// Resource is spelt as kubectl auth can-i takes it: jobs.batch, pods/log.
	Resource  string
	Namespace string
}

// Require returns an error that lists every right that the user lacks.
func (c *Cluster) Require(ctx context.Context, rights []Right) error {
	// One question settles it for an administrator.
	if all, err := c.allowed(ctx, "*", Right{Resource: "*.*"}); all || err != nil {
		return err
	}
	missing := make([]string, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, right := range rights {
		group.Go(func() error {
			var verbs []string
			for _, verb := range right.Verbs {
				ok, err := c.allowed(ctx, verb, right)
				if err != nil {
					return err
				}
				if !ok {
					verbs = append(verbs, verb)
				}
			}
			if len(verbs) > 0 {
				missing[i] = strings.Join(verbs, ", ") + " " + right.Resource + right.where()
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	slices.Sort(missing)
	missing = slices.DeleteFunc(slices.Compact(missing), func(line string) bool { return line == "" })
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("you lack these rights, so nothing was changed:\n  %s\nAsk for them, or for the role in the project's deploy/rbac.yaml",
		strings.Join(missing, "\n  "))
}

func (r Right) where() string {
	if r.Namespace == "" {
		return " (cluster-wide)"
	}
	return " in namespace " + r.Namespace
}

func (c *Cluster) allowed(ctx context.Context, verb string, right Right) (bool, error) {
	name, subresource, _ := strings.Cut(right.Resource, "/")
	resource := schema.ParseGroupResource(name)
	review, err := c.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resource.Group, Resource: resource.Resource, Subresource: subresource, Namespace: right.Namespace,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking whether you may %s %s: %w", verb, right.Resource, err)
	}
	return review.Status.Allowed, nil
}
