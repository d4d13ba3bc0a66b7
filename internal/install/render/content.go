package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// content is all that a pod can see of a ConfigMap or a Secret. Binary data stays in base64.
type content struct {
	Type       corev1.SecretType `json:"type,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string]string `json:"binaryData,omitempty"`
}

func contentOf(obj *unstructured.Unstructured) content {
	var c content
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &c) // checkSettings or the API server has seen it
	if c.Type == corev1.SecretTypeOpaque {
		c.Type = ""
	}
	return c
}

// Digest is equal for two ConfigMaps or Secrets only if they give a pod the same settings.
func Digest(obj *unstructured.Unstructured) string {
	data, _ := json.Marshal(contentOf(obj)) // no field can fail to encode
	return digest.FromBytes(data).String()
}

// IsFilledLater reports whether a ConfigMap or Secret is only a place for another program to fill, as with a webhook's certificate.
func IsFilledLater(obj *unstructured.Unstructured) bool {
	c := contentOf(obj)
	values := slices.AppendSeq(slices.Collect(maps.Values(c.Data)), maps.Values(c.BinaryData))
	return c.Type == corev1.SecretTypeServiceAccountToken || !slices.ContainsFunc(values, func(value string) bool { return value != "" })
}

// checkSettings refuses a ConfigMap or Secret whose values are not text. The API server's own refusal would quote them.
// It also moves a Secret's stringData to its data: the server tracks no owner for what it converts, and so never removes such a key.
func checkSettings(obj *unstructured.Unstructured) error {
	if !record.RefTo(obj).HoldsSettings() {
		return nil
	}
	for _, field := range []string{"data", "binaryData", "stringData"} {
		values, isMap := obj.Object[field].(map[string]any)
		if !isMap && obj.Object[field] != nil {
			return fmt.Errorf("%s must be a mapping of keys to text", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			switch values[key].(type) {
			case string:
			case nil:
				values[key] = ""
			default:
				return fmt.Errorf("%s.%s must be text; put quotes around it", field, key)
			}
		}
	}
	if !record.RefTo(obj).IsSecret() {
		return nil
	}
	var secret corev1.Secret
	texts := map[string]any{"data": obj.Object["data"], "stringData": obj.Object["stringData"]}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(texts, &secret) != nil {
		return errors.New("a value in data is not base64; encode it, or give it in stringData")
	}
	merged := corev1.Secret{Data: map[string][]byte{}}
	maps.Copy(merged.Data, secret.Data)
	for key, value := range secret.StringData {
		merged.Data[key] = []byte(value)
	}
	encoded, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&merged)
	delete(obj.Object, "stringData")
	if len(merged.Data) > 0 {
		obj.Object["data"] = encoded["data"]
	}
	return err
}

// checkEditable refuses a mark that would silently do nothing.
func checkEditable(obj *unstructured.Unstructured) error {
	mark, marked, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "annotations", record.EditableAnnotation)
	switch {
	case !marked || mark == "false":
		return nil
	case mark != "true":
		return fmt.Errorf(`annotation %s must be "true" or "false", in quotes`, record.EditableAnnotation)
	case isDaemonSet(obj):
		return fmt.Errorf("a DaemonSet cannot have the annotation %s, since nodes move to a new DaemonSet at each change; use --patch",
			record.EditableAnnotation)
	}
	return nil
}
