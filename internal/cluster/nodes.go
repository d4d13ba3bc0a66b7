package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Nodes lists the nodes by name, each slimmed to what the plugin reads.
func (c *Cluster) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	nodes, _, err := c.listNodes(ctx)
	return nodes, err
}

func (c *Cluster) listNodes(ctx context.Context) (nodes []*corev1.Node, version string, err error) {
	version, err = eachItem(ctx, c.Client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) error {
		nodes = append(nodes, slimNode(node))
		return nil
	})
	if err != nil {
		return nil, "", fmt.Errorf("listing the nodes: %w", err)
	}
	return nodes, version, nil
}

func slimNode(node *corev1.Node) *corev1.Node {
	slim := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
			Labels: node.Labels, Annotations: node.Annotations,
		},
		Spec: corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status: corev1.NodeStatus{
			Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable,
			Addresses: node.Status.Addresses, NodeInfo: node.Status.NodeInfo,
		},
	}
	maps.DeleteFunc(slim.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, record.Prefix) })
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			slim.Status.Conditions = []corev1.NodeCondition{condition}
		}
	}
	for _, image := range node.Status.Images {
		if slices.ContainsFunc(image.Names, func(name string) bool { return strings.Contains(name, "pause") }) {
			slim.Status.Images = append(slim.Status.Images, image)
		}
	}
	return slim
}

// NodePatch changes a node's labels and annotations. A nil value removes its key.
type NodePatch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// PatchNode sends a merge patch. An apply would recreate a node that was deleted.
func (c *Cluster) PatchNode(ctx context.Context, name string, patch NodePatch) error {
	body, err := json.Marshal(struct {
		Metadata NodePatch `json:"metadata"`
	}{patch})
	if err != nil {
		return err
	}
	err = c.Write(ctx, func() error {
		// The answer is the whole node, which nobody reads.
		return c.Client.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(name).
			Param("fieldManager", record.ManagedBy).Body(body).Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("updating node %s: %w", name, err)
	}
	return nil
}

// WriteRecord writes a bundle's record on a node, and changes labels in the same request.
func (c *Cluster) WriteRecord(ctx context.Context, node, bundle string, rec record.Node, labels map[string]*string) error {
	return c.PatchNode(ctx, node, NodePatch{
		Labels:      rec.Switches.Follow(labels),
		Annotations: map[string]*string{record.NodeAnnotation(bundle): new(rec.Encode())},
	})
}

// AskForReport makes a node's kubelet write its status at its next check, which it otherwise
// does only on a change, or after minutes. The change is to the message of the Ready condition,
// which nothing acts on, and which the kubelet puts right with that very write.
func (c *Cluster) AskForReport(ctx context.Context, node string) error {
	const patch = `{"status": {"conditions": [{"type": "Ready", "message": "kubectl accel waits for the kubelet's next report"}]}}`
	err := c.Write(ctx, func() error {
		_, err := c.Client.CoreV1().Nodes().PatchStatus(ctx, node, []byte(patch))
		return err
	})
	if err != nil {
		return fmt.Errorf("asking node %s for its status: %w", node, err)
	}
	return nil
}
