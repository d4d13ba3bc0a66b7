// Package render turns a revision's manifests into the objects to apply. It is pure.
//
// Each object passes, in order, through the recipe's patches, what an adopted
// DaemonSet carries over, the user's overrides and the pinning of its images.
package render

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Renderer renders one revision. It is not safe for concurrent use.
type Renderer struct {
	rev *record.Revision
	// manifests holds each workload's objects as the bundle has them.
	manifests map[string][]*unstructured.Unstructured
	// rendered remembers results, since most nodes are alike.
	rendered map[string]*DaemonSet
	// plugins holds the workloads that have a device plugin.
	plugins map[string]bool
	copies  Copies
	// settings remembers the ConfigMaps and Secrets that were rendered for nodes.
	settings map[string]*unstructured.Unstructured
	// ownSettings remembers which of those a pool has to itself.
	ownSettings map[string][]*unstructured.Unstructured
}

// New parses a revision's manifests, and checks that each of the user's overrides has something to act on.
func New(rev *record.Revision) (*Renderer, error) {
	r := &Renderer{
		rev: rev, manifests: map[string][]*unstructured.Unstructured{}, rendered: map[string]*DaemonSet{}, plugins: map[string]bool{},
		settings: map[string]*unstructured.Unstructured{}, ownSettings: map[string][]*unstructured.Unstructured{},
	}
	for _, workload := range rev.Content.Recipe.Workloads {
		objects, err := parse(rev.Content.Manifests[workload.Name])
		if err != nil {
			return nil, fmt.Errorf("the manifests of workload %s: %w", workload.Name, err)
		}
		r.manifests[workload.Name] = objects
		for _, obj := range objects {
			// A faulty pod is reported when it is rendered.
			if pod, _ := PodSpec(obj); pod != nil && isPlaced(&workload, obj) && podspec.IsDevicePlugin(pod) {
				r.plugins[workload.Name] = true
			}
		}
	}
	r.dropNamespaces()
	return r, r.checkOverrides()
}

func parse(manifests string) ([]*unstructured.Unstructured, error) {
	// A build leaves no aliases, but a bundle may come from anywhere.
	if _, err := new(textfile.Budget).Documents("manifests", []byte(manifests)); err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		obj := new(unstructured.Unstructured)
		if err := decoder.Decode(obj); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(obj.Object) == 0 {
			continue
		}
		placeInNamespace(obj)
		objects = append(objects, obj)
	}
}

func placeInNamespace(obj *unstructured.Unstructured) {
	if openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind()}) {
		obj.SetNamespace("")
	} else if obj.GetNamespace() == "" {
		obj.SetNamespace(record.Namespace)
	}
}

// Manifests returns a workload's objects as the bundle has them. They must not be changed.
func (r *Renderer) Manifests(workload string) []*unstructured.Unstructured {
	return r.manifests[workload]
}

// HasDevicePlugin reports whether [podspec.IsDevicePlugin] holds for some DaemonSet of the manifests.
func (r *Renderer) HasDevicePlugin() bool { return len(r.plugins) > 0 }

// ServesDevices reports whether a workload has a device plugin. In a bundle
// with no recognisable one, any DaemonSet may be it.
func (r *Renderer) ServesDevices(workload string) bool {
	if r.HasDevicePlugin() {
		return r.plugins[workload]
	}
	return r.RunsOnNodes(workload)
}

// Shared renders those of a workload's objects that are the same for all nodes.
func (r *Renderer) Shared(workload *recipe.Workload, vars recipe.Vars) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, base := range r.manifests[workload.Name] {
		if isPlaced(workload, base) {
			continue
		}
		obj, err := r.shared(workload, base, vars)
		if err != nil {
			return nil, fmt.Errorf("%s %s of workload %s: %w", base.GetKind(), base.GetName(), workload.Name, err)
		}
		if obj != nil {
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

// layered lays over a manifest the recipe's patches, then the user's flags, then the user's patches.
// It returns no object and no error if a patch deletes it.
func (r *Renderer) layered(
	base *unstructured.Unstructured, patches []*recipe.Patch, vars recipe.Vars, flags func(*corev1.PodSpec) error,
) (*unstructured.Unstructured, error) {
	obj, err := r.applyRecipePatches(base, patches, vars)
	if obj == nil {
		return nil, err
	}
	if err := editPodSpec(obj, flags); err != nil {
		return nil, err
	}
	obj, err = r.applyUserPatches(obj)
	if obj == nil {
		return nil, err
	}
	if err := checkEditable(obj); err != nil {
		return nil, err
	}
	return obj, nil
}

// unpinned renders a shared object up to the pinning of its images.
func (r *Renderer) unpinned(
	workload *recipe.Workload, base *unstructured.Unstructured, vars recipe.Vars,
) (*unstructured.Unstructured, error) {
	override := func(pod *corev1.PodSpec) error { return r.override(pod, workload, base) }
	return r.layered(base, selectPatches(workload, base, vars), vars, override)
}

func (r *Renderer) shared(
	workload *recipe.Workload, base *unstructured.Unstructured, vars recipe.Vars,
) (*unstructured.Unstructured, error) {
	obj, err := r.unpinned(workload, base, vars)
	if obj == nil {
		return nil, err
	}
	onARM64 := slices.Contains(r.rev.Settings.Source.OnARM64, record.RefTo(obj).String())
	if err := editPodSpec(obj, func(pod *corev1.PodSpec) error { return r.pinForAnyNode(pod, onARM64) }); err != nil {
		return nil, err
	}
	obj.SetLabels(r.ownLabels(obj.GetLabels(), workload))
	return obj, checkSettings(obj)
}

func (r *Renderer) ownLabels(labels map[string]string, workload *recipe.Workload) map[string]string {
	own := map[string]string{}
	maps.Copy(own, labels)
	own[record.BundleLabel] = r.rev.Content.Name()
	own[record.WorkloadLabel] = workload.Name
	return own
}

func isDaemonSet(obj *unstructured.Unstructured) bool {
	return obj.GetKind() == "DaemonSet" && obj.GetAPIVersion() == "apps/v1"
}
