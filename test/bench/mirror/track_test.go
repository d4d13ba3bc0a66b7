package mirror_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

const (
	repository = "bench/example"
	// patience ends a run that is getting nowhere.
	patience = 2 * time.Minute
)

// track is a source registry that holds one bundle, and the means to time a copy of it.
type track struct {
	b *testing.B
	// programs holds the path of each tool.
	programs map[string]string
	source   string
	digest   digest.Digest
	size     int64
	// blobs are those of the bundle itself, which every tool copies.
	blobs []*blobstore.Piece
	// over stands before both registries.
	over link

	// archive and folder hold the bundle too, after [track.save].
	archive, folder string
	// ca and publicKey are set by [track.secure].
	ca        string
	publicKey []byte
	// signatures are the tags of the bundle's signatures.
	signatures []string
}

// lap is where one run reads and writes.
type lap struct {
	// from and to are the hosts of the two registries, or of their links.
	from, to string
	// home is an empty folder, for the tool's cache and for what it writes.
	home string
}

type cost struct {
	wall, cpu    time.Duration
	source, dest *traffic
}

func newTrack(b *testing.B, work packtest.Options, over link) *track {
	t := &track{b: b, over: over, programs: map[string]string{ours: program(b)}, source: registrytest.StartDistribution2(b).Host}
	for _, peer := range []string{"oras", "crane", "skopeo"} {
		t.programs[peer] = tools.Need(b, peer)
	}
	result, err := mirror.Copy(b.Context(), t.build(work), location(t.source), mirror.Options{})
	t.must(err)
	t.digest, t.size = result.Digest, result.Copied.Size
	for _, p := range graph.Flatten(t.walk().Root) {
		if !p.IsManifest() {
			t.blobs = append(t.blobs, p)
		}
	}
	return t
}

// build packs a bundle as the build command does: with an SBOM and a build record, which are referrers of its root.
func (t *track) build(work packtest.Options) *bundle.Bundle {
	contents, err := packtest.Contents(work)
	t.must(err)
	layers, err := cache.Open(t.b.TempDir())
	t.must(err)
	contents.Scanner = catalog.NewScanner(layers, "bench")
	contents.Record.Entries = []buildrecord.Entry{{Name: "plugin", Digest: digest.FromString("plugin")}}
	b, err := pack.Bundle(t.b.Context(), contents)
	t.must(err)
	return b
}

// program returns the path of kubectl accel, which it builds unless ACCEL_PLUGIN names it.
func program(b *testing.B) string {
	if path := os.Getenv("ACCEL_PLUGIN"); path != "" {
		return path
	}
	path := "../../../bin/" + ours // go build leaves a program that is up to date, so only the first benchmark waits
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", path, "../../../cmd/"+ours).CombinedOutput(); err != nil {
		b.Fatalf("building kubectl accel: %v\n%s", err, out)
	}
	return path
}

func location(host string) bundle.Location {
	return bundle.Location{Registry: host, Repository: repository, Tag: "v1"}
}

func (t *track) must(err error) {
	t.b.Helper()
	if err != nil {
		t.b.Fatal(err)
	}
}

func (t *track) open() *bundle.Bundle {
	b, err := bundle.Open(t.b.Context(), location(t.source), bundle.OpenOptions{})
	t.must(err)
	t.b.Cleanup(func() { _ = b.Close() })
	return b
}

func (t *track) walk() *graph.Tree {
	tree, err := graph.Of(t.open()).Walk(t.b.Context())
	t.must(err)
	return tree
}

// save writes the bundle to an archive and to a folder.
func (t *track) save() {
	t.archive, t.folder = filepath.Join(t.b.TempDir(), "bundle.tar"), t.b.TempDir()
	for _, path := range []string{t.archive, t.folder} {
		_, err := mirror.Copy(t.b.Context(), t.open(), bundle.Location{Path: path}, mirror.Options{})
		t.must(err)
	}
}

// secure signs the bundle, and has the links want TLS and a login.
func (t *track) secure() {
	private, public := registrytest.SigningKeys(t.b)
	_, err := t.open().Sign(t.b.Context(), bundle.SignOptions{PrivateKey: private})
	t.must(err)
	for _, p := range t.walk().Attachments {
		if p.Tag != "" {
			t.signatures = append(t.signatures, p.Tag)
		}
	}
	files := registrytest.NewCertificate(t.b)
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	t.must(err)
	t.ca, t.publicKey, t.over.certificate = files.CertFile, public, &pair
}

// emptyRegistry starts a registry of its own for one run, since distribution stores a blob once for all repositories.
func (t *track) emptyRegistry() (host string, stop func()) {
	dir := t.b.TempDir()
	var registry registrytest.Distribution2
	end, err := registry.Start(t.b.Context(), tools.Need(t.b, "docker-registry"), dir)
	t.must(err)
	return registry.Host, func() {
		end()
		t.must(os.RemoveAll(dir))
	}
}

// copy times one run, and makes sure that a tool did all the work that it was timed for.
func (t *track) copy(c *contestant, dest string) (spent cost, err error) {
	l := lap{from: t.source, to: dest, home: t.b.TempDir()}
	defer os.RemoveAll(l.home)
	if t.over != (link{}) {
		var closeSource, closeDest func()
		l.from, spent.source, closeSource = t.over.open(t.source)
		defer closeSource()
		l.to, spent.dest, closeDest = link{delay: t.over.delay, certificate: t.over.certificate}.open(dest)
		defer closeDest()
	}
	if t.ca != "" {
		auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		logins := fmt.Appendf(nil, `{"auths":{%q:{"auth":%q},%q:{"auth":%[2]q}}}`, l.from, auth, l.to)
		t.must(os.WriteFile(filepath.Join(l.home, "config.json"), logins, 0o600))
	}
	ctx, cancel := context.WithTimeout(t.b.Context(), patience)
	defer cancel()
	start := time.Now()
	spent.cpu, err = c.run(ctx, t, l)
	spent.wall = time.Since(start)
	if err != nil {
		return spent, fmt.Errorf("%s: %w", c.name, cmp.Or(ctx.Err(), err))
	}
	switch {
	case c.isBare:
	case c.writes != "":
		t.wantWhole(c, bundle.Location{Path: filepath.Join(l.home, c.writes)})
	default:
		t.wantWhole(c, location(dest))
	}
	return spent, nil
}

func (t *track) wantWhole(c *contestant, loc bundle.Location) {
	opts := bundle.VerifyOptions{Quick: true}
	if c.copiesSignatures {
		opts.PublicKey = t.publicKey
	}
	report, err := bundle.Verify(t.b.Context(), loc, opts)
	if t.must(err); report.Digest != t.digest || len(report.Faults) > 0 {
		t.b.Fatalf("the copy by %s is not whole: %+v", c.name, report)
	}
}

// execute runs a command line, with its placeholders filled in, and returns the CPU time that it took.
func (t *track) execute(ctx context.Context, l lap, line string) (time.Duration, error) {
	places := strings.NewReplacer("{from}", l.from+"/"+repository, "{to}", l.to+"/"+repository,
		"{home}", l.home, "{archive}", t.archive, "{digest}", t.digest.String(), "{ca}", t.ca)
	words := strings.Fields(line)
	for i := range words {
		words[i] = places.Replace(words[i])
	}
	cmd := exec.CommandContext(ctx, cmp.Or(t.programs[words[0]], words[0]), words[1:]...)
	cmd.Env = append(registrytest.PeerEnv(l.home), "DOCKER_CONFIG="+l.home)
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, out)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
