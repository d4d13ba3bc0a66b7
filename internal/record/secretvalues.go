package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// SecretValues names the values that may be secret. Those are free texts and numbers that the recipe puts into a Secret,
// a file on a host or a repository's address. One that it always puts into a pod's spec is no secret.
func (r *Revision) SecretValues() []string { return r.secretValues(false) }

// secretValues can add the values that the recipe has no use for, which may hold the secrets of an earlier one.
func (r *Revision) secretValues(withUnused bool) []string {
	var names []string
	uses := usesOf(&r.Content.Recipe)
	// A default refers only to earlier values.
	for _, value := range slices.Backward(r.Content.Recipe.Values) {
		reference := "${" + value.Name + "}"
		secret := strings.Contains(uses.secrets, reference)
		// A build value is part of the recipe, whose host steps the agent's pods show.
		if value.Stage == recipe.StageInstall {
			unused := !strings.Contains(uses.all, reference) && !strings.Contains(uses.all, `"`+value.Name+`":`)
			secret = secret || withUnused && unused || strings.Contains(uses.hosts, reference)
		}
		secret = secret && value.Type != recipe.TypeBool && len(value.Choices) == 0 && !strings.Contains(uses.shown, reference)
		if r.Redacted != nil {
			secret = slices.Contains(r.Redacted.Values, value.Name)
		}
		if secret {
			names = append(names, value.Name)
			uses.secrets += asText(value)
		}
	}
	slices.Sort(names)
	return names
}

// uses holds parts of a recipe as text, in which references to values can be looked for.
type uses struct {
	all, secrets, hosts string
	// shown is what reaches pods' specs and ConfigMaps under no condition.
	shown string
}

func usesOf(r *recipe.Recipe) uses {
	u := uses{all: asText(r)}
	for _, step := range r.Host {
		if step.File != nil {
			u.hosts += step.File.Content
		}
		if step.Packages != nil {
			u.hosts += asText(step.Packages.Online)
		}
	}
	for _, workload := range r.Workloads {
		for _, patch := range workload.Patches {
			always := len(workload.When)+len(workload.Skip)+len(patch.When) == 0
			switch kind := cmp.Or(patch.Kind, "DaemonSet"); {
			case kind == "Secret" || holdsSecret(string(patch.Merge)):
				u.secrets += asText(patch)
			case always && slices.Contains([]string{"DaemonSet", "Deployment", "StatefulSet", "ConfigMap"}, kind):
				u.shown += asText(patch)
			}
		}
	}
	return u
}

func asText[T any](part T) string {
	data, _ := json.Marshal(part) // A recipe was decoded from JSON, and so encodes.
	return string(data)
}
