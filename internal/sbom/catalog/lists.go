package catalog

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// maxLine bounds a line of a package list. The dependencies of a large package take tens of kilobytes.
const maxLine = 1 << 20

// readDpkg reads dpkg's status file, or a file in the status.d of a distroless image, which may have no Status field.
func readDpkg(r io.Reader) File {
	keys := []string{"Package", "Version", "Architecture", "Source", "Status"}
	return readList(r, keys, func(_, _ string) {}, func(fields map[string]string) (Package, bool) {
		removed := strings.HasSuffix(fields["Status"], " not-installed") || strings.HasSuffix(fields["Status"], " config-files")
		return debPackage(fields), !removed
	})
}

func debPackage(fields map[string]string) Package {
	// The field reads "glibc" or "glibc (2.36-9)".
	source := strings.NewReplacer(" (", "@", ")", "").Replace(fields["Source"])
	return Package{Type: Deb, Name: fields["Package"], Version: fields["Version"], Arch: fields["Architecture"], Source: source}
}

// readAPK reads the list of installed packages: https://wiki.alpinelinux.org/wiki/Apk_spec.
func readAPK(r io.Reader) File {
	var owned ownedPaths
	var dir string
	other := func(key, value string) {
		switch key {
		case "F":
			dir = value
		case "R":
			owned.add(dir + "/" + value)
		}
	}
	file := readList(r, []string{"P", "V", "A", "o", "L"}, other, func(fields map[string]string) (Package, bool) {
		p := Package{Type: APK, Name: fields["P"], Version: fields["V"], Arch: fields["A"], License: fields["L"]}
		if fields["o"] != p.Name {
			p.Source = fields["o"]
		}
		return p, true
	})
	file.Owned = owned
	return file
}

// readList reads paragraphs of "key: value" lines, keeps the given keys, and passes the rest to other. It serves
// both dpkg and apk, and takes no memory for long fields, which the Debian library copies once for each line.
func readList(
	r io.Reader, keys []string, other func(key, value string), convert func(fields map[string]string) (p Package, installed bool),
) File {
	var list packageList
	var file File
	fields := map[string]string{}
	endParagraph := func() {
		if len(fields) == 0 {
			return
		}
		if p, installed := convert(fields); installed && (!list.add(p) || p.Version == "") {
			file.Unread = badDatabase
		}
		clear(fields)
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	empty := true
	for lines.Scan() {
		key, value, _ := strings.Cut(lines.Text(), ":")
		if _, repeated := fields[key]; repeated { // The empty line between two packages is lost.
			file.Unread = badDatabase
			endParagraph()
		}
		switch {
		case key == "":
			endParagraph()
		case slices.Contains(keys, key):
			fields[key] = strings.Clone(strings.TrimSpace(value))
		default:
			other(key, value)
		}
		empty = empty && key == ""
	}
	endParagraph()
	if lines.Err() != nil || !empty && len(list.packages) == 0 {
		file.Unread = badDatabase
	}
	file.Installed = list.packages
	return file
}

// readSystem reads os-release, whose values are quoted as in a shell.
func readSystem(r io.Reader) File {
	var system System
	fields := map[string]*string{"ID": &system.ID, "VERSION_ID": &system.Version, "PRETTY_NAME": &system.Name}
	for lines := bufio.NewScanner(io.LimitReader(r, maxLine)); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), "=")
		if fields[key] == nil || len(value) > maxField {
			continue
		}
		words, _ := shlex.Split(value) // A value with an open quote is left out.
		*fields[key] = strings.Join(words, " ")
	}
	return File{System: &system}
}
