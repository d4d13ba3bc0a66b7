package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Installed is what the latest revision has applied. A user who may not write cannot ask for a dry run, and goes by this.
type Installed struct {
	// Listed names its objects, and Rendered holds those that its manifests give.
	Listed   []record.ObjectRef
	Rendered []*unstructured.Unstructured
}

// get reads an object. With [Manager.ReadOnly] it reads no Secret, and takes it that those exist which the latest revision lists.
func (m Manager) get(ctx context.Context, ref record.ObjectRef) (*unstructured.Unstructured, error) {
	if m.ReadOnly == nil || !ref.IsSecret() {
		live, err := m.Cluster.Get(ctx, ref)
		if m.ReadOnly != nil && apierrors.IsForbidden(err) {
			err = fmt.Errorf("%w; your role needs the right to get objects of that kind", err)
		}
		return live, err
	}
	if !slices.ContainsFunc(m.ReadOnly.Listed, ref.Same) {
		return nil, nil
	}
	secret := new(unstructured.Unstructured)
	secret.SetAPIVersion(ref.APIVersion)
	secret.SetKind(ref.Kind)
	secret.SetNamespace(ref.Namespace)
	secret.SetName(ref.Name)
	secret.SetLabels(map[string]string{record.BundleLabel: m.Bundle})
	return secret, nil
}

// estimate settles a change with no dry run. An object changes if someone has edited it, or if the bundle wants it otherwise than before.
func (m Manager) estimate(change *Change, wanted *unstructured.Unstructured, owner string) (err error) {
	if change.Before == nil {
		change.Action, change.After = Create, essence(wanted)
		return nil
	}
	change.After = change.Before
	if change.Ref.IsSecret() {
		return nil
	}
	// A placed DaemonSet and a copy are named after their content.
	last, same := change.wanted, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).Same(change.Ref) }
	if i := slices.IndexFunc(m.ReadOnly.Rendered, same); i >= 0 {
		last = m.ReadOnly.Rendered[i]
	}
	edits := Edits(wanted, change.Live)
	if len(edits) > 0 || !equality.Semantic.DeepEqual(last, change.wanted) {
		if change.After, err = merge(last, change.apply, withoutUndoable(change.Live)); err != nil {
			return fmt.Errorf("comparing %s: %w", change.Ref, err)
		}
	}
	if owner == m.Bundle {
		change.Kept = Left(wanted, change.Live)
	}
	movesPods := func(e Edit) bool {
		return strings.HasPrefix(e.Field, "spec.template") && !strings.Contains(e.Field, "nodeSelector")
	}
	switch {
	case owner == m.Bundle && change.outlivesPatch():
		change.recreate()
	case len(edits) == 0 && equality.Semantic.DeepEqual(change.Before, change.After):
	case owner == "":
		return takeOver(change, change.adopts)
	case owner != m.Bundle:
		return m.contested(change.Ref, owner)
	case change.Ref.IsPlaced() && slices.ContainsFunc(edits, movesPods):
		change.Action = Replace
	default:
		change.Action = Update
	}
	for _, edit := range edits {
		if edit.By != "" && !slices.Contains(change.Editors, edit.By) {
			change.Editors = append(change.Editors, edit.By)
		}
	}
	return nil
}

// withDefaultsOf fills in a new DaemonSet as the server has filled in an old one of ours, or a diff would show each default as removed.
func (m Manager) withDefaultsOf(old, wanted *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var set appsv1.DaemonSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(old.Object, &set); err != nil {
		return nil, err
	}
	ours, err := appsv1apply.ExtractDaemonSet(&set, record.FieldManager(m.Bundle))
	if err != nil {
		return nil, err
	}
	last, err := runtime.DefaultUnstructuredConverter.ToUnstructured(ours)
	if err != nil {
		return nil, err
	}
	return merge(&unstructured.Unstructured{Object: last}, wanted, withoutUndoable(old))
}

// merge makes of live what an apply of wanted would after one of last, as kubectl does on the client's side.
func merge(last, wanted, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var texts [3][]byte
	var errs [3]error
	for i, obj := range []*unstructured.Unstructured{last, wanted, live} {
		texts[i], errs[i] = essence(obj).MarshalJSON()
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	data, err := mergeJSON(wanted, texts[0], texts[1], texts[2])
	if err != nil {
		return nil, err
	}
	merged := new(unstructured.Unstructured)
	return merged, merged.UnmarshalJSON(data)
}

func mergeJSON(obj *unstructured.Unstructured, last, wanted, live []byte) ([]byte, error) {
	typed, unknown := scheme.Scheme.New(obj.GroupVersionKind())
	if unknown != nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, wanted, live)
		if err != nil {
			return nil, err
		}
		return jsonpatch.MergePatch(live, patch)
	}
	keys, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, wanted, live, keys, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(live, patch, keys)
}
