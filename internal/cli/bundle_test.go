package cli

import (
	"bufio"
	"context"
	"crypto/elliptic"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/crypto/bcrypt"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/golden"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// desk is an empty working folder with no Docker logins, where commands are typed.
type desk struct{ *testing.T }

func newDesk(t *testing.T) desk {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Chdir(t.TempDir())
	return desk{t}
}

func (d desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d desk) write(name string, data []byte) { d.must(os.WriteFile(name, data, 0o600)) }

func (d desk) pack(path string, contents pack.Contents) {
	b, err := pack.Bundle(d.Context(), contents)
	d.must(err)
	_, err = mirror.Copy(d.Context(), b, bundle.Location{Path: path}, mirror.Options{})
	d.must(err)
}

func (d desk) contents(version string) pack.Contents {
	contents, err := packtest.Contents(packtest.Options{Version: version})
	d.must(err)
	return contents
}

// run types a command, checks its status and what it says on either stream, and returns its standard output.
func (d desk) run(line string, status int, says ...string) string {
	d.Helper()
	stdout, stderr, got := invoke(d.T, append([]string{"kubectl-accel"}, strings.Fields(line)...)...)
	if got != status {
		d.Fatalf("%s: status %d, want %d\n%s%s", line, got, status, stdout, stderr)
	}
	for _, words := range says {
		if !strings.Contains(stdout+stderr, words) {
			d.Errorf("%s: the output lacks %q:\n%s%s", line, words, stdout, stderr)
		}
	}
	return stdout
}

// serve runs registry serve until stop is called or the test ends, and returns its host and port.
func (d desk) serve(flags string) (host string, stop func()) {
	ctx, cancel := context.WithCancel(d.Context())
	announced, out := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer out.Close()
		argv := strings.Fields("kubectl-accel registry serve --listen 127.0.0.1:0 " + flags)
		status <- Run(ctx, argv, genericiooptions.IOStreams{Out: out, ErrOut: io.Discard})
	}()
	line, err := bufio.NewReader(announced).ReadString('\n')
	d.must(err)
	stop = sync.OnceFunc(func() {
		cancel()
		if <-status != exitDone {
			d.Error("an interrupted registry reports a failure")
		}
	})
	d.Cleanup(stop)
	_, host, _ = strings.Cut(strings.TrimSpace(line), "://")
	return host, stop
}

func TestAcrossAnAirGap(t *testing.T) {
	d := newDesk(t)
	d.pack("1.0.tar", d.contents("1.0"))
	d.pack("2.0.tar", d.contents("2.0"))
	private, public, err := cryptoutils.GeneratePEMEncodedECDSAKeyPair(elliptic.P256(), cryptoutils.StaticPasswordFunc([]byte("sesame")))
	d.must(err)
	d.write("cosign.key", private)
	d.write("cosign.pub", []byte("\ufeff"+strings.ReplaceAll(string(public), "\n", "\r\n  ")))
	t.Setenv("COSIGN_PASSWORD", "barley")
	d.run("sign 1.0.tar --key cosign.key", exitFailed, "cosign.key: it cannot be decrypted", "COSIGN_PASSWORD")
	d.run("verify 1.0.tar --key cosign.key", exitFailed, "--key cosign.key: the key is not a public key")
	t.Setenv("COSIGN_PASSWORD", "sesame\r")
	site, _ := d.serve("--dir site")
	site += "/accel/example"

	d.run("mirror 1.0.tar "+site+" --key cosign.pub", exitFailed, "not trusted")
	d.run("sign 1.0.tar --key cosign.key", exitDone, "Signed example 1.0")
	d.run("mirror 1.0.tar stick/a.tar --split 10kB", exitDone, "Copying 30 blobs")
	d.run("verify stick/a.tar --key cosign.pub", exitDone, "example 1.0 is complete",
		"verified with the key, for the bundle and for each image")
	d.run("mirror stick/a.tar "+site+" --key cosign.pub", exitDone, "Mirrored example 1.0 to "+site+":1.0")
	d.run("mirror stick/a.tar "+site, exitDone, "is up to date")

	// PowerShell's > adds a byte-order mark and CRLF, and some JSON writers escape slashes.
	summary := d.run("inspect "+site+":1.0 -o json", exitDone)
	d.write("site.json", []byte("\ufeff"+strings.NewReplacer("\n", "\r\n", "/", `\/`).Replace(summary)))
	d.write("site.yaml", []byte(d.run("inspect "+site+":1.0 -o yaml", exitDone)))
	for _, old := range []string{"site.json", "site.yaml", "1.0.tar", site + ":1.0"} {
		var result mirrorResult
		d.must(json.Unmarshal([]byte(d.run("mirror 2.0.tar update.tar -o json --since "+old, exitDone)), &result))
		if result.Omitted.Blobs != 6 || !strings.HasPrefix(result.Base, "example 1.0") {
			t.Errorf("--since %s gives %+v", old, result.Result)
		}
	}
	d.run("inspect update.tar", exitDone, "Delta on:    example 1.0")
	d.run("mirror update.tar "+site+"-empty", exitFailed, "delta on top of example 1.0")
	d.run("mirror update.tar "+site, exitDone)
	d.run("verify "+site+":2.0", exitDone, "example 2.0 is complete")
	d.run("mirror "+site+":2.0 ./arm --platform linux/arm64", exitDone, "changed the digest", "needs a new signature")

	d.run("mirror 2.0.tar "+site+"-arm --platform arm64", exitDone, "sign "+site+"-arm:2.0 --key")

	blobs, err := filepath.Glob("arm/blobs/sha256/*")
	d.must(err)
	for _, blob := range blobs {
		if info, err := os.Stat(blob); err == nil && info.Size() == 2000 {
			d.must(os.Remove(blob))
		}
	}
	d.run("verify ./arm", exitFailed, "is NOT complete",
		"plugin linux/arm64 layer 1", "plugin linux/arm64 layer 2", "2 missing or damaged pieces")
	d.run("verify ./arm -o json", exitFailed, `"missing": true`)
}

