package bundle

import (
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// FormatVersion is the newest version of the bundle format. A bundle is written in the lowest version that covers what it uses.
const FormatVersion = graph.FormatVersion

// Names of the images that the build adds to those of the recipe.
const (
	// AgentImage holds the node agent, for every node architecture.
	AgentImage = "accel-agent"
	// PackagesImage holds the node agent and the host packages and files, if the bundle has any.
	PackagesImage = "accel-packages"
)

// Lock records exactly what a bundle holds. It has no local path, time or credential,
// and is the same whether an input was fetched or supplied.
type Lock struct {
	FormatVersion int        `json:"formatVersion"`
	Name          string     `json:"name"`
	Version       string     `json:"version"`
	Platforms     []string   `json:"platforms"`
	Images        []Image    `json:"images"`
	Packages      []Package  `json:"packages,omitempty"`
	HostFiles     []HostFile `json:"hostFiles,omitempty" since:"2"`
	Inputs        []Input    `json:"inputs,omitempty"`
	// BuiltBy is the version of kubectl accel that built the bundle. The first release leaves it empty.
	BuiltBy string `json:"builtBy,omitempty" since:"1"`
	// SBOM is nil in a bundle of the first release.
	SBOM *SBOM `json:"sbom,omitempty" since:"1"`
}

// Image is one image of a bundle.
type Image struct {
	// Name is what the workloads' manifests call the image.
	Name string `json:"name"`
	// Source is what the recipe names under "from". The image may have been supplied in a file.
	Source string `json:"source,omitempty"`
	// SourceDigest is the digest at Source, where narrowing or wrapping gave the image a new one.
	SourceDigest digest.Digest `json:"sourceDigest,omitempty"`
	// Digest and MediaType are those of Index.
	Digest    digest.Digest `json:"digest"`
	MediaType string        `json:"mediaType"`
	// Index is the image's multi-platform index, byte for byte.
	Index []byte `json:"index"`
	// Platforms lists the manifests that a node can run.
	Platforms []ImagePlatform `json:"platforms"`
}

// ImagePlatform is an image's manifest for one platform.
type ImagePlatform struct {
	// Platform is os/arch, with no variant: linux/amd64, linux/arm64.
	Platform string        `json:"platform"`
	Digest   digest.Digest `json:"digest"`
	// Size is the sum of the manifest, its config and its layers.
	Size int64 `json:"size"`
	// Origin is set only in a [Summary], and only for a "from" image.
	Origin Origin `json:"origin,omitzero" since:"1"`
}

// Package is a system package in [PackagesImage].
type Package struct {
	// Step names the recipe's host step that installs the package.
	Step string `json:"step"`
	// System is the operating system that it is for: ubuntu-22.04, el9.
	System   string `json:"system"`
	Platform string `json:"platform"`
	Name     string `json:"name"`
	Version  string `json:"version"`
	// Path is the file's place in the image.
	Path string `json:"path"`
	// Source is its name among the inputs. In a [Summary], and in a lock of the first release, a fetched package has its URL here.
	Source string        `json:"source"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
	// Origin is set only in a [Summary].
	Origin Origin `json:"origin,omitzero" since:"1"`
}

// HostFile is a file in [PackagesImage] that a runtime step puts on nodes.
type HostFile struct {
	// Step names the recipe's host step.
	Step     string `json:"step" since:"2"`
	Platform string `json:"platform" since:"2"`
	// Path is the file's place on the node.
	Path   string        `json:"path" since:"2"`
	Mode   recipe.Mode   `json:"mode" since:"2"`
	Size   int64         `json:"size" since:"2"`
	Digest digest.Digest `json:"digest" since:"2"`
}

// Source is the file's place in the image.
func (f HostFile) Source() string { return "/files/" + f.Step + f.Path }

// Input is a file or base image that went into the build.
type Input struct {
	Name string `json:"name"`
	// Source is the URL or image reference that the recipe gives for it, if any. The bytes may have been supplied in a file.
	Source string        `json:"source,omitempty"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
	// Pinned says that the recipe gives a checksum or a digest for it. A build refuses other bytes.
	Pinned bool `json:"pinned,omitempty" since:"1"`
	// Origin is set only in a [Summary].
	Origin Origin `json:"origin,omitzero" since:"1"`
}
