package targets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestShareValues(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		args, set string
		// installed makes the first target a bundle that the cluster has.
		installed bool
		want      string
	}{
		{"amd ascend", "systems=el9 volcano=true", false, "amd map[systems:el9] map[]; ascend map[] map[volcano:true]; late false"},
		{"amd", "systems=el9 skipRocmCheck=true", true, "amd map[] map[skipRocmCheck:true]; late true"},
		{"amd", "system=el9", false, `did you mean "systems"`},
		{"amd", "systems=el7", false, "--set:"},
		{"amd ascend", "colour=red", false, `none of the bundles has an install value "colour"`},
		{"amd amd", "", false, "two of the bundles are called amd"},
		{"unknown", "", false, `no built-in recipe is called "unknown" (use one of amd, ascend, nvidia, watcher)`},
		{"ascnd", "", false, `did you mean "ascend"?`},
		{".", "", false, "--inputs ."},
	} {
		values := map[string]string{}
		for pair := range strings.FieldsSeq(c.set) {
			key, value, _ := strings.Cut(pair, "=")
			values[key] = value
		}
		targets, err := Named(t.Context(), strings.Fields(c.args), bundle.OpenOptions{})
		var late bool
		if err == nil {
			if c.installed {
				targets[0].builtin = nil
			}
			late, err = shareValues(targets, values)
		}
		var got string
		for _, target := range targets {
			got += fmt.Sprintf("%s %v %v; ", target.recipe.Name, target.buildValues, target.installValues)
		}
		got = fmt.Sprintf("%slate %v: %v", got, late, err)
		if !strings.Contains(got, c.want) {
			t.Errorf("install %s with %q:\n got %s\nwant %s", c.args, c.set, got, c.want)
		}
	}
}

func TestAVendorThatWasNotLookedForIsNamed(t *testing.T) {
	nodes := func(states ...install.State) *install.Result {
		result := new(install.Result)
		for i, state := range states {
			result.Nodes = append(result.Nodes, install.Node{Name: fmt.Sprint("n", i), State: state})
		}
		return result
	}
	mixed := nodes(install.StateReady, install.StateNoDevice)
	for _, c := range []struct {
		installed string
		results   []*install.Result
		want      string
	}{
		{"amd", []*install.Result{mixed}, "the cards of ascend or nvidia were not looked for on n1."},
		{"amd", []*install.Result{nodes(install.StateReady)}, ""},
		{"amd ascend nvidia", []*install.Result{mixed, mixed, mixed}, ""},
		{"amd example", []*install.Result{mixed, nodes(install.StateNoDevice, install.StateReady)}, ""},
		{"example", []*install.Result{mixed}, ""},
	} {
		var targets []*Target
		for name := range strings.FieldsSeq(c.installed) {
			targets = append(targets, &Target{recipe: &recipe.Recipe{Name: name}})
		}
		if got := unsoughtCards(targets, c.results); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("with %s: got %q, want %q", c.installed, got, c.want)
		}
	}
}

func TestBuildValuesOfAnInstalledRecipe(t *testing.T) {
	targets, err := Named(t.Context(), []string{"amd"}, bundle.OpenOptions{})
	if err != nil {
		t.Fatal(err)
	}
	amd := targets[0]
	amd.buildValues = map[string]string{"systems": "el9"}
	amd.recall(map[string]string{"systems": "el8", "toolkitVersion": "0.9", "retired": "1"})
	if got := fmt.Sprint(amd.buildValues); got != "map[systems:el9 toolkitVersion:0.9]" {
		t.Errorf("the next build has %s", got)
	}

	toolkit := recipe.Value{Name: "toolkit", Type: recipe.TypeBool, Stage: recipe.StageBuild, Default: recipe.Strings{"true"}}
	targets = []*Target{{recipe: &recipe.Recipe{Name: "x", Values: []recipe.Value{toolkit}}}}
	if err := checkBuiltWith(targets, map[string]string{"toolkit": "yes"}); err != nil {
		t.Errorf("the value that it was built with: %v", err)
	}
	err = checkBuiltWith(targets, map[string]string{"toolkit": "false"})
	if err == nil || !strings.Contains(err.Error(), "built with toolkit=true") {
		t.Errorf("another value: %v", err)
	}
}

func TestOnlyAPlainRebuildOfASignedInstallIsToldOfDroppingTheKey(t *testing.T) {
	amd, set := &recipe.Recipe{Name: "amd"}, map[string]string{"labeller": "true"}
	for _, c := range []struct {
		target Target
		opts   install.Options
		want   string
	}{
		{Target{recipe: amd, installValues: set}, install.Options{}, "kubectl accel install --set"},
		{Target{recipe: amd}, install.Options{AllNodes: true}, "leave out the name"},
		{Target{recipe: amd, buildValues: set}, install.Options{}, "kubectl accel build amd --set"},
		{Target{recipe: amd}, install.Options{}, "--drop-key"},
	} {
		got := signedRefusal(&c.target, &c.opts).Error()
		if !strings.Contains(got, c.want) || strings.Contains(got, "--drop-key") != (c.want == "--drop-key") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestThePoolsOfABuiltInRecipeAreCheckedBeforeItIsBuilt(t *testing.T) {
	file, err := fleet.Parse("fleet.yaml", t.TempDir(), []byte(`{apiVersion: kubectl-accel.dev/v1, kind: Fleet, bundles: [
  {source: ascend, pools: [{name: a, selector: a=b, values: {mixedInsrt: true}, args: {exportr: -v}}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	_, err = Declared(t.Context(), file, install.Options{}, nil)
	for _, want := range []string{"2: bundles[0].pools[0].values.mixedInsrt: ", `"mixedInsert"?`, "pools[0].args.exportr: ", `"exporter"?`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