func TestBundleCommandsRefuseMistakes(t *testing.T) {
	d := newDesk(t)
	d.pack("a.tar", d.contents("1.0"))
	d.write("cut.json", []byte(`{"name": "example", "blobs": [`))
	d.write("empty", nil)
	_, public := registrytest.SigningKeys(t)
	d.write("cosign.pub", public)
	for line, want := range map[string]string{
		"mirror a.tar":                              "missing argument DEST",
		"mirror a.tar out":                          "write ./out for a folder",
		"mirror a.tar ./out --split 1GB":            "ends in .tar",
		"mirror a.tar b.tar --split lots":           "such as 4GB",
		"mirror a.tar b.tar --concurrency 0":        "between 1 and 256",
		"mirror a.tar localhost/a --since a.tar":    "sent only what it lacks",
		"mirror b.tar ./a.tar --since a.tar":        "would be replaced",
		"mirror a.tar ./a.tar --platform arm64":     "would be replaced",
		"inspect amd --key cosign.pub":              "a recipe has none",
		"verify a.tar --key=":                       "--key is empty",
		"sign a.tar":                                "missing flag --key",
		"registry serve":                            "missing flag --dir",
		"registry serve --dir r --listen 5000":      "not HOST:PORT",
		"registry serve --dir r --listen 0.0.0.0:0": "--allow-anonymous-push",
	} {
		d.run(line, exitUsage, want)
	}
	for line, want := range map[string]string{
		"inspect absent.tar":                                                "absent.tar: not found",
		"inspect ./":                                                        "not an OCI layout",
		"mirror a.tar b.tar --split 4":                                      "larger --split",
		"mirror a.tar b.tar --since cut.json":                               "cut.json is not the whole output",
		"mirror a.tar b.tar --since none.json":                              "none.json",
		"verify a.tar --key empty":                                          "empty is empty",
		"sign a.tar --key cosign.pub":                                       "not a private key",
		"registry serve --dir a.tar --listen 127.0.0.1:0":                   "the registry's folder",
		"registry serve --dir r --listen 127.0.0.1:0 --htpasswd cosign.pub": "cosign.pub:1: not one user with a whole bcrypt hash",
		"registry serve --dir r --listen 127.0.0.1:0 --htpasswd absent":     "absent",
		"registry serve --dir r --listen 127.0.0.1:0 --tls-cert-file empty": "give both files",
	} {
		d.run(line, exitFailed, want)
	}
	if left, _ := filepath.Glob("b.tar*"); len(left) > 0 {
		t.Errorf("%q is left", left)
	}
}

func TestInspectListsTheValuesOfABuiltInRecipe(t *testing.T) {
	d := newDesk(t)
	for _, want := range []string{"toolkitSource=bundle  (bundle|repository)", "Values for build --set", "toolkitVersion=1.3.0"} {
		d.run("inspect amd", exitDone, want)
	}
	d.run("inspect ascend -o json", exitDone, `"name": "volcano"`)
}

