package clusterstore

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"path"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const (
	// partSize is just under what a ConfigMap holds.
	partSize = 1_000_000
	// maxAgentLayer and maxAgentSize are several times the real sizes. They keep a bad bundle out of etcd.
	maxAgentLayer = 24 * partSize
	maxAgentSize  = 96 << 20
)

// agent is the node agent for one architecture, as ConfigMaps hold it: its
// image's layer, unchanged, so that the store can take that blob from there too.
type agent struct {
	// Bundle names the bundle that it came from. It is empty for the plugin's own.
	Bundle string `json:"bundle"`
	// Layer is the hex digest of the layer.
	Layer string `json:"layer"`
	Parts int    `json:"parts"`
	// Offset and Size locate the program in the unpacked layer, since a node may have no tar.
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// TLS says that it can run the store. Any agent can survey a node, or clear it.
	TLS bool `json:"tls,omitempty"`
}

func (a agent) partNames() []string {
	names := make([]string, a.Parts)
	for i := range names {
		names[i] = fmt.Sprintf("%s-agent-%.16s-%02d", name, a.Layer, i)
	}
	return names
}

// readAgent takes the agent out of a bundle, checked against the bundle's digest.
func readAgent(ctx context.Context, b *bundle.Bundle, arch string) (agent, []byte, error) {
	tree, err := graph.Of(b).Walk(ctx)
	if err != nil {
		return agent{}, nil, err
	}
	manifest := agentManifest(b, arch)
	for _, p := range tree.Root.Children {
		if p.Digest.String() != manifest {
			continue
		}
		if len(p.Children) != 2 || p.Children[0].Size+p.Children[1].Size > maxAgentLayer { // a config and a layer
			return agent{}, nil, fmt.Errorf("the agent's image for %s is not one layer of at most %d bytes", arch, maxAgentLayer)
		}
		layer, err := readPiece(ctx, p.Children[1])
		if err != nil {
			return agent{}, nil, err
		}
		tls, err := speaksTLS(ctx, p.Children[0])
		if err != nil {
			return agent{}, nil, err
		}
		a, err := locateAgent(layer)
		a.Bundle, a.Layer, a.TLS = b.Lock.Name, p.Children[1].Digest.Encoded(), tls
		return a, layer, err
	}
	return agent{}, nil, fmt.Errorf("the bundle has no agent for linux/%s", arch)
}

func readPiece(ctx context.Context, p *blobstore.Piece) ([]byte, error) {
	r := p.Reader(ctx, nil)
	defer r.Close()
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	return content, nil
}

func speaksTLS(ctx context.Context, config *blobstore.Piece) (bool, error) {
	content, err := readPiece(ctx, config)
	if err != nil {
		return false, err
	}
	var image ocispec.Image
	if err := json.Unmarshal(content, &image); err != nil {
		return false, fmt.Errorf("%s: %w", config, err)
	}
	return image.Config.Labels[protocol.StoreTLSLabel] == "true", nil
}

// agentIndex returns the digest of the index of the agent's images, or "".
func agentIndex(b *bundle.Bundle) digest.Digest {
	for _, image := range b.Lock.Images {
		if image.Name == bundle.AgentImage {
			return image.Digest
		}
	}
	return ""
}

// agentManifest returns the digest of the agent's image for an architecture, or "".
func agentManifest(b *bundle.Bundle, arch string) string {
	for _, image := range b.Lock.Images {
		for _, p := range image.Platforms {
			if image.Name == bundle.AgentImage && p.Platform == "linux/"+arch {
				return p.Digest.String()
			}
		}
	}
	return ""
}

func locateAgent(layer []byte) (agent, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(layer))
	if err != nil {
		return agent{}, fmt.Errorf("unpacking the agent's layer: %w", err)
	}
	limited := &io.LimitedReader{R: unzipped, N: maxAgentSize}
	for archive := tar.NewReader(limited); ; {
		header, err := archive.Next()
		if err != nil {
			return agent{}, fmt.Errorf("looking for %s in the first %d bytes of the agent's layer: %w", protocol.AgentPath, maxAgentSize, err)
		}
		if header.Typeflag != tar.TypeReg || path.Join("/", header.Name) != protocol.AgentPath {
			continue
		}
		a := agent{Parts: (len(layer) + partSize - 1) / partSize, Offset: maxAgentSize - limited.N, Size: header.Size}
		sum := sha256.New()
		if _, err := io.CopyN(sum, archive, header.Size); err != nil {
			return agent{}, fmt.Errorf("reading the agent, which may have %d bytes: %w", maxAgentSize, err)
		}
		a.SHA256 = hex.EncodeToString(sum.Sum(nil))
		return a, nil
	}
}
