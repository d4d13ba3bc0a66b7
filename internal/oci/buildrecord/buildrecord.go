// Package buildrecord holds how a build came by its inputs. The same bytes must give the same bundle digest whether they
// were fetched or supplied, so this cannot be in the lock. It is a referrer of the bundle's root, and may be absent.
package buildrecord

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
)

// MediaType is the artifact type of the referrer, and the media type of its one layer, which is a [Record] in JSON.
const MediaType = graph.MediaTypeBuildRecord

// Record describes one build. It has no time, local path, user name or credential.
type Record struct {
	Entries []Entry `json:"entries"`
}

// Entry describes one input.
type Entry struct {
	// Name and Digest are those in the lock: of an input, of an image and its manifest for a platform, or a package's path and checksum.
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest"`
	// From is the URL or the image reference that the bytes were fetched from. It is empty if they were supplied.
	From string `json:"from,omitempty"`
	// SignedIndex says that a package matched a repository's signed index, and KeyPinned that the recipe pins the signing key.
	SignedIndex bool `json:"signedIndex,omitempty"`
	KeyPinned   bool `json:"keyPinned,omitempty"`
}

// Of returns a record that has each entry once, in a fixed order.
func Of(entries []Entry) Record {
	return Record{slices.Compact(slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest), cmp.Compare(a.From, b.From))
	}))}
}

// In returns the manifests of a bundle's records. There are several if builds with one digest went to the same place.
func In(tree *graph.Tree) []*blobstore.Piece {
	var found []*blobstore.Piece
	for _, p := range tree.Attachments {
		if p.Subject == tree.Root.Digest && p.ArtifactType == MediaType {
			found = append(found, p)
		}
	}
	return found
}

// Read returns the record under one of the manifests that [In] returned.
func Read(ctx context.Context, p *blobstore.Piece) (record Record, err error) {
	var manifest ocispec.Manifest
	if err := json.Unmarshal(p.Data, &manifest); err != nil {
		return record, err
	}
	if len(manifest.Layers) != 1 {
		return record, fmt.Errorf("it has %d layers, and should have one", len(manifest.Layers))
	}
	data := manifest.Layers[0].Data
	if digest.FromBytes(data) != manifest.Layers[0].Digest {
		if data, err = blobstore.ReadAll(ctx, p.From, manifest.Layers[0], graph.MaxJSONSize); err != nil {
			return record, err
		}
	}
	err = json.Unmarshal(data, &record)
	return record, err
}