func TestRegistryServeWithTLSAndLogins(t *testing.T) {
	d := newDesk(t)
	d.pack("a.tar", d.contents("1.0"))
	hash, err := bcrypt.GenerateFromPassword([]byte("sesame"), bcrypt.MinCost)
	d.must(err)
	d.write("users", []byte("# the site's users\r\nali:"+string(hash)+"\r\n"))
	ca := registrytest.NewCertificate(t)
	secure, stop := d.serve("--dir store --htpasswd users --tls-cert-file " + ca.CertFile + " --tls-key-file " + ca.KeyFile)
	open, _ := d.serve("--dir open")
	login := func(user, password string) string { return registrytest.DockerConfig(t, secure, user, password) }

	push := "mirror a.tar " + secure + "/example"
	d.run(push, exitFailed, "/example: tls: failed to verify", "--registry-ca-file")
	push += " --registry-ca-file " + ca.CertFile
	d.run(push, exitFailed, "/example: the registry wants a login", "docker login "+secure)
	d.run(push+" --registry-config "+login("ali", "sesame"), exitDone)
	d.run(push+" --registry-config "+login("ali", "barley"), exitFailed, "401")
	d.run(push+" --registry-config "+login("cassim", "sesame"), exitFailed, "401")

	// A side's flag overrides the shared one, and does not reach the other side.
	across := "mirror " + secure + "/example:1.0 " + open + "/example --registry-config " + login("ali", "barley")
	d.run(across+" --registry-dest-ca-file "+ca.CertFile, exitFailed, "unknown authority")
	d.run(across+" --registry-source-ca-file "+ca.CertFile+" --registry-source-config "+login("ali", "sesame"), exitDone)

	stop()
	frozen, _ := d.serve("--dir store --read-only")
	d.run("verify "+frozen+"/example:1.0", exitDone, "is complete")
	d.run("mirror a.tar "+frozen+"/other", exitFailed, "read-only")
}

func TestGeneratedInspectOutput(t *testing.T) {
	dir, err := filepath.Abs("testdata")
	d := newDesk(t)
	d.must(err)
	contents := d.contents("1.0")
	contents.Images[0].Source, contents.Images[0].SourceDigest = "registry.example/plugin:1.0", digest.FromString("plugin")
	contents.Packages = []bundle.Package{{
		Name: "toolkit", Version: "1.2-3", System: "ubuntu-24.04", Platform: "linux/amd64",
		Path: "/packages/toolkit.deb", Source: "packages/toolkit.deb", Size: 8_400_000, Digest: digest.FromString("toolkit"),
	}}
	zip := digest.FromString("zip")
	contents.Inputs = []bundle.Input{
		{Name: "plugin\x1b[2J\n.zip", Size: 999_999, Digest: zip},
		{Name: "fetched.zip", Source: "https://files.example/fetched.zip", Size: 3, Digest: zip, Pinned: true},
		{Name: "supplied.zip", Source: "https://files.example/supplied.zip", Size: 3, Digest: zip},
	}
	contents.BuiltBy, contents.Record.Entries = "v1.2.3", []buildrecord.Entry{
		{Name: "/packages/toolkit.deb", Digest: digest.FromString("toolkit"), From: "https://packages.example/toolkit.deb", SignedIndex: true},
		{Name: "fetched.zip", Digest: zip, From: "https://files.example/fetched.zip"},
		{Name: "supplied.zip", Digest: zip},
	}
	contents.Recipe.Values = append(contents.Recipe.Values, recipe.Value{
		Name: "cdi", Type: recipe.TypeBool, Stage: recipe.StageInstall, Default: recipe.Strings{"true"},
		Description: "Write a CDI spec on each node, so that a runtime with CDI turned on can hand the cards to containers by name.",
		Defaults: []recipe.ConditionalDefault{{Value: recipe.Strings{"false"}, When: recipe.Condition{
			{"logLevel": {In: recipe.Strings{"debug"}}, "version": {Below: "1.1"}}, {"cluster.other": {Exists: new(true)}},
		}}},
	}, recipe.Value{
		Name: "base", Type: recipe.TypeString, Stage: recipe.StageBuild, Default: recipe.Strings{"scratch"}, Description: "The base image.",
	})
	d.pack("a.tar", contents)
	golden.Check(t, filepath.Join(dir, "inspect.txt"), []byte(d.run("inspect a.tar", exitDone)))
	golden.Check(t, filepath.Join(dir, "inspect.json"), []byte(d.run("inspect a.tar -o json", exitDone)))
	d.run("inspect a.tar -o wide", exitDone, digest.FromString("toolkit").String())
}
