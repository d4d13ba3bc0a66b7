package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// selectPatches returns those of a workload's patches that apply to an object.
func selectPatches(workload *recipe.Workload, obj *unstructured.Unstructured, vars recipe.Vars) []*recipe.Patch {
	var patches []*recipe.Patch
	for i := range workload.Patches {
		patch := &workload.Patches[i]
		if targets(patch, obj) && patch.When.Holds(vars) {
			patches = append(patches, patch)
		}
	}
	return patches
}

// fingerprint is equal for two nodes only if the patches come out the same for both.
func fingerprint(patches []*recipe.Patch, vars recipe.Vars) string {
	var b strings.Builder
	for _, patch := range patches {
		fmt.Fprintf(&b, "%p", patch)
		for _, text := range append([]string{string(patch.Merge)}, patch.Args...) {
			for _, use := range strings.Split(text, "${")[1:] {
				name, _, _ := strings.Cut(use, "}")
				fmt.Fprintf(&b, "%q", vars[name])
			}
		}
	}
	return b.String()
}

// applyRecipePatches returns a patched copy of base, or nil if a patch deletes it.
func (r *Renderer) applyRecipePatches(
	base *unstructured.Unstructured, patches []*recipe.Patch, vars recipe.Vars,
) (*unstructured.Unstructured, error) {
	obj := base.DeepCopy()
	// A pod that is faulty here may be made whole by a patch.
	pod, fault := PodSpec(base)
	kubeletReads := func(keys []string) bool { return (pod != nil || fault != nil) && kubeletExpands(keys) }
	for _, patch := range patches {
		if len(patch.Merge) > 0 {
			body, err := substitute(patch.Merge, vars, r.rev.Content.Recipe.Values, kubeletReads)
			if err != nil {
				return nil, err
			}
			obj, err = applyPatch(obj, body)
			if obj == nil {
				return nil, err
			}
		}
		if err := replaceTexts(obj, patch.Replace); err != nil {
			return nil, err
		}
		args := make([]string, len(patch.Args))
		for i, arg := range patch.Args {
			var err error
			if args[i], err = expandForKubelet(arg, vars); err != nil {
				return nil, err
			}
		}
		if err := editPodSpec(obj, func(pod *corev1.PodSpec) error { return setArgs(pod, args) }); err != nil {
			return nil, err
		}
	}
	return obj, nil
}

// applyPatch applies JSON patch operations or a strategic merge patch. It returns nil if the patch deletes the object.
func applyPatch(obj *unstructured.Unstructured, body []byte) (patched *unstructured.Unstructured, err error) {
	// The libraries compare merge keys and follow nulls without looking at their types.
	defer func() {
		if recover() != nil {
			patched, err = nil, errors.New("it cannot be merged: look for a list, a map or a null where a name or another plain value belongs")
		}
	}()
	var directive struct {
		Patch string `json:"$patch"`
	}
	if json.Unmarshal(body, &directive) == nil && directive.Patch == "delete" {
		return nil, nil
	}
	data, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(body, []byte("[")) {
		data, err = applyOperations(data, body)
	} else if typed, unknown := scheme.Scheme.New(obj.GroupVersionKind()); unknown == nil {
		data, err = strategicpatch.StrategicMergePatch(data, body, typed)
	} else {
		data, err = jsonpatch.MergePatch(data, body)
	}
	if err != nil {
		return nil, err
	}
	patched = new(unstructured.Unstructured)
	if err := patched.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return patched, nil
}

// maxObjectBytes is more than the API server takes.
const maxObjectBytes = 4 << 20

// applyOperations applies a JSON patch one operation at a time, since each copy can double the object.
func applyOperations(data, body []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	for i := range operations {
		if data, err = operations[i : i+1].Apply(data); err != nil {
			return nil, err
		}
		if len(data) > maxObjectBytes {
			return nil, fmt.Errorf("operation %d makes the object larger than the limit of %d MiB; copy less data", i+1, maxObjectBytes>>20)
		}
	}
	return data, nil
}
