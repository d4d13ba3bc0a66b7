package manual

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

func read(t *testing.T, path string) Page {
	t.Helper()
	page, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func pages(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no page matches %s: %v", pattern, err)
	}
	return paths
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, path := range append(pages(t, "*.md"), pages(t, "docs/*.md")...) {
		for _, link := range read(t, path).Links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(path), cmp.Or(file, filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, link, err)
			} else if anchor != "" && !slices.Contains(read(t, target).Anchors, anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", path, link)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	links := read(t, filepath.Join(root, "docs/README.md")).Links
	for _, path := range pages(t, "docs/*.md") {
		if name := filepath.Base(path); name != "README.md" && !slices.Contains(links, name) {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}

// The tests run the English pages only.
func TestATranslationHasTheSameCommandsAndOutput(t *testing.T) {
	for _, path := range append(pages(t, "*.zh-CN.md"), pages(t, "docs/*.zh-CN.md")...) {
		translated, original := read(t, path), read(t, strings.Replace(path, ".zh-CN", "", 1))
		for _, language := range []string{"sh", "text", "console"} {
			if got, want := translated.Blocks[language], original.Blocks[language]; !slices.Equal(got, want) {
				t.Errorf("%s has the %s blocks\n%s\nwant\n%s", path, language, got, want)
			}
		}
	}
}
