package targets

import (
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

func TestTheBuildLearnsWhichPartsTheInstallTurnsOn(t *testing.T) {
	source, err := build.LoadBuiltin("ascend")
	if err != nil {
		t.Fatal(err)
	}
	type pairs = map[string]string
	for want, target := range map[string]Target{
		"":            {installValues: pairs{"exporter": "true"}},
		"scheduler":   {earlier: install.Revision{Values: pairs{"scheduler": "true"}}},
		"nodedDaemon": {earlier: install.Revision{Pools: []install.Pool{{Values: pairs{"nodedDaemon": "true"}}}}},
		"operator clusterd nodedDaemon runtime": {
			earlier: install.Revision{Values: pairs{"scheduler": "true"}}, installValues: pairs{"dl": "true", "scheduler": "false"},
		},
	} {
		target.recipe, target.buildValues = source.Recipe, pairs{}
		if got := strings.Join(new(Installer).optionsOfBuild(&target, install.Detected{}).Parts, " "); got != want {
			t.Errorf("the parts are %q, want %q", got, want)
		}
	}
}
