package objects

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// FailedAt reports whether a request failed at one of the webhooks of an object.
func FailedAt(config *unstructured.Unstructured, err error) bool {
	return slices.ContainsFunc(plan.Webhooks(config), func(hook admissionv1.ValidatingWebhook) bool { return NamesWebhook(hook.Name, err) })
}

// ApplyDormant applies a webhook configuration ahead of its server, if that is to inject a CA or if a webhook is dropped.
// Such a server may not become ready until its webhook exists, which must stop no write until then.
// So a webhook that is not in force, or loses its CA, gets no rules, and the others stay as they are.
// The change is then to be compared again, so that it leaves the CA alone.
func (m Manager) ApplyDormant(ctx context.Context, change *Change) (made bool, err error) {
	if !change.Ref.IsWebhook() || change.Action == "" || change.marks {
		return false, nil
	}
	dormant, needed := change.dormant(nil)
	if !needed {
		return false, nil
	}
	if err := m.makeWay(ctx, *change); err != nil {
		return false, err
	}
	change.Unjudged = true
	err = m.Cluster.Apply(ctx, record.FieldManager(m.Bundle), dormant)
	return err == nil, err
}

// Unblock makes at once the part of a change that drops the webhook which has refused a Secret, or takes Secrets from its rules.
// It does nothing if the webhook is meant to go on covering them.
func (m Manager) Unblock(ctx context.Context, change *Change, refusal error) error {
	stays := func(hook admissionv1.ValidatingWebhook) bool {
		return NamesWebhook(hook.Name, refusal) && slices.ContainsFunc(hook.Rules, coversSecrets)
	}
	if change.Action != Update || !FailedAt(change.Live, refusal) || slices.ContainsFunc(plan.Webhooks(change.wanted), stays) {
		return nil
	}
	dormant, _ := change.dormant(refusal)
	if err := m.Cluster.Apply(ctx, record.FieldManager(m.Bundle), dormant); err != nil {
		return err
	}
	live, err := m.Cluster.Get(ctx, change.Ref)
	if live != nil {
		change.Before = essence(live)
	}
	return err
}

func coversSecrets(rule admissionv1.RuleWithOperations) bool {
	return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group == "" || group == "*" }) &&
		slices.ContainsFunc(rule.Resources, func(name string) bool { return name == "secrets" || name == "*" || name == "*/*" })
}

// dormant returns the configuration that [Manager.ApplyDormant] applies, and whether it is needed. An active webhook stays as it is,
// unless refusal names it: that one gets its new form.
func (c *Change) dormant(refusal error) (config *unstructured.Unstructured, needed bool) {
	config = c.apply.DeepCopy()
	before, after := webhooksByName(c.Before), webhooksByName(c.After)
	list, _ := config.Object["webhooks"].([]any) // A configuration may have none.
	for i, item := range list {
		hook, _ := item.(map[string]any) // The cluster refuses a malformed one.
		name, _ := hook["name"].(string)
		old := before[name]
		delete(before, name)
		rules, _ := old["rules"].([]any)
		switch {
		case len(rules) == 0 || hasCA(old) && !hasCA(after[name]):
			delete(hook, "rules")
			needed = needed || !hasCA(hook)
		case !NamesWebhook(name, refusal):
			if !hasCA(hook) {
				// The CA stays its injector's.
				unstructured.RemoveNestedField(old, "clientConfig", "caBundle")
			}
			list[i] = old
		}
	}
	for name := range before {
		needed = needed || after[name] == nil
	}
	return config, needed
}

// webhooksByName returns copies of the webhooks of a configuration, which may be nil.
func webhooksByName(config *unstructured.Unstructured) map[string]map[string]any {
	hooks := map[string]map[string]any{}
	if config == nil {
		return hooks
	}
	list, _, _ := unstructured.NestedSlice(config.Object, "webhooks") // A configuration may have none.
	for _, item := range list {
		hook, _ := item.(map[string]any) // The cluster refuses a malformed one.
		name, _ := hook["name"].(string)
		hooks[name] = hook
	}
	return hooks
}

func hasCA(hook map[string]any) bool {
	return !health.LacksCA(&unstructured.Unstructured{Object: map[string]any{"webhooks": []any{hook}}})
}
