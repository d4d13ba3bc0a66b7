package clusterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Status is how a cluster's store stands.
type Status struct {
	Node string `json:"node"`
	// Address is where each node pulls from.
	Address string `json:"address"`
	// Size is the bytes of its blobs.
	Size int64 `json:"size"`
	// State is Ready, Incomplete, Down or Lost.
	State string `json:"state"`
	// Message gives the cause and the next step, unless it is Ready.
	Message string `json:"message,omitempty"`
	// Insecure says that it serves anyone by plain HTTP, until the next install upgrades it.
	Insecure bool `json:"insecure,omitempty"`
}

// Ailing reports whether there is a store from which nodes cannot pull every installed bundle.
func (s *Status) Ailing() bool { return s != nil && s.Message != "" }

func (s *Status) String() string {
	line := fmt.Sprintf("Store (the registry inside the cluster): %s, %s on %s, pulled from %s",
		s.State, humanize.Bytes(uint64(s.Size)), cmp.Or(s.Node, "no node"), s.Address)
	if s.Ailing() {
		line += "\n  " + s.Message
	}
	if s.Insecure {
		line += "\n  It answers anyone who reaches its port, without encryption: 'kubectl accel install' upgrades it. " +
			"The upgrade itself restarts no workload"
	}
	return text.Printable(line)
}

// Inspect returns the store's status, or nil if the cluster has none and needs none. It only reads.
func Inspect(ctx context.Context, c *cluster.Cluster, histories map[string]record.History) (*Status, error) {
	s, err := Load(ctx, c, Options{})
	if apierrors.IsForbidden(err) && len(kept(histories)) == 0 {
		return nil, nil // A user who cannot read the store has no bundle that needs it.
	}
	if err != nil {
		return nil, err
	}
	lacking := s.Lacking(histories)
	if s.state.Node == "" && len(lacking) == 0 {
		return nil, nil
	}
	status := &Status{Node: s.state.Node, Address: s.loopback(), Size: s.state.Size, State: "Ready"}
	if status.Insecure, err = s.Insecure(ctx); err != nil {
		return nil, err
	}
	switch _, err := s.serverPodName(ctx, health.IsUp); {
	case errors.Is(err, ErrLost):
		status.State, status.Message = "Lost", err.Error()
	case errors.Is(err, errNotRunning):
		status.State, status.Message = "Down", err.Error()
	case err != nil:
		return nil, err
	case len(lacking) > 0:
		status.State, status.Message = "Incomplete", Refill(lacking)
	}
	return status, nil
}

// Refill says what to do about bundles that the store lacks.
func Refill(lacking []string) string {
	return fmt.Sprintf("the store lacks %s, so a node that loses those images cannot pull them: "+
		"give each of these bundles to 'kubectl accel install' again", strings.Join(lacking, " and "))
}
