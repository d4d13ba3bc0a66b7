package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

func TestLoginsAsPeopleSaveThem(t *testing.T) {
	hashOf := func(password string) string {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		if err != nil {
			t.Fatal(err)
		}
		return string(hash)
	}
	hash, other := hashOf("sesame"), hashOf("other")
	path := filepath.Join(t.TempDir(), "users")
	for text, want := range map[string]string{
		"\ufeff# users\r\nali:" + hash + " \r\n\r\n": "",
		"ali : " + hash:                 "",
		"ali:" + hash + ":Ali":          "",
		"ali:" + hash + " # Ali":        "",
		"ali:" + hash + "\nali:" + hash: "",

		"ali:" + hash + "\nali:" + other: `users:2: the user "ali" is on an earlier line too`,
		"ali:" + hash[:len(hash)-1]:      "users:1: not one user with a whole bcrypt hash",
		"bo:" + other + "ali:" + hash:    "users:1: not one user",
		"bo:" + other + " ali:" + hash:   "users:1: not one user",
		`"ali:` + hash + `"`:             "users:1: not one user",
		":" + hash:                       "users:1: not one user",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		g, err := newGate(path, nil)
		if want != "" && !strings.Contains(fmt.Sprint(err), want) || want == "" && (err != nil || !g.admits("ali", "sesame")) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
