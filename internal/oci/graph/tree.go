package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Tree is every piece of a bundle. A manifest that is missing or damaged has its Err set, and no children.
type Tree struct {
	Root *blobstore.Piece
	// Indexes are the images' own indexes.
	Indexes []*blobstore.Piece
	// Attachments are signatures and other referrers.
	Attachments []*blobstore.Piece

	graph        *Graph
	known        map[pieceKey]*blobstore.Piece
	metadataSize int64
	observer     Observer
}

// pieceKey tells a manifest from a blob of the same bytes, as registries do.
type pieceKey struct {
	digest   digest.Digest
	manifest bool
}

// Walk reads every manifest of the bundle and of its attachments, and no blob.
func (g *Graph) Walk(ctx context.Context) (*Tree, error) {
	return g.WalkWith(ctx, Observer{Root: func(*blobstore.Piece) {}, Attachments: func([]*blobstore.Piece) {}})
}

// Observer is told of pieces once all under them is read, while the search for attachments goes on.
// From then on, the walk changes only the Essential field of the root's and the referrers' pieces.
type Observer struct {
	Root func(*blobstore.Piece)
	// Attachments gets one level at a time. A cosign manifest among them may yet be merged with another.
	Attachments func([]*blobstore.Piece)
}

// WalkWith is [Graph.Walk] with an observer.
func (g *Graph) WalkWith(ctx context.Context, observer Observer) (*Tree, error) {
	t := &Tree{graph: g, known: map[pieceKey]*blobstore.Piece{}, observer: observer}
	t.Root = t.intern(&blobstore.Piece{Descriptor: g.Root, Name: "bundle index", From: g.Source})
	var level []*blobstore.Piece
	for i, entry := range g.Index.Manifests {
		p, fresh, err := t.add(entry, entryName(i, entry), g.Source)
		if err != nil {
			return nil, err
		}
		if fresh {
			level = append(level, p)
		}
		t.Root.Children = append(t.Root.Children, p)
	}
	level[0].Data, level[0].Essential = g.artifact, true
	for _, image := range g.images {
		p := blobstore.NewPiece(image.MediaType, image.Index, text.Line(image.Name)+" index")
		p.Derived = true
		if t.intern(p) == p {
			t.Indexes = append(t.Indexes, p)
		}
	}

	var found []blobstore.Attachment
	subjects := t.subjects()
	group, inGroup := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found, err = g.Source.Attachments(inGroup, subjects)
		return err
	})
	group.Go(func() error {
		err := t.expand(inGroup, append(level, t.Indexes...), 0)
		if err == nil {
			observer.Root(t.Root)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return t, t.attach(ctx, g.Source, found, false)
}

// Tops returns the pieces that nothing else in the tree leads to.
func (t *Tree) Tops() []*blobstore.Piece {
	return slices.Concat([]*blobstore.Piece{t.Root}, t.Indexes, t.Attachments)
}

// Pieces returns every piece once, children before their parents, in an order that depends on the content only.
func (t *Tree) Pieces() []*blobstore.Piece { return Flatten(t.Tops()...) }

// Flatten returns the pieces and all under them, children before their parents.
func Flatten(tops ...*blobstore.Piece) []*blobstore.Piece {
	var all []*blobstore.Piece
	seen := map[*blobstore.Piece]bool{}
	var visit func(...*blobstore.Piece)
	visit = func(pieces ...*blobstore.Piece) {
		for _, p := range pieces {
			if !seen[p] {
				seen[p] = true
				visit(p.Children...)
				all = append(all, p)
			}
		}
	}
	visit(tops...)
	return all
}

// Find returns the piece for a descriptor, or nil.
func (t *Tree) Find(desc ocispec.Descriptor) *blobstore.Piece {
	return t.known[pieceKey{desc.Digest, blobstore.IsManifest(desc.MediaType)}]
}

// intern returns the known piece with p's digest, or else adds p.
func (t *Tree) intern(p *blobstore.Piece) *blobstore.Piece {
	if known := t.Find(p.Descriptor); known != nil {
		return known
	}
	t.known[pieceKey{p.Digest, p.IsManifest()}] = p
	return p
}

// add returns the piece for a descriptor that comes from the bundle, after checking it against the limits.
func (t *Tree) add(desc ocispec.Descriptor, name string, from blobstore.Source) (p *blobstore.Piece, fresh bool, err error) {
	if err := blobstore.CheckDescriptor(desc); err != nil {
		return nil, false, fmt.Errorf("%s: %w", name, err)
	}
	for _, manifest := range []bool{false, true} {
		if twin := t.known[pieceKey{desc.Digest, manifest}]; twin != nil && twin.Size != desc.Size {
			return nil, false, fmt.Errorf("%s has %d bytes, but %d as %s", twin, twin.Size, desc.Size, name)
		}
	}
	if known := t.Find(desc); known != nil {
		return known, false, nil
	}
	if blobstore.IsManifest(desc.MediaType) {
		t.metadataSize += desc.Size
	}
	if len(t.known) >= MaxPieces || t.metadataSize > blobstore.MaxMetadataSize {
		return nil, false, fmt.Errorf("the bundle exceeds the limits of %d manifests and blobs and %d bytes of manifests",
			MaxPieces, blobstore.MaxMetadataSize)
	}
	desc = ocispec.Descriptor{MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size, Platform: desc.Platform}
	if content := t.graph.inline[desc.Digest]; int64(len(content)) == desc.Size {
		desc.Data = content
	}
	return t.intern(&blobstore.Piece{Descriptor: desc, Name: name, From: from}), true, nil
}

// expand reads a level of manifests at once, and then the levels below it.
func (t *Tree) expand(ctx context.Context, level []*blobstore.Piece, depth int) error {
	if len(level) == 0 {
		return nil
	}
	if depth > MaxDepth {
		return fmt.Errorf("%s lies deeper than the limit of %d levels", level[0], MaxDepth)
	}
	group, inGroup := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Lookups)
	for _, p := range level {
		if p.Data == nil {
			group.Go(func() error {
				p.Data, p.Err = blobstore.ReadAll(inGroup, p.From, p.Descriptor, blobstore.MaxManifestSize)
				if p.Err != nil && !blobstore.IsFault(p.Err) {
					return fmt.Errorf("%s: %w", p, p.Err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var next []*blobstore.Piece
	for _, p := range level {
		if p.Err != nil {
			p.Data = nil
			continue
		}
		below, err := t.link(p)
		if err != nil {
			return err
		}
		next = append(next, below...)
	}
	return t.expand(ctx, next, depth+1)
}

// node has the fields of a manifest and of an index.
type node struct {
	ArtifactType string
	Config       ocispec.Descriptor
	Layers       []ocispec.Descriptor
	Manifests    []ocispec.Descriptor
	Subject      ocispec.Descriptor
}

// link gives a manifest its children, and returns those that are manifests yet to be read.
func (t *Tree) link(p *blobstore.Piece) (unread []*blobstore.Piece, err error) {
	var n node
	if err := json.Unmarshal(p.Data, &n); err != nil {
		return nil, fmt.Errorf("%s is not a manifest: %w", p, err)
	}
	if count := max(len(n.Layers), len(n.Manifests)); count > MaxEntries {
		return nil, fmt.Errorf("%s has %d entries, and the limit is %d", p, count, MaxEntries)
	}
	p.ArtifactType = n.ArtifactType
	if p.Subject != "" && p.Tag == "" && n.Subject.Digest != p.Subject {
		p.Subject = "" // it was listed as a referrer, but its own subject says otherwise
	}
	children, index := n.Manifests, blobstore.IsIndex(p.MediaType)
	if !index {
		children = append([]ocispec.Descriptor{n.Config}, n.Layers...)
	}
	for i, desc := range children {
		if isForeign(desc.MediaType) {
			continue
		}
		if !index && blobstore.IsManifest(desc.MediaType) {
			desc.MediaType = "application/octet-stream" // a layer is a blob, whatever it holds
		}
		child, fresh, err := t.add(desc, childName(p, i, desc), p.From)
		if err != nil {
			return nil, err
		}
		child.Essential = child.Essential || p.Essential
		p.Children = append(p.Children, child)
		if fresh && child.IsManifest() {
			unread = append(unread, child)
		}
	}
	if isSignature(p) {
		// The config of our own signatures follows from the layers, which saves a request for each.
		_, err = t.cosignConfig(n.Layers)
	}
	return unread, err
}

// isForeign recognises Windows base layers, which clients fetch from their maker and registries do not hold.
func isForeign(mediaType string) bool {
	return strings.HasPrefix(mediaType, "application/vnd.oci.image.layer.nondistributable.") ||
		strings.HasPrefix(mediaType, "application/vnd.docker.image.rootfs.foreign.")
}

func entryName(i int, entry ocispec.Descriptor) string {
	if i == 0 {
		return "bundle files manifest"
	}
	name := cmp.Or(entry.Annotations[AnnotationImage], "image")
	if entry.Platform != nil {
		name += " " + entry.Platform.OS + "/" + entry.Platform.Architecture
	}
	return text.Line(name) + " manifest"
}

func childName(parent *blobstore.Piece, i int, desc ocispec.Descriptor) string {
	owner := strings.TrimSuffix(parent.Name, " manifest")
	switch title := desc.Annotations[ocispec.AnnotationTitle]; {
	case blobstore.IsIndex(parent.MediaType):
		return fmt.Sprintf("%s entry %d", owner, i+1)
	case i == 0:
		return owner + " config"
	case title != "" && parent.Essential:
		return text.Line(title)
	default:
		return fmt.Sprintf("%s layer %d", owner, i)
	}
}
