// Package e2e tests kubectl accel from outside, against the lab. One process runs one lab at a time.
package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m.Run)) }

// plainHTTP lets the plugin use the lab's registry.
const plainHTTP = "--registry-plain-http"

// exampleRecipe writes a release of the made-up vendor, and returns its folder.
func exampleRecipe(l *lab.Lab, o example.Options) string {
	l.T().Helper()
	dir := l.TempDir()
	if err := example.Recipe(l.T().Context(), dir, o); err != nil {
		l.T().Fatalf("writing the example recipe: %v", err)
	}
	return dir
}

// buildExample builds a release of the made-up vendor into the lab's registry, and returns its reference.
func buildExample(l *lab.Lab, o example.Options) string {
	l.T().Helper()
	reference := lab.Registry + "/accel/example:" + cmp.Or(o.Version, "1.0.0")
	l.Accel("build", exampleRecipe(l, o), "--to", reference, plainHTTP).OK()
	return reference
}

// newSigningKey has cosign make a key pair. It returns the public key's file, and a function that signs a bundle.
func newSigningKey(l *lab.Lab) (public string, sign func(bundle string)) {
	keys := l.TempDir()
	run := func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Env = keys, append(cmd.Env, "COSIGN_PASSWORD=")
		l.Exec(cmd).OK()
	}
	run(l.Command("cosign", "generate-key-pair"))
	return filepath.Join(keys, "cosign.pub"), func(bundle string) { run(l.AccelCommand("sign", bundle, "--key", "cosign.key")) }
}
