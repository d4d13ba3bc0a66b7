package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/test/golden"
)

func render(t *testing.T, version string, f form, sum func(archive string) string) []byte {
	t.Helper()
	r := release{Version: version, Downloads: githubDownloads(version), Platforms: allPlatforms()}
	for i, p := range r.Platforms {
		if sum != nil {
			r.Platforms[i].SHA256 = sum(r.Archive(p))
		}
	}
	text, err := r.manifest(f)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestGeneratedManifests(t *testing.T) {
	golden.Check(t, "../../plugin.yaml", render(t, "v0.1.0", committed, nil))
	golden.Check(t, "../../.krew.yaml", render(t, "{{ .TagName }}", forBot, nil))
}

// The bot downloads each archive to take its sum, so its one function has a stand-in here.
func TestTheBotWouldPublishWhatMakeDistWrites(t *testing.T) {
	const tag = "v1.2.3"
	sum := func(archive string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(archive))) }
	parsed, err := template.New(".krew.yaml").Funcs(template.FuncMap{"addURIAndSha": func(url, tag string) string {
		url = strings.ReplaceAll(url, "{{ .TagName }}", tag)
		return fmt.Sprintf("uri: %s\n    sha256: %s", url, sum(path.Base(url)))
	}}).ParseFiles("../../.krew.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var filled strings.Builder
	if err := parsed.Execute(&filled, struct{ TagName string }{tag}); err != nil {
		t.Fatal(err)
	}
	got, gotErr := yaml.YAMLToJSON([]byte(filled.String()))
	want, wantErr := yaml.YAMLToJSON(render(t, tag, published, sum))
	if err := errors.Join(gotErr, wantErr); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("the manifests differ (-make dist +bot):\n%s", diff)
	}
}

func TestNewRelease(t *testing.T) {
	for _, test := range []struct{ version, platforms, want string }{
		{"v0.1.0", "", "[linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64]"},
		{"v1.0.0-rc.1", "windows/arm64, linux/amd64 linux/amd64", "[linux/amd64 windows/arm64]"},
		{"v0.1.0", "linux/386", `unknown platform "linux/386"`},
		{"", "", "VERSION=v0.1.0"},
		{"0.1.0", "", "leading v"},
		{"v0.1", "", "semantic version"},
		{"v0.1.0 -X a=b", "", "semantic version"},
	} {
		r, err := newRelease(test.version, test.platforms, "")
		if got := fmt.Sprint(r.Platforms, err); !strings.Contains(got, test.want) {
			t.Errorf("%q for %q: %s, want %s", test.version, test.platforms, got, test.want)
		}
	}
}

func TestAnArchiveDependsOnlyOnNamesAndContent(t *testing.T) {
	var sums []string
	for i, mode := range []os.FileMode{0o600, 0o777} {
		dir := t.TempDir()
		file, when := filepath.Join(dir, "program"), time.Now().AddDate(-i, 0, 0)
		if err := errors.Join(os.WriteFile(file, []byte("content"), mode), os.Chtimes(file, when, when)); err != nil {
			t.Fatal(err)
		}
		sum, err := writeArchive(filepath.Join(dir, fmt.Sprint(i, ".tar.gz")), member{file, 0o755})
		if err != nil {
			t.Fatal(err)
		}
		sums = append(sums, sum)
	}
	if sums[0] != sums[1] {
		t.Errorf("the sums differ: %s", sums)
	}
}

func TestOnlyAnEarlierReleaseIsRemoved(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"accel.yaml", "checksums.txt", "kubectl-accel_v0.0.1_linux_amd64.tar.gz", "notes.tar.gz"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := removeRelease(dir)
	if left, _ := os.ReadDir(dir); err != nil || len(left) != 1 || left[0].Name() != "notes.tar.gz" {
		t.Errorf("got %v and the files %v, want only notes.tar.gz", err, left)
	}
}
