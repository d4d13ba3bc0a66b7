// Package packaging writes real .deb and .rpm files, and signed apt and yum
// repositories of them, with no packaging tool.
package packaging

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/rpmpack"
)

// Package describes a package. One with a Release is an .rpm, and any other a .deb.
type Package struct {
	Name, Version, Release string
	// Arch defaults to amd64 or x86_64.
	Arch string
	// Depends and Provides are in the format's own syntax: "a (>= 1) | b", or "a >= 1".
	Depends, Provides []string
	// Files holds executable files, by absolute path.
	Files map[string][]byte
	// The scripts are shell text with no #! line.
	PreInstall, PostInstall, PreRemove, PostRemove string
	// Settings lists those of Files that a .deb marks as configuration.
	Settings []string
}

func (p Package) isRPM() bool { return p.Release != "" }

func (p Package) arch() string {
	if p.isRPM() {
		return cmp.Or(p.Arch, "x86_64")
	}
	return cmp.Or(p.Arch, "amd64")
}

// FileName is the package's conventional file name.
func (p Package) FileName() string {
	if p.isRPM() {
		return fmt.Sprintf("%s-%s-%s.%s.rpm", p.Name, p.Version, p.Release, p.arch())
	}
	return fmt.Sprintf("%s_%s_%s.deb", p.Name, p.Version, p.arch())
}

// Bytes returns the package file. It is the same at every call.
func (p Package) Bytes() ([]byte, error) {
	if p.isRPM() {
		return p.rpm()
	}
	return p.deb()
}

// Write writes the packages into dir.
func Write(dir string, packages ...Package) error {
	for _, p := range packages {
		data, err := p.Bytes()
		if err != nil {
			return fmt.Errorf("packing %s: %w", p.FileName(), err)
		}
		if err := writeFile(filepath.Join(dir, p.FileName()), data); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o644)
}

// built is the time of every file.
const built = 1_700_000_000

func (p Package) rpm() ([]byte, error) {
	meta := rpmpack.RPMMetaData{
		Name: p.Name, Version: p.Version, Release: p.Release, Arch: p.arch(), OS: "linux",
		Summary: "stand-in", Licence: "Apache-2.0", Compressor: "gzip:1", BuildTime: time.Unix(built, 0),
	}
	var err error
	for _, text := range p.Depends {
		err = errors.Join(err, meta.Requires.Set(text))
	}
	for _, text := range p.Provides {
		err = errors.Join(err, meta.Provides.Set(text))
	}
	if err != nil {
		return nil, err
	}
	rpm, err := rpmpack.NewRPM(meta)
	if err != nil {
		return nil, err
	}
	for name, body := range p.Files {
		rpm.AddFile(rpmpack.RPMFile{Name: name, Body: body, Mode: 0o100755, Owner: "root", Group: "root", MTime: built})
	}
	rpm.AddPrein(p.PreInstall)
	rpm.AddPostin(p.PostInstall)
	rpm.AddPreun(p.PreRemove)
	rpm.AddPostun(p.PostRemove)
	var out bytes.Buffer
	err = rpm.Write(&out)
	return out.Bytes(), err
}

// control is the package's control file, and the start of its stanza in an apt index.
func (p Package) control() string {
	text := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: kubectl-accel\nDescription: stand-in\n",
		p.Name, p.Version, p.arch())
	if len(p.Depends) > 0 {
		text += "Depends: " + strings.Join(p.Depends, ", ") + "\n"
	}
	if len(p.Provides) > 0 {
		text += "Provides: " + strings.Join(p.Provides, ", ") + "\n"
	}
	return text
}

func (p Package) deb() ([]byte, error) {
	meta := map[string][]byte{"/control": []byte(p.control())}
	if len(p.Settings) > 0 {
		meta["/conffiles"] = []byte(strings.Join(p.Settings, "\n") + "\n")
	}
	scripts := map[string]string{"/preinst": p.PreInstall, "/postinst": p.PostInstall, "/prerm": p.PreRemove, "/postrm": p.PostRemove}
	for name, script := range scripts {
		if script != "" {
			meta[name] = []byte("#!/bin/sh\n" + script)
		}
	}
	control, controlErr := TarGzip(meta)
	data, dataErr := TarGzip(p.Files)

	out := bytes.NewBufferString("!<arch>\n")
	member := func(name string, body []byte) {
		fmt.Fprintf(out, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s%s", name, built, 0, 0, "100644", len(body), body, "\n"[:len(body)%2])
	}
	member("debian-binary", []byte("2.0\n"))
	member("control.tar.gz", control)
	member("data.tar.gz", data)
	return out.Bytes(), errors.Join(controlErr, dataErr)
}

// TarGzip packs the files, each after its folders, as dpkg needs.
func TarGzip(files map[string][]byte) ([]byte, error) {
	entries := map[string]byte{"/": tar.TypeDir}
	for name := range files {
		entries[name] = tar.TypeReg
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			entries[dir+"/"] = tar.TypeDir
		}
	}
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		header := tar.Header{Name: "." + name, Typeflag: entries[name], Mode: 0o755, Size: int64(len(files[name])), ModTime: time.Unix(built, 0)}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return Gzip(out.Bytes())
}

// Gzip compresses data quickly.
func Gzip(data []byte) ([]byte, error) {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
