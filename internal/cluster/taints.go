package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// SetTaint puts a taint on a node, or takes off those with its key. It writes nothing if the node is so already.
func (c *Cluster) SetTaint(ctx context.Context, name string, taint corev1.Taint, present bool) error {
	// A patch replaces the whole list, so it names the version that it is based on.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return c.Write(ctx, func() error { return c.patchTaints(ctx, name, taint, present) })
	})
	if err != nil {
		return fmt.Errorf("changing taint %s of node %s: %w", taint.Key, name, err)
	}
	return nil
}

func (c *Cluster) patchTaints(ctx context.Context, name string, taint corev1.Taint, present bool) error {
	// A run has the right to list nodes, and need not have that to get one.
	nodes := c.Client.CoreV1().Nodes()
	found, err := nodes.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil {
		return err
	}
	if len(found.Items) == 0 {
		return apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return c.patchTaintsOf(ctx, &found.Items[0], taint, present)
}

// DropTaint takes the taints with a key off a node. It fails with a conflict unless the node is still just as given.
func (c *Cluster) DropTaint(ctx context.Context, node *corev1.Node, key string) error {
	if err := c.patchTaintsOf(ctx, node, corev1.Taint{Key: key}, false); err != nil {
		return fmt.Errorf("removing taint %s from node %s: %w", key, node.Name, err)
	}
	return nil
}

func (c *Cluster) patchTaintsOf(ctx context.Context, node *corev1.Node, taint corev1.Taint, present bool) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Spec struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == taint.Key })
	if had := len(patch.Spec.Taints) < len(node.Spec.Taints); had == present {
		return nil
	}
	if present {
		patch.Spec.Taints = append(patch.Spec.Taints, taint)
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: record.ManagedBy})
	return err
}
