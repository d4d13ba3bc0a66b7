package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// sortIntoWaves orders the wanted objects. It refuses one of a kind that neither the cluster nor the bundle can come to serve.
func sortIntoWaves(e *env, p *checked, wanted []*unstructured.Unstructured) ([]plan.Wave, error) {
	unserved := map[schema.GroupKind]bool{}
	// A program may define its own kinds when it starts.
	runsPrograms := slices.ContainsFunc(wanted, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).RunsPods() })
	for _, obj := range wanted {
		if definitionOf(obj, wanted) != nil {
			continue
		}
		mapping, err := e.cluster.Mapping(obj.GetAPIVersion(), obj.GetKind())
		switch {
		case err != nil:
			return nil, err
		case mapping != nil:
		case e.run.earlierDefinition(obj) != "":
			unserved[obj.GroupVersionKind().GroupKind()] = true
		// The site's objects of the groups that the bundle defines are in another workload.
		case runsPrograms && plan.IsCustom(record.RefTo(obj)) && record.RefTo(obj).Workload != record.SiteObjects:
			unserved[obj.GroupVersionKind().GroupKind()] = true
		default:
			return nil, &unservedError{record.RefTo(obj), obj.GroupVersionKind().Group}
		}
	}
	return plan.Waves(&p.in.Revision.Content.Recipe, wanted, unserved), nil
}

// unservedError is an object whose kind the cluster lacks.
type unservedError struct {
	ref   record.ObjectRef
	group string
}

func (e *unservedError) Error() string {
	return fmt.Sprintf("the cluster does not serve %s %s, which %s needs, so nothing was changed; install its definition first",
		e.ref.APIVersion, e.ref.Kind, e.ref)
}

// definitionOf returns the one among the objects that defines the kind of obj, or nil.
func definitionOf(obj *unstructured.Unstructured, objects []*unstructured.Unstructured) *unstructured.Unstructured {
	if !plan.IsCustom(record.RefTo(obj)) {
		return nil
	}
	for _, other := range objects {
		if d := render.DefinitionOf(other); d != nil && d.Kind() == obj.GroupVersionKind().GroupKind() {
			return other
		}
	}
	return nil
}

// comparison is the cluster's answer to what applying an object would do.
type comparison struct {
	wanted *unstructured.Unstructured
	change objects.Change
	err    error
}

// askAboutObjects compares the objects of the waves, and returns the answers in their order.
// A dry run changes nothing, so no answer depends on another, and several objects are asked about at once.
func askAboutObjects(ctx context.Context, e *env, p *checked) []*comparison {
	var answers []*comparison
	var group errgroup.Group
	group.SetLimit(8)
	for _, wave := range p.waves {
		for _, obj := range wave.Objects() {
			// An adoption that was interrupted, or is rolled back to, has listed what it may take over.
			ref := record.RefTo(obj)
			listed := slices.ContainsFunc(e.history(), func(rev *record.Revision) bool { return slices.ContainsFunc(rev.Objects, ref.Same) })
			answer := &comparison{wanted: obj}
			answers = append(answers, answer)
			group.Go(func() error {
				answer.change, answer.err = e.objects.Compare(ctx, obj, p.in.Adopt || listed && len(p.in.Saved) > 0)
				return nil
			})
		}
	}
	_ = group.Wait() // Each error stays with its object.
	return answers
}

// judgeAnswer turns the cluster's answer about an object into its change. earlier holds the changes that come before it.
// An objection that one of those may remove only postpones the question.
func judgeAnswer(ctx context.Context, e *env, p *checked, answer *comparison, earlier []objects.Change) (objects.Change, error) {
	obj, change, err := answer.wanted, answer.change, answer.err
	ref := record.RefTo(obj)
	needs := ""
	if _, contested := errors.AsType[*objects.ContestedError](err); contested {
		// The object is its owner's to change, and that plan shows the diff.
		if needs = e.run.earlierPlan(func(r *Result) bool { return r.writes(ref) }); needs != "" {
			err = nil
		}
	}
	switch {
	case err != nil && ctx.Err() == nil:
		needs = p.mayCure(err, obj, earlier)
		if needs == "" && objects.BreaksSchema(err) {
			needs = e.run.earlierDefinition(obj)
		}
		if needs == "" || !e.objects.Postpone(&change) {
			return change, err
		}
	case err != nil:
		return change, err
	case change.Action == objects.Create && hasFinished(e.history(), obj):
		// It may be on its way out, which is no concern of this run.
		change.Action, change.Live = "", nil
	case change.Unjudged:
		needs = p.lacking(obj, earlier)
	}
	if needs != "" {
		p.doubt(ref, needs)
	}
	return change, nil
}

