package graph

import (
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// MediaTypeSBOM is that of the SBOM, and the artifact type of the referrer that holds it.
const MediaTypeSBOM = "application/spdx+json"

// CheckSBOM fails if another SBOM has taken the place of the one that the lock names.
// It allows a copy that has none, as other tools make it, and further SBOMs beside the right one.
func (t *Tree) CheckSBOM() error {
	other := slices.IndexFunc(t.Attachments, func(p *blobstore.Piece) bool {
		return p.Subject == t.Root.Digest && p.ArtifactType == MediaTypeSBOM
	})
	if t.graph.sbom == "" || other < 0 || len(t.SBOM()) > 0 {
		return nil
	}
	return fmt.Errorf("the SBOM that the lock names (%.19s) is missing, and the referrer %s holds another one",
		t.graph.sbom, t.Attachments[other].Digest)
}
