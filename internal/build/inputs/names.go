package inputs

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// archiveEnding matches the endings of what vendors offer for download.
const archiveEnding = `\.(?:zip|tar|tgz|gz|deb|rpm)`

// copyMark matches what is added to a name that is taken: by a browser, in
// "a (1).zip" and "a.tar(1).gz"; by wget, in "a.zip.1"; and by a file manager, in "a - Copy.zip".
var copyMark = regexp.MustCompile(`(?: ?\(\d+\))+((?:\.\w+)*)$` +
	`|(` + archiveEnding + `)\.\d+$` +
	`|(?: - Copy| - 副本| copy| \(copy\))(?: \(?\d+\)?)?((?:` + archiveEnding + `)+)$`)

// Original returns the name of the file that name is a second download or a copy of, or else name.
func Original(name string) string {
	// Most names have no mark, and there may be a great many.
	if !strings.ContainsAny(name, " (") && strings.Trim(path.Ext(name), ".0123456789") != "" {
		return name
	}
	return copyMark.ReplaceAllString(name, "$1$2$3")
}

// nameAs returns the name under which a file fits pattern: its own, or that of its [Original].
func nameAs(pattern, name string) (string, bool) {
	if Fits(pattern, name) {
		return name, true
	}
	original := Original(name)
	return original, original != name && Fits(pattern, original)
}

// Detect returns the text that stands between the patterns before and after
// in the names of inputs, with an input that has it.
func (f *Finder) Detect(before, after string) (map[string]Match, error) {
	matches, err := f.Search(before + "*" + after)
	before = strings.TrimPrefix(before, "./")
	found := map[string]Match{}
	for _, match := range matches {
		name, ok := nameAs(before+"*"+after, Original(match.Name))
		if !ok {
			name = match.Name
		}
		if text := between(name, before, after); text != "" {
			found[text] = match
		}
	}
	return found, err
}

func between(name, before, after string) string {
	for start := range len(name) {
		if ok, _ := path.Match(before, name[:start]); !ok {
			continue
		}
		for end := len(name); end > start; end-- {
			if ok, _ := path.Match(after, name[end:]); ok {
				return name[start:end]
			}
		}
	}
	return ""
}

// Misnamed returns an error if [Finder.Detect] found nothing, but a file
// is nearly right: one that was renamed, was unpacked, or is still being downloaded.
func (f *Finder) Misnamed(before, after string) error {
	stem := regexp.MustCompile(`(?:`+archiveEnding+`)+$`).ReplaceAllString(after, "")
	if strings.Trim(stem, "*") == "" {
		stem = after
	}
	wanted := before + "*" + after
	loose := strings.ToLower(path.Clean(before + "*" + stem + "*"))
	beside, err := f.beside(path.Clean(wanted))
	for _, place := range []struct {
		folder Folder
		names  []string
	}{{f.Inputs, f.names}, {f.Recipe, beside}} {
		i := slices.IndexFunc(place.names, func(name string) bool { return Fits(loose, strings.ToLower(endOf(wanted, name))) })
		if i >= 0 {
			return fmt.Errorf("%s resembles %s, but has another name; put the complete file there under its original name",
				place.folder.Display(place.names[i]), wanted)
		}
	}
	return err
}
