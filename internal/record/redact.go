package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Hidden stands for a secret text. It is also valid base64, so a Secret's data can hold it.
const Hidden = "REDACTED"

// Redaction says what a revision lacks that was read from its view.
type Redaction struct {
	// Values names the values whose settings and defaults are placeholders.
	Values []string `json:"values,omitempty" since:"1"`
	// Parts words those of the user's choices that are hidden.
	Parts []string `json:"parts,omitempty" since:"1"`
}

// Redact returns a revision that renders like r, except that its Secrets are empty. Secrets are removed and never
// hashed, since a short password can be found from any digest. A redacted revision comes out as it went in.
func (r *Revision) Redact() (*Revision, error) {
	view := *r
	view.Redacted = &Redaction{Values: r.secretValues(true)}
	view.redactRecipe()
	view.redactSettings()
	view.Content.Manifests = maps.Clone(r.Content.Manifests)
	for _, workload := range slices.Sorted(maps.Keys(r.Content.Manifests)) {
		manifests, emptied, err := withEmptySecrets(r.Content.Manifests[workload])
		if err != nil {
			return nil, fmt.Errorf("the manifests of workload %s: %w", workload, err)
		}
		if emptied && IsSite(workload) {
			view.Redacted.Parts = append(view.Redacted.Parts, "the Secrets among the site's objects")
		}
		view.Content.Manifests[workload] = manifests
	}
	view.Redacted.Parts = slices.Compact(view.Redacted.Parts)
	view.Copies = slices.Clone(r.Copies)
	for i := range view.Copies {
		if view.Copies[i].Of.IsSecret() {
			view.Copies[i].Digest = ""
		}
	}
	return &view, nil
}

func (r *Revision) redactRecipe() {
	rec := &r.Content.Recipe
	rec.Values, rec.Workloads = slices.Clone(rec.Values), slices.Clone(rec.Workloads)
	for i := range rec.Values {
		value := &rec.Values[i]
		if !slices.Contains(r.Redacted.Values, value.Name) {
			continue
		}
		value.Default, value.Defaults = placeholders(value.Type, value.Default), slices.Clone(value.Defaults)
		for j := range value.Defaults {
			value.Defaults[j].Value = placeholders(value.Type, value.Defaults[j].Value)
		}
	}
	for i := range rec.Workloads {
		patches := slices.Clone(rec.Workloads[i].Patches)
		for j := range patches {
			if patches[j].Kind == "Secret" || holdsSecret(string(patches[j].Merge)) {
				patches[j].Merge, patches[j].Args = emptied(patches[j].Merge), nil
			}
		}
		rec.Workloads[i].Patches = patches
	}
}

func (r *Revision) redactSettings() {
	s := &r.Settings
	s.Values, s.BuildValues, s.Pools = r.redactValues(s.Values), r.redactValues(s.BuildValues), slices.Clone(s.Pools)
	for i := range s.Pools {
		s.Pools[i].Values = r.redactValues(s.Pools[i].Values)
	}
	s.Overrides.Patches = slices.Clone(s.Overrides.Patches)
	for i := range s.Overrides.Patches {
		if patch := &s.Overrides.Patches[i]; patch.mayHoldSecret() && !bytes.Equal(patch.Body, emptied(patch.Body)) {
			patch.Body = emptied(patch.Body)
			r.Redacted.Parts = append(r.Redacted.Parts, "patch "+patch.Origin)
		}
	}
}

func (r *Revision) redactValues(set map[string]string) map[string]string {
	set = maps.Clone(set)
	for name, setting := range set {
		i := slices.IndexFunc(r.Content.Recipe.Values, func(v recipe.Value) bool { return v.Name == name })
		if i < 0 {
			set[name] = Hidden
		} else if slices.Contains(r.Redacted.Values, name) {
			set[name] = placeholder(r.Content.Recipe.Values[i].Type, setting)
		}
		if part := "value " + name; set[name] != setting && !slices.Contains(r.Redacted.Parts, part) {
			r.Redacted.Parts = append(r.Redacted.Parts, part)
		}
	}
	slices.Sort(r.Redacted.Parts)
	return set
}

