package record

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestAnotherSpellingOfAValueRepeatsARevision(t *testing.T) {
	for _, c := range []struct {
		kind recipe.ValueType
		a, b string
		same bool
	}{
		{recipe.TypeBool, "true", "Yes", true},
		{recipe.TypeInt, "8", "08", true},
		{recipe.TypeList, "a,b", "a, b,", true},
		{recipe.TypeMap, "k=v", "k = v", true},
		{recipe.TypeBool, "true", "no", false},
		{recipe.TypeBool, "one slip", "another", false},
		{recipe.TypeList, "a,b", "b,a", false},
		{recipe.TypeString, "true", "True", false},
	} {
		with := func(setting string) *Revision {
			set := map[string]string{"v": setting}
			return &Revision{
				Content:  Content{Recipe: recipe.Recipe{Values: []recipe.Value{{Name: "v", Type: c.kind}}}},
				Settings: Settings{Values: set, BuildValues: set, Pools: []Pool{{Values: set}}},
			}
		}
		second := with(c.b)
		if got := second.Repeats(with(c.a)); got != c.same || second.Settings.Pools[0].Values["v"] != c.b {
			t.Errorf("%s %q after %q: repeats is %t, and the settings are %+v", c.kind, c.b, c.a, got, second.Settings)
		}
	}
}
