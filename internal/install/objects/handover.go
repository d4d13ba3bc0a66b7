package objects

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Takeover is what a run comes to depend on.
type Takeover struct {
	Recipe *recipe.Recipe
	// Predecessors are the live DaemonSets that are narrowed, or are about to be.
	Predecessors []appsv1.DaemonSet
	// Shared names the objects of the bundle that exist already.
	Shared []record.ObjectRef
	// Asked says that the user asked to take over. Otherwise only a takeover that is under way is finished.
	Asked bool
}

// Handover is the writes that leave Helm unable to undo a takeover. The zero value has none.
type Handover struct {
	// Notes word them for the plan.
	Notes []string

	patches []adopt.Patch
}

// PrepareHandover finds who else manages the objects of a takeover. Helm runs only when someone runs it, so its records are
// changed. Any other owner must let go first, and the error has the commands for that. Nothing is written.
func PrepareHandover(ctx context.Context, c *cluster.Cluster, t Takeover) (Handover, error) {
	var objects []adopt.Object
	t.Predecessors = slices.DeleteFunc(slices.Clone(t.Predecessors), func(ds appsv1.DaemonSet) bool { return adopt.HasSwitch(&ds) })
	for i := range t.Predecessors {
		objects = append(objects, adopt.DaemonSetObject(&t.Predecessors[i]))
	}
	if !t.Asked && len(adopt.ClaimsOn(objects)) == 0 {
		return Handover{}, nil
	}
	for _, ref := range t.Shared {
		live, err := c.Get(ctx, ref)
		if err != nil {
			return Handover{}, err
		}
		if live != nil {
			// The predecessors come last: while they are marked, a rerun finishes the work.
			objects = slices.Insert(objects, len(objects)-len(t.Predecessors), adopt.Object{Ref: ref, Object: live})
		}
	}
	var releases []*adopt.Claim
	var advice []string
	for _, claim := range adopt.ClaimsOn(objects) {
		if claim.Owner.Tool == adopt.Helm {
			releases = append(releases, claim)
			continue
		}
		if err := locateOwner(ctx, c, claim); err != nil {
			return Handover{}, err
		}
		advice = append(advice, claim.Advice(t.Recipe))
	}
	if len(advice) > 0 {
		return Handover{}, fmt.Errorf("%s cannot take over some objects, because their owner would undo the change, "+
			"so nothing was changed.\n%s\nThen run the install again, with --adopt",
			t.Recipe.Name, text.Printable(strings.Join(advice, "\n")))
	}
	var h Handover
	for _, release := range releases {
		err := h.add(ctx, c, release)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("%w. Take over once as a user who may list and patch the Secrets of namespace %s, and patch %s",
				err, release.Owner.Namespace, release.Names())
		}
		if err != nil {
			return Handover{}, fmt.Errorf("%s would delete what %s takes over, and its records cannot be changed, "+
				"so nothing was changed: %w",
				release.Owner, t.Recipe.Name, err)
		}
	}
	return h, nil
}

// locateOwner asks the cluster what the advice on a claim's owner depends on.
func locateOwner(ctx context.Context, c *cluster.Cluster, claim *adopt.Claim) error {
	ref, ok := claim.Owner.Ref()
	if !ok {
		return nil
	}
	mapping, err := c.Mapping(ref.APIVersion, ref.Kind)
	claim.Elsewhere = mapping == nil
	if claim.Elsewhere || claim.Owner.Tool != adopt.Reference {
		return err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		claim.Owner.Namespace = ""
	}
	live, err := c.Get(ctx, ref)
	if apierrors.IsForbidden(err) {
		return nil // The advice that is safe for any owner will do.
	}
	// Only a custom resource stands for an operator's work.
	claim.Disposable = live != nil && len(live.GetFinalizers()) == 0 && strings.Contains(mapping.Resource.Group, ".")
	return err
}

// add plans the writes for one Helm release, and has the API server judge each in a dry run.
func (h *Handover) add(ctx context.Context, c *cluster.Cluster, release *adopt.Claim) error {
	stored, err := helmRevisions(ctx, c.Client, release.Owner)
	if err != nil {
		return err
	}
	patches, note, err := release.Release(stored)
	if err != nil {
		return err
	}
	for _, p := range patches {
		if err := c.Patch(ctx, p.Ref, p.Body, true); err != nil {
			return err
		}
	}
	h.patches = append(h.patches, patches...)
	h.Notes = append(h.Notes, text.Printable(note))
	return nil
}

// helmRevisions reads a release from Secrets, or else from ConfigMaps, which Helm can be told to use.
func helmRevisions(ctx context.Context, client kubernetes.Interface, release adopt.Owner) ([]adopt.HelmRevision, error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": release.Name})
	if err != nil {
		return nil, err
	}
	opts := metav1.ListOptions{LabelSelector: selector.String()}
	var stored []adopt.HelmRevision
	add := func(kind string, meta *metav1.ObjectMeta, data string) {
		ref := record.ObjectRef{APIVersion: "v1", Kind: kind, Namespace: meta.Namespace, Name: meta.Name}
		stored = append(stored, adopt.HelmRevision{Ref: ref, ResourceVersion: meta.ResourceVersion, Release: data})
	}
	secrets, err := client.CoreV1().Secrets(release.Namespace).List(ctx, opts)
	if err != nil {
		return nil, err
	}
	for i := range secrets.Items {
		add("Secret", &secrets.Items[i].ObjectMeta, string(secrets.Items[i].Data["release"]))
	}
	if len(stored) > 0 {
		return stored, nil
	}
	configMaps, err := client.CoreV1().ConfigMaps(release.Namespace).List(ctx, opts)
	if err != nil {
		return nil, err
	}
	for i := range configMaps.Items {
		add("ConfigMap", &configMaps.Items[i].ObjectMeta, configMaps.Items[i].Data["release"])
	}
	return stored, nil
}

// Pending reports whether there is anything to write.
func (h *Handover) Pending() bool { return len(h.patches) > 0 }

// Apply makes the writes.
func (h *Handover) Apply(ctx context.Context, c *cluster.Cluster) error {
	for _, p := range h.patches {
		if err := c.Patch(ctx, p.Ref, p.Body, false); err != nil {
			return fmt.Errorf("taking over from Helm: %w; run the command again", err)
		}
	}
	return nil
}
