package agent_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

// serveSigned serves what write puts into a folder, and returns it as a repository for every system of a kind.
func serveSigned(t *testing.T, kind string, write func(key *packaging.Key, dir string) error) (protocol.Repository, *packaging.Key) {
	key, err := packaging.NewKey()
	must(t, err)
	dir := t.TempDir()
	must(t, write(key, dir))
	must(t, os.WriteFile(dir+"/key", key.Public, 0o644))
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return protocol.Repository{System: kind, URL: server.URL, Key: server.URL + "/key", KeySHA256: key.SHA256()}, key
}

func TestFlatAptRepositoryForEveryDebSystem(t *testing.T) {
	n := newPackageNode(t, false, "apt-get", "gpgv")
	n.install(n.pkg("jq", "1.6"))
	repository, key := serveSigned(t, "deb", func(key *packaging.Key, dir string) error {
		return key.WriteFlatApt(dir+"/"+runtime.GOARCH, n.toolkit("1.3.0-1", func(p *packaging.Package) { p.Arch = runtime.GOARCH }))
	})
	listed := "deb [signed-by=/etc/apt/own.asc] " + repository.URL + "/" + runtime.GOARCH + " ./\n"
	repository.URL, repository.Suites, repository.Components = repository.URL+"/$(ARCH)", []string{"/"}, []string{"main"}
	n.expect("changed", task(protocol.Apply, "x", online("1.3.0", repository)))
	n.has("jq=1.6 toolkit=1.3.0-1")
	n.expect("changed", task(protocol.Purge, "x"))

	// A second entry for the same repository, however it is spelled, would stop apt.
	n.write(hosttest.Files{"/etc/apt/own.asc": string(key.Public), "/etc/apt/sources.list.d/vendor.list": listed})
	untouched := n.remember("/etc/apt")
	n.expect("changed", task(protocol.Apply, "x", online("1.3.0", repository)))
	untouched()
}

func TestDnfRepositoryThatSignsOnlyItsIndex(t *testing.T) {
	n := newPackageNode(t, true, "dnf", "gpg")
	n.write(hosttest.Files{
		"/etc/dnf/vars/releasever": "9", "/etc/dnf/dnf.conf": "[main]\nplugins=0\n", "/root/.rpmmacros": "%_dbpath /var/lib/rpm\n",
	})
	n.install(n.pkg("shell", "1", func(p *packaging.Package) { p.Provides = []string{"/bin/sh", "system-release(releasever) = 9"} }))
	write := func(key *packaging.Key, dir string) error {
		return key.WriteYum(dir+"/"+protocol.Machine(runtime.GOARCH), n.toolkit("1.3.0"), n.pkg("jq", "1.7"))
	}
	repository, _ := serveSigned(t, "rpm", write)
	repository.URL, repository.SignedIndex = repository.URL+"/$basearch", true
	forged, _ := serveSigned(t, "rpm", write)
	forged.URL, forged.SignedIndex, forged.Key, forged.KeySHA256 = forged.URL+"/$basearch", true, repository.Key, repository.KeySHA256

	contains(t, n.expect("failed", task(protocol.Apply, "x", online("1.3.0", forged))), "GPG signature")
	n.expect("changed", task(protocol.Apply, "x", online("1.3.0", repository)))
	n.has("jq=1.7 toolkit=1.3.0")
}
