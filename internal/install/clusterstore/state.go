// Package clusterstore runs a registry inside a cluster that has none.
//
// One node keeps the blobs in a folder and serves the images among them at its own
// address, by mutual TLS. A forwarder on each node repeats that on loopback, from where
// runtimes pull with no configuration. Both are the node agent, which arrives in
// ConfigMaps and runs on an image that the node already has, so nothing of the
// store is ever pulled from it. The plugin writes to it through exec.
package clusterstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/nodelabel"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// DefaultPort is outside the ranges of node ports and of ephemeral ports.
const DefaultPort = 5731

const (
	// name is that of the store's record, its service account and its DaemonSet.
	name     = "accel-store"
	stateKey = "store.json"
	// stateFormat 2 is a store with a key. A plugin that knows only 1 refuses it, and so cannot take its TLS away.
	stateFormat = 2

	// partLabel marks the store's objects, with one of the parts below.
	partLabel = record.Prefix + "store-part"
	// templateLabel holds the hash of a DaemonSet's pod template, on it and on its pods.
	templateLabel = record.Prefix + "store-template"
	// keyLabel holds the hash of the certificate that a pod was started with.
	keyLabel = record.Prefix + "store-certificate"
	// baseLabel places a forwarder on a node. It holds the hash of the node's [base].
	baseLabel = nodelabel.StoreBase
)

// The values of partLabel.
const (
	partRecord    = "record"
	partAgent     = "agent"
	partServer    = "server"
	partForwarder = "forwarder"
	partRemover   = "remover"
)

// residents selects the pods of the store's DaemonSets.
const residents = partLabel + " in (" + partServer + "," + partForwarder + ")"

// state is what the cluster remembers of its store. It is a stored format.
type state struct {
	FormatVersion int `json:"formatVersion"`
	// Node keeps the data.
	Node string `json:"node,omitempty"`
	Port int    `json:"port,omitempty"`
	// Base is what the server runs on there.
	Base base `json:"base,omitzero"`
	// Image is the user's choice of an image to run on.
	Image string `json:"image,omitempty"`
	// Filled says that blobs have been sent, or have begun to be.
	Filled bool `json:"filled,omitempty"`
	// Former lists the nodes that kept data once, and have yet to hand it over and be cleared of it.
	Former []string `json:"former,omitempty"`
	// Agents holds the program of the store's pods, by architecture.
	Agents map[string]agent `json:"agents,omitempty"`
	// Bases holds what nodes run it on, by the value of their baseLabel.
	Bases map[string]base `json:"bases,omitempty"`
	// Holds lists the digests of the bundles that the store had in full when it was last asked.
	Holds []string `json:"holds,omitempty"`
	// Attached holds the bundles' signatures and other referrers, by the bundle's digest.
	Attached map[string][]attachment `json:"attached,omitempty"`
	// Size is the bytes of the store's blobs when it was last asked.
	Size int64 `json:"size,omitempty"`
}

// Options are the user's choices. The zero value keeps those of an existing store, or else picks.
type Options struct {
	// Node is to keep the data.
	Node string
	// Port is the one that the store takes on its node, and on every node's loopback.
	Port int
	// Image is one that every node has, to run on in place of its pause image.
	Image string
	// Timeout bounds the start of the store's pods.
	Timeout time.Duration
	// Note is told what is being done, Warn what the user must look into, and Progress of the blobs. Any may be nil.
	Note, Warn func(message string)
	Progress   func(bundle.Event)
}

// Store is the store of one cluster, which need not exist yet. All that changes it needs the cluster's lease.
type Store struct {
	cluster *cluster.Cluster
	opts    Options
	state   state
	// saved is the record as the cluster has it, or "" if it has none.
	saved string
}

// Load reads the store's record. It changes nothing.
func Load(ctx context.Context, c *cluster.Cluster, opts Options) (*Store, error) {
	s := &Store{cluster: c, opts: opts}
	found, err := c.Client.CoreV1().ConfigMaps(record.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		s.state, err = newState(), nil
	case err == nil:
		s.saved = found.Data[stateKey]
		s.state, err = decodeState(s.saved)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the store's record, ConfigMap %s/%s: %w", record.Namespace, name, err)
	}
	return s, nil
}