// placeholder returns a text that passes wherever a setting does: it has its type, and is as empty, a URL or a path.
func placeholder(kind recipe.ValueType, setting string) string {
	switch {
	case setting == "":
		return ""
	case kind == recipe.TypeInt:
		return "0"
	case kind == recipe.TypeMap:
		return Hidden + "=" + Hidden
	case strings.HasPrefix(setting, "http://"), strings.HasPrefix(setting, "https://"):
		return "https://" + Hidden
	case strings.HasPrefix(setting, "/"):
		return "/HIDDEN/"
	}
	return Hidden
}

func placeholders(kind recipe.ValueType, elements recipe.Strings) recipe.Strings {
	if len(elements) == 0 {
		return nil
	}
	return recipe.Strings{placeholder(kind, strings.Join(elements, ","))}
}

// mayHoldSecret reports whether a patch is for Secrets, sets data in objects of any kind, or brings a Secret along.
func (p *Patch) mayHoldSecret() bool {
	if holdsSecret(string(p.Body)) {
		return true
	}
	if p.Target.Kind == "" {
		return regexp.MustCompile(`["/](data|stringData)["/]|"path":""|last-applied`).Match(p.Body)
	}
	selects, err := regexp.MatchString("^(?:"+p.Target.Kind+")$", "Secret")
	return selects || err != nil
}

// emptied returns a patch that does nothing, unless body deletes its object.
func emptied(body json.RawMessage) json.RawMessage {
	var directive struct {
		Patch string `json:"$patch"`
	}
	if json.Unmarshal(body, &directive) == nil && directive.Patch == "delete" {
		return json.RawMessage(`{"$patch":"delete"}`)
	}
	return json.RawMessage("{}")
}

// namesSecret reports whether YAML or JSON, as a build or a parsed patch has it, may have a Secret in it.
func namesSecret(text string) bool {
	return strings.Contains(text, "Secret") && regexp.MustCompile(`kind["']?: *["']?Secret\b`).MatchString(text)
}

// holdsSecret tells such a text from one that only refers to a Secret.
func holdsSecret(text string) bool {
	return namesSecret(text) && regexp.MustCompile(`\b(data|stringData|annotations)["']?:`).MatchString(text)
}

// withEmptySecrets returns manifests in which each Secret has only its name, its labels and its type, and whether any had more.
// They come out in one form even if none had, so that a view equals that of its own objects.
func withEmptySecrets(manifests string) (_ string, found bool, _ error) {
	if !namesSecret(manifests) {
		return manifests, false, nil
	}
	var documents []string
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var obj unstructured.Unstructured
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", false, err
		}
		if len(obj.Object) == 0 {
			continue
		}
		EachSecret(obj.Object, func(secret map[string]any) {
			for _, field := range [][]string{{"data"}, {"stringData"}, {"metadata", "annotations"}} {
				_, has, _ := unstructured.NestedFieldNoCopy(secret, field...) // A malformed one has no such field.
				found = found || has
				unstructured.RemoveNestedField(secret, field...)
			}
		})
		document, err := obj.MarshalJSON()
		if err != nil {
			return "", false, err
		}
		documents = append(documents, "---\n"+string(document))
	}
	return strings.Join(documents, ""), found, nil
}

// EachSecret visits the fields of an object if it is a Secret, and else those of each Secret inside it, as a template has.
func EachSecret(value any, visit func(secret map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		if value["kind"] == "Secret" {
			visit(value)
			return
		}
		for _, field := range value {
			EachSecret(field, visit)
		}
	case []any:
		for _, item := range value {
			EachSecret(item, visit)
		}
	}
}
