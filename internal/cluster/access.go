package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Right is a set of verbs on a resource, in one namespace or, with none, in all.
type Right struct {
	Verbs []string
	// Resource is spelt as kubectl auth can-i takes it: jobs.batch, pods/log.
	Resource  string
	Namespace string
	// Name, if set, is the one object that the right is needed on.
	Name string
}

// ErrRightsLacking is wrapped by the error that lists missing rights.
var ErrRightsLacking = errors.New("you lack these rights")

// Require returns an error that lists every right that the user lacks.
func (c *Cluster) Require(ctx context.Context, rights []Right) error {
	// One question settles it for an administrator.
	if all, err := c.allowed(ctx, "*", Right{Resource: "*.*"}); all || err != nil {
		return err
	}
	doomed, err := c.doomedNamespaces(ctx, rights)
	if err != nil {
		return err
	}
	missing := make([]string, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, right := range rights {
		group.Go(func() error {
			where := right.where()
			// Its role bindings are about to go, so only a cluster-wide right will last the run.
			if doomed[right.Namespace] {
				right.Namespace, where = "", where+", which is being deleted with its role bindings"
			}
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
				missing[i] = strings.Join(verbs, ", ") + " " + strings.TrimSuffix(right.Resource+"/"+right.Name, "/") + where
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
	return fmt.Errorf("%w, so nothing was changed:\n  %s\nAsk the cluster's administrator for these rights, "+
		"or for the role in the project's deploy/rbac.yaml",
		ErrRightsLacking, strings.Join(missing, "\n  "))
}

// doomedNamespaces says, for the namespace of each right, whether it is being deleted.
func (c *Cluster) doomedNamespaces(ctx context.Context, rights []Right) (map[string]bool, error) {
	doomed := map[string]bool{"": false}
	for _, right := range rights {
		if _, asked := doomed[right.Namespace]; asked {
			continue
		}
		found, err := c.Client.CoreV1().Namespaces().Get(ctx, right.Namespace, metav1.GetOptions{})
		// Every run asks for the right to read namespaces, so a refusal shows in its list.
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("reading namespace %s: %w", right.Namespace, err)
		}
		doomed[right.Namespace] = err == nil && found.DeletionTimestamp != nil
	}
	return doomed, nil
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
			Verb: verb, Group: resource.Group, Resource: resource.Resource, Subresource: subresource,
			Namespace: right.Namespace, Name: right.Name,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking whether you may %s %s: %w", verb, right.Resource, err)
	}
	return review.Status.Allowed, nil
}

// User returns the name by which the cluster knows the user. It is empty if the cluster does not say, as before Kubernetes 1.28.
func (c *Cluster) User(ctx context.Context) string {
	review, err := c.Client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}
