package ascend

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

func TestTheRuntimesFiles(t *testing.T) {
	for _, in := range []ascend.Inputs{{Version: "7.3.0", Runtime: true}, {Version: "26.1.0", Runtime: true, Tree: true}} {
		content := stored(t, build.Options{Inputs: writeInputs(t, in)})
		values := must(install{content: content, set: pairs{"runtime": "true", "acceptLicense": "true"}}.input())(t).Values
		steps := must(plan.SurveyTask(&content, values))(t).Steps
		byArch := map[string][]string{}
		for _, step := range steps {
			if step.Runtime == nil {
				continue
			}
			for _, file := range step.Runtime.Files {
				byArch[file.Arch] = append(byArch[file.Arch], fmt.Sprintf("%s:%o:%t:%t", path.Base(file.Path), file.Mode, file.Keep, file.Follows))
			}
		}
		for _, arch := range []string{"amd64", "arm64"} {
			wantWords(t, in.Version+" "+arch, byArch[arch], "base.list:440:true:false ascend_docker_runtime_install.info:640:false:true "+
				"ascend-docker-runtime:550:false:false ascend-docker-hook:550:false:false "+
				"ascend-docker-cli:550:false:false ascend-docker-destroy:550:false:false")
		}
	}
}

func TestTheRuntimeTakesALicenceAndConsent(t *testing.T) {
	content := stored(t, build.Options{Inputs: writeInputs(t, ascend.Inputs{Runtime: true, Parts: ascend.Parts()})})
	on := pairs{"runtime": "true", "acceptLicense": "true"}
	bare := server{cards: "d802", facts: pairs{"runtimeActive": "false", "runtimeVersion": ""}}
	for _, tc := range []struct {
		name    string
		content record.Content
		set     pairs
		server  server
		says    string
	}{
		{"off by default", content, nil, bare, "Ready [] "},
		{"no licence", content, pairs{"runtime": "true"}, bare, "ASCEND_VISIBLE_DEVICES"},
		{"the whole set implies no licence", content, pairs{"dl": "true"}, bare, "--set acceptLicense=true"},
		{"a bundle that lacks it", release(t, "26.1.0"), on, bare, "Ascend-docker-runtime_26.1.0_linux-x86_64.run"},
		{"no consent", content, on, bare, "Ready [runtime] "},
		{"an old one waits for its upgrade", content, on, server{cards: "d802", facts: pairs{"runtimeVersion": "7.3.0"}}, "Skipped [runtime] "},
		{"an edge board", content, on, server{cards: "d105"}, "--install-type"},
		{"a driver elsewhere", content, on, server{cards: "d802", facts: pairs{"root": "/opt/npu"}}, "base.list"},
	} {
		p, err := install{content: tc.content, set: tc.set, kubernetes: "1.30.0"}.plan(tc.server)
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(p.Nodes[0].Done.State, " ", p.Nodes[0].Done.Restarts, " ", p.Nodes[0].Done.Notes)
		}
		if !strings.Contains(said, tc.says) {
			t.Errorf("%s: got %q, want %q", tc.name, said, tc.says)
		}
	}
}
