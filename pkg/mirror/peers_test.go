package mirror_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// peer runs another tool in dir.
func peer(t *testing.T, dir, tool string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Need(t, tool), args...)
	cmd.Dir = dir
	cmd.Env = append(registrytest.PeerEnv(dir), "COSIGN_PASSWORD=open sesame")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", tool, args, err, out)
	}
}

func TestOtherToolsCopyABundleUnchanged(t *testing.T) {
	t.Parallel()
	host, dir := registrytest.StartDistribution2(t).Host, t.TempDir()
	b := packtest.Bundle(t, packtest.Options{Layers: 1})
	source := host + "/source:v1"
	put(t, b, at(t, source))
	put(t, b, at(t, filepath.Join(dir, "ours.tar")))
	put(t, b, at(t, filepath.Join(dir, "ours")))
	skopeo := []string{
		"skopeo", "--insecure-policy", "copy", "--all", "--preserve-digests", "--src-tls-verify=false", "--dest-tls-verify=false",
	}
	for copied, command := range map[string][]string{
		host + "/oras:v1":       {"oras", "cp", "--from-plain-http", "--to-plain-http", source, host + "/oras:v1"},
		host + "/crane:v1":      {"crane", "copy", source, host + "/crane:v1"},
		host + "/skopeo:v1":     append(skopeo, "docker://"+source, "docker://"+host+"/skopeo:v1"),
		host + "/oras-tar:v1":   {"oras", "cp", "--from-oci-layout", "--to-plain-http", "ours.tar:1.0", host + "/oras-tar:v1"},
		host + "/skopeo-tar:v1": append(skopeo, "oci-archive:ours.tar", "docker://"+host+"/skopeo-tar:v1"),
		dir + "/oras":           {"oras", "cp", "--from-oci-layout", "--to-oci-layout", "ours:1.0", "oras:v1"},
		dir + "/crane":          {"crane", "pull", "--format=oci", source, "crane"},
		dir + "/skopeo.tar":     append(skopeo, "docker://"+source, "oci-archive:skopeo.tar"),
	} {
		peer(t, dir, command[0], command[1:]...)
		loc := at(t, copied)
		if report := check(t, loc); report.Digest != b.Digest || len(report.Faults) > 0 || loc.IsRegistry() && len(report.Unindexed) != 2 {
			t.Errorf("%s: %+v", copied, report)
		}
		// Mirroring a copy onto itself restores the images' indexes. All the copies in a registry are alike by now.
		if !loc.IsRegistry() || loc.Repository == "crane" {
			put(t, open(t, loc), loc)
			wantWhole(t, loc, b.Digest)
		}
	}
	peer(t, dir, "oras", "pull", "--plain-http", host+"/source@"+piece(t, b, "bundle files manifest").Digest.String())
	if !bytes.Equal(read(t, filepath.Join(dir, "manifests/device-plugin.yaml")), b.Manifests["device-plugin"]) {
		t.Error("oras pulls other manifests than the bundle's")
	}
}

// distribution 2.8 serves a blob from its manifests endpoint too.
func TestIndexThatIsOnlyABlobIsPutInAsAManifest(t *testing.T) {
	t.Parallel()
	loc, b := at(t, registrytest.StartDistribution2(t).Host+"/example:v1"), oneBigLayer(t, 100)
	image := b.Lock.Images[0]
	_, err := oras.PushBytes(t.Context(), repository(t, loc).Blobs(), "application/octet-stream", image.Index)
	must(t, err)
	put(t, b, loc)
	tagged, err := repository(t, loc).Resolve(t.Context(), "sha256-"+image.Digest.Encoded()+".accel")
	if err != nil || tagged.Digest != image.Digest {
		t.Errorf("got %v, %v", tagged, err)
	}
	emptyConfig := ocispec.Descriptor{MediaType: image.MediaType, Digest: digest.FromString("{}")}
	if err := graph.Of(open(t, loc)).Source.Stat(t.Context(), emptyConfig); err == nil {
		t.Error("the empty config passes for an index")
	}
}

// documentedCosign returns the arguments, but for the reference, of the two cosign commands in the manual.
func documentedCosign(t *testing.T) (olderFormat, newerFormat []string) {
	commands := regexp.MustCompile(`(?m)^cosign (verify .*) \S+$`).FindAllStringSubmatch(string(read(t, "../../docs/bundle-format.md")), -1)
	if len(commands) != 2 {
		t.Fatalf("the manual has the commands %q", commands)
	}
	return strings.Fields(commands[0][1]), strings.Fields(commands[1][1])
}

