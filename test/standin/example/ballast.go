package example

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// AddBallast gives the image of the recipe in dir a file of bytes that do not compress, as a vendor's libraries would.
func AddBallast(dir string, size int) error {
	ballast := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(ballast) // never fails
	if err := os.WriteFile(filepath.Join(dir, "ballast"), ballast, 0o644); err != nil {
		return err
	}
	name := filepath.Join(dir, "bundle.yaml")
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	const files = "    files:\n"
	return os.WriteFile(name, []byte(strings.Replace(string(text), files, files+"      - {path: ballast, to: /ballast}\n", 1)), 0o644)
}
