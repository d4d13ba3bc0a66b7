package doctor

import (
	"context"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// checkPolicies finds a NetworkPolicy of ours that lets nobody in, which is how metrics go missing in silence.
func (e *exam) checkPolicies(ctx context.Context) error {
	for _, ref := range e.latest.Objects {
		if ref.Kind != "NetworkPolicy" {
			continue
		}
		policy, err := e.Cluster.Client.NetworkingV1().NetworkPolicies(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", ref, err)
		}
		unmet, err := e.unmetPeers(ctx, policy)
		if err != nil {
			return fmt.Errorf("looking for the pods that %s admits: %w", ref, err)
		}
		if len(unmet) > 0 {
			e.add(Finding{
				Severity: Warning, Problem: "NoScraper",
				Cause: fmt.Sprintf("%s admits only pods labelled %s, and the cluster has none.", ref, strings.Join(unmet, " or ")),
				Cure: "If you do not run a metrics scraper yet, do nothing. Otherwise, " +
					"give the scraper's labels with 'kubectl accel install --set'; 'kubectl accel inspect' lists the bundle's values.",
			})
		}
	}
	return nil
}

// unmetPeers returns the policy's pod selectors if they are all that it admits and none selects a pod.
func (e *exam) unmetPeers(ctx context.Context, policy *networkingv1.NetworkPolicy) ([]string, error) {
	var unmet []string
	for _, rule := range policy.Spec.Ingress {
		if len(rule.From) == 0 {
			return nil, nil
		}
		for _, peer := range rule.From {
			if peer.PodSelector == nil {
				return nil, nil
			}
			selector, err := metav1.LabelSelectorAsSelector(peer.PodSelector)
			if err != nil {
				return nil, err
			}
			namespace := policy.Namespace
			if peer.NamespaceSelector != nil {
				namespace = metav1.NamespaceAll
			}
			pods, err := e.Cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: 1})
			if err != nil || len(pods.Items) > 0 {
				return nil, err
			}
			unmet = append(unmet, selector.String())
		}
	}
	return unmet, nil
}
