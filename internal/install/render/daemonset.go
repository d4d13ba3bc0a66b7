package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// DaemonSet is one distinct rendering of a DaemonSet of the manifests.
type DaemonSet struct {
	// Object is named <name>-<hash>, and selects the nodes whose Label is Hash.
	Object      *appsv1.DaemonSet
	Label, Hash string
	// Workload is the recipe's workload that it came from.
	Workload string
	// Fits is the manifest's own node selector and required affinity, which Label replaces.
	Fits nodeaffinity.RequiredNodeAffinity
	// Missing names an image that the node's platform lacks. If set, Object is nil.
	Missing string
	// Copies are the copies of settings that its pods read.
	Copies []*unstructured.Unstructured
}

// Target is what rendering knows of a node.
type Target struct {
	Vars     recipe.Vars
	Platform string
	Carried  Carried
	// Pool names the node's pool, if it is in one. SharedVars are then the values that the shared objects were rendered with.
	Pool       string
	SharedVars recipe.Vars
}

// Carried is what a node keeps from the adopted DaemonSet that served it.
type Carried struct {
	// From names that DaemonSet.
	From        string
	Args        []string
	Env         []corev1.EnvVar
	Tolerations []corev1.Toleration
	Resources   corev1.ResourceRequirements
}

// DaemonSets renders a workload's DaemonSets for one node. Nodes that are alike share the results.
func (r *Renderer) DaemonSets(workload *recipe.Workload, node Target) ([]*DaemonSet, error) {
	settings, settingsKey, err := r.settingsOf(node)
	if err != nil {
		return nil, err
	}
	var sets []*DaemonSet
	for i, base := range r.manifests[workload.Name] {
		if !isPlaced(workload, base) {
			continue
		}
		patches := selectPatches(workload, base, node.Vars)
		key := fmt.Sprintf("%s %d %s %s %s %q %s %s",
			workload.Name, i, node.Platform, node.Pool, node.Carried.From, node.Carried.Args, fingerprint(patches, node.Vars), settingsKey)
		set, ok := r.rendered[key]
		if !ok {
			if set, err = r.daemonSet(workload, base, patches, node, settings); err != nil {
				return nil, fmt.Errorf("DaemonSet %s of workload %s: %w", base.GetName(), workload.Name, err)
			}
			r.rendered[key] = set
		}
		if set != nil {
			sets = append(sets, set)
		}
	}
	return sets, nil
}

func (r *Renderer) daemonSet(
	workload *recipe.Workload, base *unstructured.Unstructured, patches []*recipe.Patch, node Target, settings settings,
) (*DaemonSet, error) {
	obj, err := r.layered(base, patches, node.Vars, func(pod *corev1.PodSpec) error { return r.customise(pod, workload.Name, node) })
	if obj == nil {
		return nil, err
	}
	ds := new(appsv1.DaemonSet)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(obj.Object, ds, true); err != nil {
		return nil, err
	}
	// The probe is added after the user's patches, since a probe of theirs would be merged with it.
	r.probeServedPorts(ds, workload.Name)
	pod := &ds.Spec.Template.Spec
	set := &DaemonSet{
		Label:    record.RunLabel(r.rev.Content.Name(), ds.Name),
		Workload: workload.Name,
		Fits:     nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod.DeepCopy()}),
	}
	set.Missing, err = r.pin(pod, node.Platform)
	if set.Missing != "" || err != nil {
		return set, err
	}
	set.Object, set.Copies = ds, r.readCopies(pod, ds.Namespace, workload.Name, settings)
	return set, r.place(set, workload)
}

// customise adds what the node carries over, and then what the user asked for.
func (r *Renderer) customise(pod *corev1.PodSpec, workload string, node Target) error {
	carried, overrides, pool := node.Carried, &r.rev.Settings.Overrides, r.rev.Settings.Pool(node.Pool)
	given := overrides.Args[workload]
	if own := pool.Args[workload]; len(own) > 0 {
		given = OverlayArgs(given, own)
	}
	for _, args := range [][]string{carried.Args, given} {
		if err := setArgs(pod, args); err != nil {
			return err
		}
	}
	main := &pod.Containers[0]
	for _, env := range carried.Env {
		if i := slices.IndexFunc(main.Env, func(e corev1.EnvVar) bool { return e.Name == env.Name }); i >= 0 {
			main.Env[i] = env
		} else {
			main.Env = append(main.Env, env)
		}
	}
	for _, over := range []corev1.ResourceRequirements{carried.Resources, overrides.Resources[workload], pool.Resources[workload]} {
		main.Resources = OverlayResources(main.Resources, over)
	}
	// The placement label alone decides where the pod runs, so no taint may keep it off.
	tolerate(pod, slices.Concat(carried.Tolerations, overrides.Tolerations, TolerateAll()))
	return nil
}

func tolerate(pod *corev1.PodSpec, tolerations []corev1.Toleration) {
	for _, toleration := range tolerations {
		if !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			pod.Tolerations = append(pod.Tolerations, toleration)
		}
	}
}

// OverlayResources returns base with the requests and limits of over in place of its own.
func OverlayResources(base, over corev1.ResourceRequirements) corev1.ResourceRequirements {
	overlay := func(list, over corev1.ResourceList) corev1.ResourceList {
		if len(over) == 0 {
			return list
		}
		merged := corev1.ResourceList{}
		maps.Copy(merged, list)
		maps.Copy(merged, over)
		return merged
	}
	base.Requests, base.Limits = overlay(base.Requests, over.Requests), overlay(base.Limits, over.Limits)
	return base
}

// TolerateAll lets a pod run on a node whatever its taints, cordon included.
func TolerateAll() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// place names a DaemonSet after its content and ties it to the placement label.
func (r *Renderer) place(set *DaemonSet, workload *recipe.Workload) error {
	ds := set.Object
	template := &ds.Spec.Template
	ds.Labels = r.ownLabels(ds.Labels, workload)
	template.Labels = r.ownLabels(template.Labels, workload)
	ds.Spec.Selector, template.Spec.NodeSelector = nil, nil
	if affinity := template.Spec.Affinity; affinity != nil {
		affinity.NodeAffinity = nil
		if *affinity == (corev1.Affinity{}) {
			template.Spec.Affinity = nil
		}
	}
	content, err := json.Marshal(ds)
	if err != nil {
		return err
	}
	set.Hash = record.Hash(content)

	const longestName = 63 // a DaemonSet's name must fit in a label of its pods' history
	ds.Name = record.Shorten(ds.Name, longestName-len(set.Hash)-1) + "-" + set.Hash
	ds.Labels[record.PlacementLabel] = set.Hash
	template.Labels[record.PlacementLabel] = set.Hash
	ds.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{
		record.BundleLabel: r.rev.Content.Name(), record.PlacementLabel: set.Hash,
	}}
	template.Spec.NodeSelector = map[string]string{set.Label: set.Hash}
	return nil
}

// Images lists the images that the DaemonSet's pods run.
func (d *DaemonSet) Images() []string {
	var images []string
	for _, container := range containers(&d.Object.Spec.Template.Spec) {
		images = append(images, container.Image)
	}
	return images
}

// Unstructured returns the DaemonSet in the form that is applied.
func (d *DaemonSet) Unstructured() (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(d.Object)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	return &unstructured.Unstructured{Object: content}, nil
}
