package clusterstore

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// agentChoice says which agent is wanted.
type agentChoice struct {
	// source opens the bundle to take it from. It returns nil if there is none to be had.
	source func() *bundle.Bundle
	// outdated says that an agent should give way to the bundle's.
	outdated func(agent) bool
	// own is set if the agent must speak TLS. It returns one that does.
	own func(ctx context.Context, arch string) (agent, []byte, error)
}

func (c agentChoice) fits(a agent) bool { return a.TLS || c.own == nil }

// choose returns the agent to run, and its layer if it is not the current one. current is nil if ConfigMaps hold none.
// The bundle's agent comes first, so that a plugin built from source needs no Go to install a bundle.
func (c agentChoice) choose(ctx context.Context, arch string, current *agent) (agent, []byte, error) {
	usable := current != nil && c.fits(*current)
	if usable && !c.outdated(*current) {
		return *current, nil, nil
	}
	if b := c.source(); b != nil {
		a, layer, err := readAgent(ctx, b, arch)
		switch {
		case err == nil && c.fits(a):
			return a, layer, nil
		case err != nil && current == nil: // a delta leaves out an agent that has not changed
			return agent{}, nil, fmt.Errorf("reading the node agent from %s: %w", b.Lock.Name, err)
		}
	}
	if usable {
		return *current, nil, nil
	}
	a, layer, err := c.own(ctx, arch)
	if err != nil {
		err = fmt.Errorf("none of the available bundles has an agent that can run the store over TLS, "+
			"so the store needs the agent of kubectl accel itself: %w", err)
	}
	return a, layer, err
}

// provideAgents sees to it that ConfigMaps hold an agent for each architecture.
func (s *Store) provideAgents(ctx context.Context, archs []string, choice agentChoice) error {
	published, err := s.publishedParts(ctx)
	if err != nil {
		return err
	}
	for _, arch := range archs {
		a, layer, err := choice.choose(ctx, arch, s.publishedAgent(arch, published))
		if err != nil {
			return err
		}
		// A record comes before the parts, so that they can be found, and names the agent only once it is whole.
		if !s.Exists() {
			if err := s.save(ctx); err != nil {
				return err
			}
		}
		for i, part := range a.partNames() {
			if slices.Contains(published, part) {
				continue
			}
			_, err := s.cluster.Client.CoreV1().ConfigMaps(record.Namespace).Create(ctx, &corev1.ConfigMap{
				ObjectMeta: meta(part, partAgent),
				Immutable:  new(true), // Kubelets do not watch an immutable ConfigMap.
				BinaryData: map[string][]byte{fmt.Sprintf("%02d", i): layer[i*partSize : min((i+1)*partSize, len(layer))]},
			}, metav1.CreateOptions{})
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return fmt.Errorf("putting the node agent into ConfigMaps: %w", err)
			}
		}
		s.state.Agents[arch] = a
	}
	return s.save(ctx)
}

// publishedAgent returns the recorded agent for an architecture, or nil unless all its parts are there.
func (s *Store) publishedAgent(arch string, published []string) *agent {
	a, ok := s.state.Agents[arch]
	if !ok || slices.ContainsFunc(a.partNames(), func(part string) bool { return !slices.Contains(published, part) }) {
		return nil
	}
	return &a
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
