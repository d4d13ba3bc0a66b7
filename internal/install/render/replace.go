package render

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// replaceTexts makes the replacements in the data of a ConfigMap.
func replaceTexts(obj *unstructured.Unstructured, replacements []recipe.Replacement) error {
	if len(replacements) == 0 {
		return nil
	}
	data, _, err := unstructured.NestedStringMap(obj.Object, "data")
	if err != nil {
		return err
	}
	var pairs []string
	for _, r := range replacements {
		pairs = append(pairs, r.Old, r.New)
	}
	for key, text := range data {
		data[key] = strings.NewReplacer(pairs...).Replace(text)
	}
	return unstructured.SetNestedStringMap(obj.Object, data, "data")
}
