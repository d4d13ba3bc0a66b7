package fleet

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Toleration is written as in a pod, or as KEY[=VALUE][:EFFECT].
type Toleration struct {
	// Key is the taint's key. With no key and the operator Exists, every taint is tolerated.
	Key string `json:"key,omitempty"`
	// Operator is Equal, the default, or Exists.
	Operator corev1.TolerationOperator `json:"operator,omitempty"`
	// Value is the taint's value, for the operator Equal.
	Value string `json:"value,omitempty"`
	// Effect is NoSchedule, PreferNoSchedule or NoExecute. The default is all three.
	Effect corev1.TaintEffect `json:"effect,omitempty"`
	// TolerationSeconds is how long a pod stays on a node with a NoExecute taint.
	TolerationSeconds *int64 `json:"tolerationSeconds,omitempty"`
}

// UnmarshalText reads KEY[=VALUE][:EFFECT].
func (t *Toleration) UnmarshalText(text []byte) error {
	rest, effect, _ := strings.Cut(string(text), ":")
	key, value, hasValue := strings.Cut(rest, "=")
	*t = Toleration{Key: key, Operator: corev1.TolerationOpExists, Value: value, Effect: corev1.TaintEffect(effect)}
	if hasValue {
		t.Operator = corev1.TolerationOpEqual
	}
	if key == "" || t.validate() != nil {
		return errors.New("write it as KEY[=VALUE][:EFFECT], with NoSchedule, PreferNoSchedule or NoExecute")
	}
	return nil
}

func effects() []corev1.TaintEffect {
	return []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
}

func (t *Toleration) validate() error {
	t.Operator = cmp.Or(t.Operator, corev1.TolerationOpEqual)
	exists := t.Operator == corev1.TolerationOpExists
	switch {
	case !exists && t.Operator != corev1.TolerationOpEqual:
		return errors.New("the operator must be Equal or Exists")
	case t.Effect != "" && !slices.Contains(effects(), t.Effect):
		return errors.New("the effect must be NoSchedule, PreferNoSchedule or NoExecute")
	case exists && t.Value != "":
		return errors.New("the operator Exists takes no value")
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		return errors.New("tolerationSeconds needs the effect NoExecute")
	case exists && t.Key == "":
		return nil
	case len(validation.IsQualifiedName(t.Key))+len(validation.IsValidLabelValue(t.Value)) > 0:
		return errors.New("the key and the value must be valid for a label, such as example.com/pool and infer")
	}
	return nil
}
