package manifests

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
)

// podKind is a kind whose images an install points at the bundle.
type podKind struct {
	apiVersion string
	// object is an empty object of the kind to decode into, and pod points at the pod spec inside it.
	object any
	pod    *corev1.PodSpec
}

func podKindOf(kind string) (podKind, bool) {
	switch kind {
	case "DaemonSet":
		o := &appsv1.DaemonSet{}
		return podKind{"apps/v1", o, &o.Spec.Template.Spec}, true
	case "Deployment":
		o := &appsv1.Deployment{}
		return podKind{"apps/v1", o, &o.Spec.Template.Spec}, true
	case "StatefulSet":
		o := &appsv1.StatefulSet{}
		return podKind{"apps/v1", o, &o.Spec.Template.Spec}, true
	case "ReplicaSet":
		o := &appsv1.ReplicaSet{}
		return podKind{"apps/v1", o, &o.Spec.Template.Spec}, true
	case "Job":
		o := &batchv1.Job{}
		return podKind{"batch/v1", o, &o.Spec.Template.Spec}, true
	case "CronJob":
		o := &batchv1.CronJob{}
		return podKind{"batch/v1", o, &o.Spec.JobTemplate.Spec.Template.Spec}, true
	case "ReplicationController":
		o := &corev1.ReplicationController{Spec: corev1.ReplicationControllerSpec{Template: &corev1.PodTemplateSpec{}}}
		return podKind{"v1", o, &o.Spec.Template.Spec}, true
	case "Pod":
		o := &corev1.Pod{}
		return podKind{"v1", o, &o.Spec}, true
	}
	return podKind{}, false
}

// Check refuses an object that could not be installed, which would otherwise
// come to light on the far side of an air gap. Only kinds that make pods are looked into.
func (o Object) Check() error {
	pod, err := o.decode(o.Object)
	if pod != nil && len(pod.Containers) == 0 {
		return errors.New("its pod has no container; check the indentation of containers")
	}
	return err
}

// CheckPatch is Check for a strategic merge patch on the object.
func (o Object) CheckPatch(patch map[string]any) error {
	_, err := o.decode(withoutVariables(patch).(map[string]any))
	return err
}

// MakesPods reports whether the object has a pod, or a template of one, that an install can edit.
func (o Object) MakesPods() bool {
	kind, ok := podKindOf(o.GetKind())
	return ok && kind.apiVersion == o.GetAPIVersion()
}

// IsDevicePlugin reports whether the object passes Check, and its pod can register a device plugin.
func (o Object) IsDevicePlugin() bool {
	pod, _ := o.decode(o.Object)
	return pod != nil && podspec.IsDevicePlugin(pod)
}

// decode reads content as the object's kind, and returns its pod if it has one.
func (o Object) decode(content map[string]any) (*corev1.PodSpec, error) {
	kind, known := podKindOf(o.GetKind())
	if !o.MakesPods() {
		images := Images(content)
		switch {
		case len(images) == 0:
			return nil, nil
		case known:
			return nil, fmt.Errorf("its apiVersion is %s; write %s", o.GetAPIVersion(), kind.apiVersion)
		}
		return nil, fmt.Errorf("install cannot point the image %s at the bundle in this kind of object; "+
			"run it from a DaemonSet, a Deployment or another of Kubernetes' own kinds", images[0].Get())
	}
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	unknown, err := strictjson.UnmarshalStrict(data, kind.object)
	if err != nil {
		return nil, cmp.Or(podspec.WrongType(err), err)
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%w; check its spelling and indentation", unknown[0])
	}
	if i := slices.IndexFunc(kind.pod.Volumes, func(v corev1.Volume) bool { return v.Image != nil }); i >= 0 {
		return nil, fmt.Errorf("install cannot point the image volume %s at the bundle; put its files in a container's image",
			kind.pod.Volumes[i].Name)
	}
	return kind.pod, nil
}

// withoutVariables returns a patch without its directives, and with null for the text that is known only at install.
func withoutVariables(patch any) any {
	switch patch := patch.(type) {
	case map[string]any:
		fields := map[string]any{}
		for key, value := range patch {
			if !strings.HasPrefix(key, "$") {
				fields[key] = withoutVariables(value)
			}
		}
		return fields
	case []any:
		items := make([]any, len(patch))
		for i, item := range patch {
			items[i] = withoutVariables(item)
		}
		return items
	case string:
		if strings.Contains(patch, "${") {
			return nil
		}
	}
	return patch
}
