// Package example is a made-up vendor: a recipe, and the release files that it names.
// The plugin knows nothing about it.
package example

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/test/standin"
)

// What the recipe installs.
const (
	Name      = "example"
	Namespace = "example-system"
	Resource  = "example.com/x1"
	// LogFolder is made by the recipe's one host step.
	LogFolder = "/var/log/example"
)

//go:embed recipe
var files embed.FS

// Options describes a release.
type Options struct {
	// Version defaults to 1.0.0. Each version has an image of its own.
	Version string
	// NeverRegister makes the device plugin start, and then do nothing.
	NeverRegister bool
	// MaxDevices, if not zero, limits how many devices the plugin advertises.
	MaxDevices int
	// Archs defaults to this machine's architecture.
	Archs []string `json:"-"`
	// Edit, if not nil, rewrites the text of bundle.yaml.
	Edit func(recipe string) string `json:"-"`
}

// Recipe writes the recipe, its manifests and its inputs into dir, which must hold none of them.
func Recipe(ctx context.Context, dir string, o Options) error {
	o.Version = cmp.Or(o.Version, "1.0.0")
	if len(o.Archs) == 0 {
		o.Archs = []string{runtime.GOARCH}
	}
	if err := writeRecipe(dir, o); err != nil {
		return err
	}
	for _, arch := range o.Archs {
		if err := writeRelease(ctx, dir, arch, o); err != nil {
			return err
		}
	}
	return standin.Base(ctx, filepath.Join(dir, "base"), o.Archs...)
}

func writeRecipe(dir string, o Options) error {
	tree, err := fs.Sub(files, "recipe")
	if err != nil {
		return err
	}
	template, err := fs.ReadFile(tree, "bundle.yaml")
	if err := errors.Join(err, os.CopyFS(dir, tree)); err != nil {
		return err
	}
	recipe := strings.NewReplacer(
		"version: 1.0.0", "version: "+o.Version,
		"linux/amd64, linux/arm64", "linux/"+strings.Join(o.Archs, ", linux/"),
	).Replace(string(template))
	if o.Edit != nil {
		recipe = o.Edit(recipe)
	}
	return os.WriteFile(filepath.Join(dir, "bundle.yaml"), []byte(recipe), 0o644)
}

func writeRelease(ctx context.Context, dir, arch string, o Options) error {
	path, err := standin.Compile(ctx, "test/standin/example/plugin", arch)
	if err != nil {
		return err
	}
	program, readErr := os.ReadFile(path)
	settings, marshalErr := json.Marshal(o)
	if err := errors.Join(readErr, marshalErr); err != nil {
		return err
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, file := range []struct {
		name    string
		content []byte
	}{{"device-plugin", program}, {"plugin.json", settings}} {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: file.name, Method: zip.Store})
		if err != nil {
			return err
		}
		if _, err := entry.Write(file.content); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	machine := strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(arch)
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("example-plugin_%s_linux-%s.zip", o.Version, machine)), archive.Bytes(), 0o644)
}
