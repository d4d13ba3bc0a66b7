package nodes

import (
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// BenchmarkNoRegistry installs an archive with an image of 106 MB on three nodes, and times it from command to allocatable:
// through the store, and through a registry that is still empty.
func BenchmarkNoRegistry(b *testing.B) {
	r := startExample(b, 3)
	dir := r.exampleRecipe("1.0.0")
	r.check(example.AddBallast(dir, 100_000_000))
	archive := filepath.Join(dir, "example.tar")
	r.Accel("build", dir, "--to", archive).OK()

	var store, registry timings
	stores, registries := newSweep(), newSweep()
	for round := range *rounds {
		empty := r.AddRegistry(lab.RegistrySpec{Port: 5100 + round})
		r.awaitTurn(registries)
		r.toAllocatable(&registry, r.install(archive, "--registry", empty.Address+"/accel/example", plainHTTP))
		r.uninstall(example.Name)
		empty.Stop()

		r.Wait("a node to list its images", func() bool {
			return r.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.images}").OK() != ""
		})
		r.awaitTurn(stores)
		r.toAllocatable(&store, r.install(archive))
		if round < *rounds-1 {
			r.uninstall(example.Name)
		}
	}
	r.compare("store/registry", store.even, registry.even)
	r.compare("store/registry-as-seen", store.seen, registry.seen)
}