// everyManifest returns a reference to each manifest of a bundle that is no signature.
func everyManifest(t *testing.T, loc bundle.Location) (references []string) {
	tree, err := graph.Of(open(t, loc)).Walk(t.Context())
	must(t, err)
	for _, p := range tree.Pieces() {
		if p.IsManifest() && len(signature.Layers(p.Data)) == 0 {
			references = append(references, loc.Name()+"@"+p.Digest.String())
		}
	}
	return references
}

func TestCosign(t *testing.T) {
	t.Parallel()
	dir, f := t.TempDir(), newFront(t)
	peer(t, dir, "cosign", "generate-key-pair")
	private, public := read(t, filepath.Join(dir, "cosign.key")), read(t, filepath.Join(dir, "cosign.pub"))
	b := oneBigLayer(t, 100)
	olderFormat, newerFormat := documentedCosign(t)

	archive := put(t, b, inTemp(t, "out.tar")).Location
	_, err := open(t, archive).Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
	wantError(t, err, "cannot be decrypted")
	password := func() ([]byte, error) { return []byte("open sesame"), nil }
	_, err = open(t, archive).Sign(t.Context(), bundle.SignOptions{PrivateKey: private, Password: password})
	must(t, err)
	sign(t, archive)
	// The registry gets the next release as a delta in parts, and passes it on to a repository of another name.
	next := put(t, withRecord(t, "2.0"), inTemp(t, "next.tar")).Location
	signWith(t, next, bundle.SignOptions{PrivateKey: private, Password: password})
	delta := put(t, open(t, next), inTemp(t, "delta.tar"), mirror.Options{Since: summarize(t, b), Split: 9000})
	if delta.Omitted.Blobs == 0 {
		t.Fatal("the delta omits nothing")
	}
	ours := put(t, open(t, archive), f.at("ours", "v1")).Location
	updated := put(t, open(t, delta.Location), f.at("ours", "v2")).Location
	far := put(t, open(t, updated), f.at("far/away", "v2")).Location
	peer(t, dir, "cosign", slices.Concat(olderFormat, everyManifest(t, ours), everyManifest(t, far))...)

	offline := []string{"--key=cosign.key", "--yes", "--use-signing-config=false", "--tlog-upload=false"}
	for name, format := range map[string]string{"older": "--new-bundle-format=false", "newer": "--new-bundle-format=true"} {
		loc := put(t, b, f.at(name, "v1")).Location
		peer(t, dir, "cosign", append([]string{"sign", format, loc.String()}, offline...)...)
		wantTrusted(t, loc, public)
		carried := put(t, open(t, loc), inTemp(t, "carried.tar")).Location
		wantTrusted(t, carried, public)
		far := put(t, open(t, carried), f.at(name+"-far", "v1")).Location
		peer(t, dir, "cosign", append(slices.Clone(newerFormat), far.String())...)
	}

	// The publisher has signed in the newer format, and the site signs too. Each key has its command.
	both, site := f.at("newer-far", "v1"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(site, "cosign.pub"), sign(t, both), 0o600))
	peer(t, site, "cosign", slices.Concat(olderFormat, everyManifest(t, both))...)
	peer(t, dir, "cosign", append(slices.Clone(newerFormat), both.String())...)
	// A key that has signed only in the newer format signs the root again, so that one command checks every manifest.
	signWith(t, both, bundle.SignOptions{PrivateKey: private, Password: password})
	peer(t, dir, "cosign", slices.Concat(olderFormat, everyManifest(t, both))...)

	// An image keeps its vendor's signature beside ours.
	vendors := f.at("older-far", "v1")
	image := vendors.Name() + "@" + b.Lock.Images[0].Digest.String()
	peer(t, dir, "cosign", append([]string{"sign", "--new-bundle-format=false", image}, offline...)...)
	wantAllSigned(t, vendors, sign(t, vendors))
	peer(t, dir, "cosign", append(slices.Clone(olderFormat), image)...)

	attested := put(t, b, f.at("attested", "v1")).Location
	must(t, os.WriteFile(filepath.Join(dir, "scan.json"), []byte(`{"found":"a backdoor"}`), 0o600))
	peer(t, dir, "cosign", append([]string{"attest", "--predicate=scan.json", attested.String()}, offline...)...)
	_, err = bundle.Open(t.Context(), attested, bundle.OpenOptions{PublicKey: public})
	wantError(t, err, "not trusted")
}
