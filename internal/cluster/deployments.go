package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deployments returns the Deployment of a name if there is one, or with no name all of the cluster's.
func (c *Cluster) Deployments(ctx context.Context, namespace, name string) ([]appsv1.Deployment, error) {
	client := c.Client.AppsV1().Deployments(namespace)
	if name == "" {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing Deployments: %w", err)
		}
		return list.Items, nil
	}
	one, err := client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []appsv1.Deployment{*one}, nil
}
