package objects

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
)

// NewStorage returns the version in which a change has a definition store its resources, if that is
// another than before and takes a webhook to reach. Otherwise it is empty.
func (c Change) NewStorage() string {
	if c.Action == "" || c.Before == nil || !c.Ref.IsDefinition() {
		return ""
	}
	want, is := render.DefinitionOf(c.wanted), render.DefinitionOf(c.Before)
	if want == nil || !want.Converts() || want.Storage() == is.Storage() ||
		!slices.ContainsFunc(versionsOf(c.wanted), func(v schemaNode) bool { return v["name"] == is.Storage() }) {
		return ""
	}
	return want.Storage()
}

// KeepingStorage returns the change without its [Change.NewStorage]. With that, every write would need
// the webhook's server, and the cluster would at once list the version as one that cannot be taken back.
func (c Change) KeepingStorage() Change {
	if c.NewStorage() == "" {
		return c
	}
	stored := render.DefinitionOf(c.Before).Storage()
	c.wanted, c.apply = c.wanted.DeepCopy(), c.apply.DeepCopy()
	for _, definition := range []*unstructured.Unstructured{c.wanted, c.apply} {
		for _, v := range versionsOf(definition) {
			v["storage"] = v["name"] == stored
		}
	}
	return c
}

// SwitchStorage makes the part of a change that [Change.KeepingStorage] left out, once the webhook converts.
// Nothing that can be watched tells when the API server reaches a webhook, so it is asked again for a while.
func (m Manager) SwitchStorage(ctx context.Context, change Change) error {
	start := time.Now()
	for err := m.tryConversion(ctx, change); err != nil; err = m.tryConversion(ctx, change) {
		if time.Since(start) >= m.Timeout {
			return health.Failf(health.ReasonTimeout, "%s: after %s, it cannot store %s, and keeps its stored version: %v",
				change.Ref, m.Timeout, change.NewStorage(), err)
		}
		if err := cluster.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
	// A CA may have been injected since the comparison.
	change.Unjudged = true
	_, err := m.Settle(ctx, change)
	return err
}

// tryConversion reads the resources in the version that is to be stored.
func (m Manager) tryConversion(ctx context.Context, change Change) error {
	live, err := m.Cluster.Get(ctx, change.Ref)
	if live == nil {
		return err
	}
	d := render.DefinitionOf(live)
	if to := d.Conversion.Webhook.ClientConfig; to.Service != nil && len(bytes.TrimSpace(to.CABundle)) == 0 {
		return errors.New("its conversion webhook has no caBundle; see the log of the program that injects it, or set it in the manifest")
	}
	kind := schema.GroupVersionResource{Group: d.Group, Version: change.NewStorage(), Resource: d.Names.Plural}
	err = m.Cluster.EachResource(ctx, kind, func(*metav1.PartialObjectMetadata) {})
	// A version that is not served, or that the user may not list, cannot be tried.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
