package record

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Each text in it that begins with "hush" is secret, and each that begins with "open" must stay.
func revisionWithSecrets() *Revision {
	text := func(name string, defaults ...string) recipe.Value {
		return recipe.Value{Name: name, Type: recipe.TypeString, Stage: recipe.StageInstall, Default: defaults}
	}
	secret := ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: "a", Name: "open-name"}
	return &Revision{
		Number: 1,
		Content: Content{
			Recipe: recipe.Recipe{
				Name: "example",
				Values: []recipe.Value{
					text("part", "hush-part"), text("token", "user:${part}"), text("file"), text("mirror"), text("unused"), text("port"), text("mode"),
					{Name: "pin", Type: recipe.TypeInt, Stage: recipe.StageInstall},
					{Name: "built", Type: recipe.TypeString, Stage: recipe.StageBuild, Default: []string{"hush-built"}},
				},
				Host: []recipe.HostStep{
					{File: &recipe.HostFile{Content: "${file} ${port}"}},
					{Packages: &recipe.HostPackages{Online: []recipe.PackageRepository{{URL: "${mirror}/apt"}}}},
				},
				Workloads: []recipe.Workload{{Name: "plugin", Patches: []recipe.Patch{
					{Kind: "Secret", Merge: []byte(`{"stringData":{"a":"${token} ${pin} ${built} hush-recipe"}}`)},
					{Args: []string{"-port=${port}"}},
					{Kind: "Service", Merge: []byte(`{"metadata":{"labels":{"mode":"${mode}"}}}`)},
				}}},
			},
			Manifests: map[string]string{
				"plugin": "apiVersion: v1\nkind: Secret\nmetadata: {name: open-name, annotations: {a: hush-note}}\ndata: {hush-key: hush-data}\n---\n" +
					"{apiVersion: a/v1, kind: Template, open-list: [{kind: Secret, stringData: {a: hush-inner}}]}\n",
				"site.objects": `{"apiVersion":"v1","kind":"Secret","stringData":{"a":"hush-site"}}`,
			},
		},
		Settings: Settings{
			Values: map[string]string{
				"token": "hush-1", "file": "hush-2", "mirror": "https://a/hush-3", "unused": "hush-4", "undeclared": "hush-5", "pin": "987654",
				"port": "open-port", "mode": "open-mode",
			},
			BuildValues: map[string]string{"built": "hush-built"},
			Pools:       []Pool{{Name: "open-pool", Values: map[string]string{"token": "hush-pool"}}},
			Overrides: Overrides{Patches: []Patch{
				{Target: PatchTarget{Kind: "Secret"}, Body: []byte(`{"metadata":{"annotations":{"a":"hush-6"}}}`)},
				{Target: PatchTarget{Kind: "Sec.*|Pod"}, Body: []byte(`{"data":{"a":"hush-7"}}`)},
				{Target: PatchTarget{Name: "open-name"}, Body: []byte(`[{"op":"add","path":"/stringData/a","value":"hush-8"}]`)},
				{Target: PatchTarget{Kind: "Template"}, Body: []byte(`{"list":[{"kind":"Secret","data":{"a":"hush-9"}}]}`)},
				{Target: PatchTarget{Kind: "ConfigMap"}, Body: []byte(`{"data":{"a":"open-data"}}`)},
				{Body: []byte(`{"metadata":{"labels":{"a":"open-label"}}}`)},
			}},
		},
		Copies: []Copy{{Of: secret, Digest: "hush-digest", Name: "open-copy"}},
	}
}

func TestAViewHoldsNoSecretAndAllElse(t *testing.T) {
	rev := revisionWithSecrets()
	stored, err := rev.View()
	if err != nil {
		t.Fatal(err)
	}
	view, err := FromView(stored)
	if err != nil {
		t.Fatal(err)
	}
	shown := asText(view) + asText(stored.Data)
	if strings.Contains(shown, "hush") || strings.Contains(shown, "987654") {
		t.Errorf("the view holds a secret: %s", shown)
	}
	for _, want := range []string{"name", "list", "port", "mode", "pool", "data", "label", "copy"} {
		if !strings.Contains(shown, "open-"+want) {
			t.Errorf("the view lacks open-%s: %s", want, shown)
		}
	}
	if !reflect.DeepEqual(rev, revisionWithSecrets()) {
		t.Error("making the view changed the revision")
	}
	again, err := view.Redact()
	if err != nil || asText(again) != asText(view) {
		t.Errorf("redacting a view gives %s, %v", asText(again), err)
	}
	if !slices.Contains(view.Redacted.Parts, "the Secrets among the site's objects") {
		t.Errorf("the view says that it hides %q", view.Redacted.Parts)
	}
}

func TestAViewsOwnObjectsRepeatIt(t *testing.T) {
	view, err := revisionWithSecrets().Redact()
	if err != nil {
		t.Fatal(err)
	}
	given := *view
	given.Content = view.Content.WithSite(Site{Objects: "---\napiVersion: v1\nkind: Secret\n"})
	again, err := given.Redact()
	if err != nil || !again.Repeats(view) || len(again.Redacted.Parts) > 0 {
		t.Errorf("got %s, %v", asText(again), err)
	}
}

func TestViewsThatDifferOnlyInASecretHaveAWayBack(t *testing.T) {
	first, err := revisionWithSecrets().Redact()
	if err != nil {
		t.Fatal(err)
	}
	first.State = RevisionDeployed
	second := *first
	second.Number = 2
	if got := (History{first, &second}).Previous(); got != first {
		t.Errorf("the way back leads to %v", got)
	}
}

// The file is never made again: every later release must read it.
func TestAStoredViewStaysReadable(t *testing.T) {
	var stored corev1.ConfigMap
	data, err := os.ReadFile("testdata/view-2.json")
	if err := errors.Join(err, json.Unmarshal(data, &stored)); err != nil {
		t.Fatal(err)
	}
	view, err := FromView(&stored)
	if err != nil || view.Settings.Values["port"] != "open-port" || !slices.Contains(view.SecretValues(), "token") {
		t.Errorf("the view opens as %+v, %v", view, err)
	}
}

// A view shows each field that Redact does not treat, so whoever adds one must decide whether it can hold a secret.
func TestRedactKnowsEveryField(t *testing.T) {
	for kind, want := range map[reflect.Type]string{
		reflect.TypeFor[Content]():   "Digest Lock Recipe Manifests",
		reflect.TypeFor[Settings]():  "Source Scope Key Unverified Values BuildValues Overrides Pools",
		reflect.TypeFor[Overrides](): "Args Resources Tolerations Patches",
		reflect.TypeFor[Pool]():      "Name Selector Values Args Resources",
	} {
		for field := range kind.Fields() {
			if field.Type.Kind() != reflect.Bool && !slices.Contains(strings.Fields(want), field.Name) {
				t.Errorf("%s.%s is new: have Redact treat it if it can hold a secret, and list it here", kind.Name(), field.Name)
			}
		}
	}
}