func decodeState(text string) (state, error) {
	var head struct{ FormatVersion int }
	if json.Unmarshal([]byte(text), &head) == nil && head.FormatVersion > stateFormat {
		return state{}, fmt.Errorf("it has format %d but this version of kubectl accel knows %d: upgrade kubectl accel",
			head.FormatVersion, stateFormat)
	}
	st := newState()
	err := json.Unmarshal([]byte(text), &st)
	if err == nil && (st.Agents == nil || st.Bases == nil || st.Attached == nil) {
		err = errors.New("a field is null")
	}
	if err != nil {
		return state{}, fmt.Errorf("it is damaged (%w): delete it, and install each bundle again", err)
	}
	return st, nil
}

func newState() state {
	return state{FormatVersion: stateFormat, Agents: map[string]agent{}, Bases: map[string]base{}, Attached: map[string][]attachment{}}
}

// Exists reports whether the cluster has a store, or what a killed run left of one.
func (s *Store) Exists() bool { return s.saved != "" }

// Node names the node that keeps the store's data. It is empty if there is no store.
func (s *Store) Node() string { return s.state.Node }

// Choices returns the node, the port and the image that the store has.
func (s *Store) Choices() Options {
	return Options{Node: s.state.Node, Port: s.state.Port, Image: s.state.Image}
}

func (s *Store) port() int { return cmp.Or(s.opts.Port, s.state.Port, DefaultPort) }

// Repository is where nodes pull a bundle's images from.
func (s *Store) Repository(bundleName string) string { return s.loopback() + "/" + bundleName }

func (s *Store) loopback() string { return fmt.Sprintf("127.0.0.1:%d", s.port()) }

// Holds reports whether the store had the bundle in full when it was last asked.
func (s *Store) Holds(digest string) bool { return slices.Contains(s.state.Holds, digest) }

// save writes the record, if it changed. It comes before whatever it describes, so that all can be found again.
func (s *Store) save(ctx context.Context) error {
	data, err := json.Marshal(s.state)
	if err != nil || string(data) == s.saved {
		return err
	}
	configMaps := s.cluster.Client.CoreV1().ConfigMaps(record.Namespace)
	object := &corev1.ConfigMap{ObjectMeta: meta(name, partRecord), Data: map[string]string{stateKey: string(data)}}
	_, err = configMaps.Update(ctx, object, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, object, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the store's record: %w", err)
	}
	s.saved = string(data)
	return nil
}

func meta(name, part string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: record.Namespace, Labels: map[string]string{partLabel: part}}
}

func (s *Store) note(format string, args ...any) {
	if s.opts.Note != nil {
		s.opts.Note(fmt.Sprintf(format, args...))
	}
}

func (s *Store) warn(format string, args ...any) {
	if s.opts.Warn != nil {
		s.opts.Warn(fmt.Sprintf(format, args...))
	}
}

// Rights lists what running the store takes, beside the rights of any install.
func Rights() []cluster.Right {
	return []cluster.Right{
		{Verbs: []string{"get", "list", "create", "update", "delete"}, Resource: "configmaps", Namespace: record.Namespace},
		{Verbs: []string{"get", "create", "update", "delete"}, Resource: "secrets", Namespace: record.Namespace},
		{Verbs: []string{"list", "create", "patch", "delete"}, Resource: "daemonsets.apps", Namespace: record.Namespace},
		{Verbs: []string{"get", "create", "delete"}, Resource: "serviceaccounts", Namespace: record.Namespace},
		{Verbs: []string{"list", "watch", "create", "delete", "deletecollection"}, Resource: "pods", Namespace: record.Namespace},
		{Verbs: []string{"get", "create"}, Resource: "pods/exec", Namespace: record.Namespace},
	}
}
