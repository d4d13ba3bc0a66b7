package tools

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Go's other caches are shared between checkouts. The Makefile says why this one cannot be.
func TestEachCheckoutHasItsOwnLintCache(t *testing.T) {
	recipe, err := exec.Command(Need(t, "make"), "--dry-run", "--directory", "../..", "lint").Output()
	if err != nil {
		t.Fatal(err)
	}
	setting := regexp.MustCompile(`(GOLANGCI_LINT_CACHE=.*) golangci-lint run`).FindSubmatch(recipe)
	if setting == nil {
		t.Fatalf("golangci-lint runs with the shared cache:\n%s", recipe)
	}
	// A cache inside a checkout moves with it, so its place there must differ too.
	placeIn := func(checkout string) string {
		cmd := exec.Command("sh", "-c", string(setting[1])+" printenv GOLANGCI_LINT_CACHE")
		cmd.Dir = checkout
		out, err := cmd.Output()
		if err != nil || !filepath.IsAbs(string(out)) {
			t.Fatalf("the cache is %q (%v), want an absolute path", out, err)
		}
		return strings.TrimPrefix(string(out), checkout)
	}
	if first, second := placeIn(t.TempDir()), placeIn(t.TempDir()); first == second {
		t.Errorf("two checkouts keep their cache in %s", first)
	}
}
