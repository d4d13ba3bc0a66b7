package recipe_test

import (
	"fmt"
	"log"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func Example() {
	r, err := recipe.Parse("bundle.yaml", []byte(`
apiVersion: kubectl-accel.dev/v1
kind: Bundle
name: example
version: 1.10
values:
  - {name: driver, type: string, stage: install, default: 6.0, description: The oldest driver to accept.}
probes: [ascend]
checks:
  - when: {ascend.driverVersion: {below: "${driver}"}}
    action: skip
    reason: OldDriver
    message: Version ${version} needs driver ${driver}; upgrade ${node.name}.
`))
	if err != nil {
		log.Fatal(err)
	}
	facts := recipe.Vars{"node.name": {"npu-1"}, "ascend.driverVersion": {"24.1.rc2"}}
	vars, err := r.Resolve(recipe.StageInstall, map[string]string{"driver": "24.1.0"}, facts)
	if err != nil {
		log.Fatal(err)
	}
	if check := r.Checks[0]; check.When.Holds(vars) {
		fmt.Println(vars.Expand(check.Message))
	}
	// Output: Version 1.10 needs driver 24.1.0; upgrade npu-1. <nil>
}
