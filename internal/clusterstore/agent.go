package clusterstore

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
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
	// Bundle names the bundle that it came from.
	Bundle string `json:"bundle"`
	// Layer is the hex digest of the layer.
	Layer string `json:"layer"`
	Parts int    `json:"parts"`
	// Offset and Size locate the program in the unpacked layer, since a node may have no tar.
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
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
		if len(p.Children) != 2 || p.Children[1].Size > maxAgentLayer { // a config and a layer
			return agent{}, nil, fmt.Errorf("the agent's image for %s is not one layer of at most %d bytes", arch, maxAgentLayer)
		}
		r, err := p.Children[1].Open(ctx, 0)
		if err != nil {
			return agent{}, nil, fmt.Errorf("%s: %w", p.Children[1], err)
		}
		defer r.Close()
		layer, err := io.ReadAll(r)
		if err != nil {
			return agent{}, nil, fmt.Errorf("%s: %w", p.Children[1], err)
		}
		a, err := locateAgent(layer)
		a.Bundle, a.Layer = b.Lock.Name, p.Children[1].Digest.Encoded()
		return a, layer, err
	}
	return agent{}, nil, fmt.Errorf("the bundle has no agent for linux/%s", arch)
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

// publishedParts lists the agents' ConfigMaps without reading them.
func (s *Store) publishedParts(ctx context.Context) ([]string, error) {
	client, err := metadata.NewForConfig(s.cluster.Config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(record.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: partLabel + "=" + partAgent})
	if err != nil {
		return nil, fmt.Errorf("listing the store's ConfigMaps: %w", err)
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	return names, nil
}

// provideAgents sees to it that ConfigMaps hold an agent for each architecture.
// One that is there stays, unless outdated says otherwise.
func (s *Store) provideAgents(ctx context.Context, archs []string, source func() (*bundle.Bundle, error), outdated func(agent) bool) error {
	published, err := s.publishedParts(ctx)
	if err != nil {
		return err
	}
	absent := func(part string) bool { return !slices.Contains(published, part) }
	for _, arch := range archs {
		if current, ok := s.state.Agents[arch]; ok && !outdated(current) && !slices.ContainsFunc(current.partNames(), absent) {
			continue
		}
		b, err := source()
		if err != nil {
			return err
		}
		a, layer, err := readAgent(ctx, b, arch)
		if err != nil {
			// A delta leaves out an agent that has not changed, and the one at work will do in any case.
			if current, ok := s.state.Agents[arch]; ok && !slices.ContainsFunc(current.partNames(), absent) {
				continue
			}
			return fmt.Errorf("reading the node agent from %s: %w", b.Lock.Name, err)
		}
		s.state.Agents[arch] = a
		if err := s.save(ctx); err != nil {
			return err
		}
		for i, part := range a.partNames() {
			if !absent(part) {
				continue
			}
			_, err := s.cluster.Client.CoreV1().ConfigMaps(record.Namespace).Create(ctx, &corev1.ConfigMap{
				ObjectMeta: meta(part, partAgent),
				Immutable:  new(true), // so kubelets do not watch it
				BinaryData: map[string][]byte{fmt.Sprintf("%02d", i): layer[i*partSize : min((i+1)*partSize, len(layer))]},
			}, metav1.CreateOptions{})
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return fmt.Errorf("putting the node agent into ConfigMaps: %w", err)
			}
		}
	}
	return nil
}

// dropParts removes the ConfigMaps of agents that the record no longer has.
func (s *Store) dropParts(ctx context.Context) error {
	published, err := s.publishedParts(ctx)
	if err != nil {
		return err
	}
	var wanted []string
	for _, a := range s.state.Agents {
		wanted = append(wanted, a.partNames()...)
	}
	return s.deleteParts(ctx, slices.DeleteFunc(published, func(part string) bool { return slices.Contains(wanted, part) }))
}

func (s *Store) deleteParts(ctx context.Context, parts []string) error {
	for _, part := range parts {
		if err := ignoreAbsent(s.cluster.Client.CoreV1().ConfigMaps(record.Namespace).Delete(ctx, part, metav1.DeleteOptions{})); err != nil {
			return fmt.Errorf("removing ConfigMap %s/%s: %w", record.Namespace, part, err)
		}
	}
	return nil
}

func ignoreAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
