package bundle

import "github.com/opencontainers/go-digest"

// SBOM identifies a bundle's bill of materials, an SPDX document. The document is a referrer
// of the root, so only this entry of the lock brings it under the root's digest and signature.
type SBOM struct {
	Digest digest.Digest `json:"digest" since:"1"`
	Size   int64         `json:"size" since:"1"`
}
