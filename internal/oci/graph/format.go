// Package graph reads the structure of a bundle: its root index, its own
// files, and every manifest, blob and attachment under it.
//
// oras-go's walk takes a manifest that is present as proof of all under it. This one
// names every piece, so that verify can report each loss and mirror can repair it.
package graph

import (
	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// FormatVersion is the newest version of the format that this package reads.
const FormatVersion = format.Newest

// Media types of the bundle's artifact and of the files in it.
const (
	ArtifactType       = blobstore.ArtifactType
	MediaTypeLock      = blobstore.MediaTypeLock
	MediaTypeRecipe    = "application/vnd.kubectl-accel.recipe.v1+json"
	MediaTypeManifests = "application/vnd.kubectl-accel.manifests.v1+yaml"
)

// MediaTypeBuildRecord is the type of the referrer that says how a build got its inputs, and of its one file.
const MediaTypeBuildRecord = "application/vnd.kubectl-accel.build.v1+json"

// Annotations. The root also has blobstore.AnnotationBundle and the standard version annotation.
const (
	// AnnotationFormat, on the root, holds the format's version.
	AnnotationFormat = "kubectl-accel.dev/format"
	// AnnotationImage, on an entry of the root, names the image that it belongs to.
	AnnotationImage = "kubectl-accel.dev/image"
	// AnnotationWorkload, on a layer of the artifact, names the workload whose manifests it holds.
	AnnotationWorkload = "kubectl-accel.dev/workload"
)

// Limits on a bundle, beside those of package blobstore.
const (
	// MaxEntries bounds the manifests in one index, and the layers in one manifest.
	MaxEntries = 1024
	// MaxPieces bounds all manifests and blobs together.
	MaxPieces = 20_000
	// MaxJSONSize bounds the lock, and the recipe.
	MaxJSONSize = 4 << 20
	// MaxDepth bounds chains of attachments, and indexes inside them.
	MaxDepth = 8
)