// lacking names what must exist before the cluster can judge an object at all.
func (p *checked) lacking(obj *unstructured.Unstructured, earlier []objects.Change) string {
	if definition := definitionOf(obj, p.plan.Objects); definition != nil && changes(earlier, record.RefTo(definition)) {
		return record.RefTo(definition).String()
	}
	if home := namespaceRef(obj.GetNamespace()); changes(earlier, home) || home.Name == record.Namespace && !plan.IsCustom(record.RefTo(obj)) {
		return home.String()
	}
	return "its kind, or an object that it refers to"
}

const needsWebhook = "the webhook as this run leaves it"

// mayCure names the earlier change that may remove the cluster's objection to an object, or is empty if there is none.
func (p *checked) mayCure(objection error, obj *unstructured.Unstructured, earlier []objects.Change) string {
	if definition := definitionOf(obj, p.plan.Objects); definition != nil && changes(earlier, record.RefTo(definition)) {
		return "the new " + record.RefTo(definition).String()
	}
	renewed := slices.ContainsFunc(earlier, func(c objects.Change) bool { return c.Action != "" && (c.Ref.RunsPods() || c.Ref.IsHook()) })
	if (objects.WebhookIsDown(objection) || renewed && objects.WebhookDenies(objection)) && p.ownsWebhookIn(objection) {
		return needsWebhook
	}
	// A Pod is the one object that admission holds to what it refers to.
	if pod, _ := render.PodSpec(obj); pod != nil && obj.GetKind() == "Pod" {
		return podNeeds(pod, obj.GetNamespace(), earlier)
	}
	return ""
}

// hasHooks reports whether the API server calls, or has called, a program of the bundle.
func (p *checked) hasHooks(history record.History) bool {
	return slices.ContainsFunc(plan.Unused(history, nil), record.ObjectRef.IsHook) ||
		slices.ContainsFunc(p.plan.Objects, func(obj *unstructured.Unstructured) bool {
			d := render.DefinitionOf(obj)
			return record.RefTo(obj).IsHook() || d != nil && d.Converts()
		})
}

// ownsWebhookIn reports whether the webhook that an error names is one that the run may change or remove.
func (p *checked) ownsWebhookIn(err error) bool {
	return slices.ContainsFunc(slices.Concat(p.plan.Objects, p.liveWebhooks), func(obj *unstructured.Unstructured) bool {
		d := render.DefinitionOf(obj)
		return d != nil && d.Converts() && objects.CannotConvert(d.Names.Kind, err) || objects.FailedAt(obj, err)
	})
}

// podNeeds names an object that a pod cannot be admitted without, and that one of the changes makes.
func podNeeds(pod *corev1.PodSpec, namespace string, all []objects.Change) string {
	needed := []record.ObjectRef{
		namespaceRef(namespace),
		{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace, Name: accountOf(pod)},
		{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass", Name: pod.PriorityClassName},
	}
	if pod.RuntimeClassName != nil {
		needed = append(needed, record.ObjectRef{APIVersion: "node.k8s.io/v1", Kind: "RuntimeClass", Name: *pod.RuntimeClassName})
	}
	for _, change := range all {
		if change.Action == objects.Create && slices.ContainsFunc(needed, change.Ref.Same) {
			return change.Ref.String()
		}
	}
	return ""
}

func accountOf(pod *corev1.PodSpec) string {
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
}

func namespaceRef(name string) record.ObjectRef {
	return record.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: name}
}

// changes reports whether one of the changes does anything to an object.
func changes(all []objects.Change, ref record.ObjectRef) bool {
	return slices.ContainsFunc(all, func(change objects.Change) bool { return change.Action != "" && change.Ref.Same(ref) })
}
