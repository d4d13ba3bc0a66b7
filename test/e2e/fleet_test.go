package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

func (o operator) fleetFile(dir, text string) string {
	path := filepath.Join(dir, "fleet.yaml")
	check(o.Lab, os.WriteFile(path, []byte(text), 0o600) == nil, "cannot write %s", path)
	return path
}

// fleetOfBuiltIns follows an install that built both vendors' recipes, with build values, for the store.
func (o operator) fleetOfBuiltIns(inputs string) {
	exported := o.Accel("export").OK()
	wantOutput(o.Lab, o.Accel("diff", "-f", o.fleetFile(o.TempDir(), exported)), 0)

	named := o.fleetFile(o.TempDir(), regexp.MustCompile(`@sha256:\w+`).ReplaceAllString(exported, "\n    inputs: "+inputs))
	wantOutput(o.Lab, o.Accel("diff", "-f", named), 0, "built amd", "built ascend")
	o.leavesNothing(func() { wantOutput(o.Lab, o.Accel("install", "-f", named), 0, "built amd", "built ascend") })
}

// fleetOfASignedArchive follows an install of the archive with a key, beside amd.
func (o operator) fleetOfASignedArchive(archive string) {
	const objects = `[{apiVersion: v1, kind: Secret, metadata: {name: site, namespace: site}, stringData: {pin: hush}},
    {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: site}, value: 7}]`
	file := o.fleetFile(filepath.Dir(archive), fmt.Sprintf("apiVersion: kubectl-accel.dev/v1\nkind: Fleet\nbundles:\n"+
		"- source: %s\n  objects: %s\n", filepath.Base(archive), objects))
	wantOutput(o.Lab, o.Accel("install", "-f", file), 0, "amd is installed, but is not in the file", "--drop-key forgets it")
	o.equal("the site's priority", o.Kubectl("get", "priorityclass", "site", "-o", "jsonpath={.value}").OK(), "7")

	exported := o.Accel("export").OK()
	check(o.Lab, strings.Contains(exported, "BEGIN PUBLIC KEY") && !strings.Contains(exported, "aHVzaA"), "export printed\n%s", exported)
	diff := o.AccelCommand("diff", "-f", "-")
	diff.Stdin = strings.NewReader(exported)
	wantOutput(o.Lab, o.Background(diff).Wait(), 0)
}
