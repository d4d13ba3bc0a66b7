package build

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func (f *fixture) summary(b *bundle.Bundle) *bundle.Summary {
	f.Helper()
	s, err := b.Inspect(f.Context())
	f.must(err)
	return s
}

func TestOriginsDifferAndTheDigestDoesNot(t *testing.T) {
	image := registrytest.Start(t) + "/os"
	f := newFixture(t, "")
	_, secure, _ := f.serveDownloads()
	pinned := image + "@" + f.push(image+":1", f.threePlatforms())
	withLogin := strings.Replace(secure, "://", "://me:secret@", 1)
	f.recipe(`
downloads:
  - {file: pinned, url: "` + withLogin + `/data", sha256: ` + digest.FromString("content").Encoded() + `}
  - {file: unpinned, url: "` + secure + `/data?secret"}
images:
  - {name: taken, from: "` + pinned + `"}
  - {name: made, base: "` + image + `:1", platforms: [linux/amd64], files: [{path: pinned, to: /}, {path: unpinned, to: /}]}
`)
	origins := func(b *bundle.Bundle) []bundle.Origin {
		s := f.summary(b)
		f.equal("built by", s.BuiltBy, self.Version())
		stored, err := json.Marshal(s)
		f.must(err)
		for _, private := range []string{"secret", f.Inputs, f.dir} {
			f.equal(private+" in the summary", strings.Contains(string(stored), private), false)
		}
		return []bundle.Origin{s.Images[0].Origin, s.Images[1].Origin, s.Inputs[0].Origin, s.Inputs[1].Origin, s.Inputs[2].Origin}
	}
	fetched := []bundle.Origin{
		{How: "fetched", From: pinned, Pin: "matched"}, {}, {How: "fetched", From: image + ":1", Pin: "none"},
		{How: "fetched", From: secure + "/data", Pin: "matched"}, {How: "fetched", From: secure + "/data", Pin: "none"},
	}
	cold := f.build()
	f.equal("cold", origins(cold), fetched)
	f.equal("from the cache", origins(f.build()), fetched)
	trimmed, err := pack.Trim(t.Context(), cold, []string{amd64})
	f.must(err)
	f.equal("trimmed", origins(trimmed), fetched)

	f.mustFetch()
	supplied := f.build()
	f.equal("digest", supplied.Digest, cold.Digest)
	matched, none := bundle.Origin{How: "supplied", Pin: "matched"}, bundle.Origin{How: "supplied", Pin: "none"}
	f.equal("supplied", origins(supplied), []bundle.Origin{matched, {}, none, matched, none})

	// One place that has had both builds keeps both records.
	place := bundle.Location{Path: t.TempDir()}
	f.copy(cold, place.Path)
	f.copy(supplied, place.Path)
	both, err := bundle.Open(t.Context(), place, bundle.OpenOptions{})
	f.must(err)
	defer both.Close()
	f.equal("both", origins(both)[3], bundle.Origin{How: "mixed", From: secure + "/data", Pin: "matched"})
}

func TestTheCacheKnowsWhichMirrorAFileCameFrom(t *testing.T) {
	f := newFixture(t, downloaded)
	plain, secure, _ := f.serveDownloads()
	for _, url := range []string{plain + "/data", secure + "/never-asked"} {
		f.Values = map[string]string{"url": url, "sum": digest.FromString("content").Encoded()}
		input := f.summary(f.build()).Inputs[0]
		f.equal("source and origin", []string{input.Source, input.Origin.From}, []string{url, plain + "/data"})
	}
}

func TestAFileThatIsPinnedLaterKeepsItsOrigin(t *testing.T) {
	f := newFixture(t, downloaded)
	plain, secure, _ := f.serveDownloads()
	sum := digest.FromString("content").Encoded()
	f.Values = map[string]string{"url": plain + "/absent", "sum": sum}
	f.fails(plain + "/absent")
	for _, pin := range []string{"", sum} {
		f.Values = map[string]string{"url": secure + "/data", "sum": pin}
		f.equal("origin", f.summary(f.build()).Inputs[0].Origin.From, secure+"/data")
	}
}

func TestAssembledImagesDescribeThemselvesAndTheirBase(t *testing.T) {
	const oci = "org.opencontainers.image."
	ref := registrytest.Start(t) + "/os:1"
	f := newFixture(t, `
images:
  - {name: made, base: "`+ref+`", labels: {`+oci+`title: Own title}}
  - {name: bare, base: scratch}
`)
	f.Platforms = []string{amd64}
	base, err := mutate.Config(f.baseImage("amd64"), v1.Config{Labels: map[string]string{
		oci + "version": "22.04", oci + "ref.name": "ubuntu", oci + "base.name": "older", "maintainer": "others", "com.example.needs": "this",
	}})
	f.must(err)
	sum := f.push(ref, base)
	b := f.build()
	for name, want := range map[string]map[string]string{
		"made": {oci + "title": "Own title", oci + "version": "1.0", oci + "base.name": ref, oci + "base.digest": sum},
		"bare": {oci + "title": "bare", oci + "version": "1.0"},
	} {
		image := f.image(b, name, amd64)
		manifest, err := image.Manifest()
		f.must(err)
		f.equal("annotations of "+name, manifest.Annotations, want)
		config, err := image.ConfigFile()
		f.must(err)
		if name == "made" {
			want["com.example.needs"] = "this"
		}
		f.equal("labels of "+name, config.Config.Labels, want)
	}
}
