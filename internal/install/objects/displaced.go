package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
)

// Displaced words the settings that an adopted object has, and will not have afterwards.
// Nothing tells the admin's from the vendor's, so it lists both.
func (change *Change) Displaced() []string {
	if change.Action != Adopt {
		return nil
	}
	kept := settingsOf(change.After)
	return slices.DeleteFunc(settingsOf(change.Before), func(setting string) bool { return slices.Contains(kept, setting) })
}

// settingsOf lists what people tune: a ConfigMap's lines, and a pod's flags, resources and tolerations.
func settingsOf(obj *unstructured.Unstructured) (settings []string) {
	if obj.GetKind() == "ConfigMap" {
		data, _, _ := unstructured.NestedStringMap(obj.Object, "data")
		for _, key := range slices.Sorted(maps.Keys(data)) {
			for line := range strings.Lines(data[key]) {
				if strings.TrimSpace(line) != "" {
					settings = append(settings, key+": "+strings.TrimSpace(line))
				}
			}
		}
	}
	pod, _ := render.PodSpec(obj) // The server has accepted the object.
	if pod == nil {
		return settings
	}
	for _, c := range pod.Containers {
		// Vendors pass their flags inside a shell's command line, and Go's programs take one dash or two.
		for word := range strings.FieldsSeq(strings.Join(slices.Concat(c.Command, c.Args), " ")) {
			if flag := strings.TrimLeft(word, "-"); flag != word && flag != "" && flag != "c" {
				settings = append(settings, "flag "+flag)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			settings = append(settings, fmt.Sprintf("request %s=%s", name, new(c.Resources.Requests[name])))
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			settings = append(settings, fmt.Sprintf("limit %s=%s", name, new(c.Resources.Limits[name])))
		}
	}
	for _, toleration := range pod.Tolerations {
		settings = append(settings, strings.TrimSpace("toleration "+toleration.Key))
	}
	return settings
}
