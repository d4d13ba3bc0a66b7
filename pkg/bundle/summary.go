package bundle

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Summary says what is in a bundle. As JSON it is small enough to carry back
// across an air gap, where it stands for the bundle when a delta is made.
type Summary struct {
	Name          string        `json:"name"`
	Version       string        `json:"version"`
	Description   string        `json:"description,omitempty"`
	Digest        digest.Digest `json:"digest"`
	FormatVersion int           `json:"formatVersion"`
	// BuiltBy is [Lock.BuiltBy].
	BuiltBy string `json:"builtBy,omitempty"`
	// BuildRecord describes the source of each [Origin]: [RecordNone], [RecordUnchecked], [RecordVerified] or [RecordUntrusted].
	BuildRecord string `json:"buildRecord"`
	// Size is that of all manifests and blobs, each counted once, without attachments.
	Size int64 `json:"size"`
	// Platforms are those of [Bundle.Platforms].
	Platforms []string `json:"platforms"`
	// Base names, for people, the bundle that a delta builds on.
	Base string `json:"base,omitempty"`
	// Signatures counts those attached to the bundle. Only a key tells whether they are good.
	Signatures int `json:"signatures"`
	// ImageSignatures counts the signatures of its images and of its other manifests.
	ImageSignatures int `json:"imageSignatures,omitempty"`
	// Referrers counts all other attachments, of the bundle and of its images.
	Referrers int            `json:"referrers"`
	Images    []ImageSummary `json:"images"`
	Packages  []Package      `json:"packages,omitempty"`
	Inputs    []Input        `json:"inputs,omitempty"`
	Workloads []string       `json:"workloads,omitempty"`
	Values    []recipe.Value `json:"values,omitempty"`
	// Blobs lists the bundle's blobs, sorted.
	Blobs []digest.Digest `json:"blobs"`
}

// ImageSummary is an [Image] without the bytes of its index.
type ImageSummary struct {
	Name         string          `json:"name"`
	Source       string          `json:"source,omitempty"`
	SourceDigest digest.Digest   `json:"sourceDigest,omitempty"`
	Digest       digest.Digest   `json:"digest"`
	Platforms    []ImagePlatform `json:"platforms"`
	// Origin sums up those of the platforms. An image that the build assembled has none.
	Origin Origin `json:"origin,omitzero"`
}

// Inspect reads the bundle's manifests, and no layer.
func (b *Bundle) Inspect(ctx context.Context) (*Summary, error) {
	g := graph.Of(b)
	if g == nil {
		return nil, errNotOpen
	}
	tree, err := g.Walk(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Location, err)
	}
	s := &Summary{
		Name: b.Lock.Name, Version: b.Lock.Version, Description: b.Recipe.Description, Digest: b.Digest,
		FormatVersion: b.Lock.FormatVersion, BuiltBy: b.Lock.BuiltBy, Platforms: b.Platforms(),
		Images: []ImageSummary{}, Packages: b.Lock.Packages, Inputs: b.Lock.Inputs, Values: b.Recipe.Values,
	}
	if delta := g.Source.Info().Delta; delta != nil {
		s.Base = delta.Base
	}
	for _, image := range b.Lock.Images {
		s.Images = append(s.Images, ImageSummary{
			Name: image.Name, Source: image.Source, SourceDigest: image.SourceDigest, Digest: image.Digest, Platforms: image.Platforms,
		})
	}
	records, state, err := b.readRecords(ctx, tree)
	if err != nil {
		return nil, fmt.Errorf("%s: its build record: %w", b.Location, err)
	}
	s.BuildRecord = state
	records.describe(s)
	for _, workload := range b.Recipe.Workloads {
		s.Workloads = append(s.Workloads, workload.Name)
	}
	for _, p := range graph.Flatten(tree.Root) {
		if p.Err != nil {
			return nil, fmt.Errorf("%s: %s: %w; `kubectl accel verify` lists every fault", b.Location, p, p.Err)
		}
		s.Size += p.Size
		if !p.IsManifest() {
			s.Blobs = append(s.Blobs, p.Digest)
		}
	}
	slices.Sort(s.Blobs)
	for _, p := range tree.Attachments {
		switch count := len(signature.Layers(p.Data)); {
		case count == 0:
			s.Referrers++
		case p.Subject == b.Digest:
			s.Signatures += count
		default:
			s.ImageSignatures += count
		}
	}
	return s, nil
}
