package clusterstore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func forwarderName(baseHash string) string { return name + "-forwarder-" + baseHash }

// daemonSets returns, by name, the server's and a forwarder's for each base.
// The server's is a DaemonSet too, since its pod belongs to one node whatever happens there.
func (s *Store) daemonSets(keeper *corev1.Node, key string) map[string]*appsv1.DaemonSet {
	address := addressOf(keeper, s.port())
	server := serverPod(s.state.Base, s.state.Agents[s.state.Base.Arch], address)
	server.Affinity = requireNode(corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{keeper.Name}},
	}})
	sets := map[string]*appsv1.DaemonSet{name: daemonSet(name, map[string]string{partLabel: partServer}, server, key)}
	for hash, b := range s.state.Bases {
		forwarder := forwarderPod(b, s.state.Agents[b.Arch], s.loopback(), address)
		forwarder.Affinity = requireNode(corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: baseLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{hash}},
			{Key: record.SkipLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"true"}},
		}})
		sets[forwarderName(hash)] = daemonSet(forwarderName(hash), map[string]string{partLabel: partForwarder, baseLabel: hash}, forwarder, key)
	}
	return sets
}

func requireNode(term corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}}
}

func daemonSet(name string, selector map[string]string, pod corev1.PodSpec, key string) *appsv1.DaemonSet {
	encoded, _ := json.Marshal(pod) // no field can fail to encode
	labels := maps.Clone(selector)
	labels[templateLabel], labels[keyLabel] = record.Hash(append(encoded, key...)), key
	return &appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: record.Namespace, Labels: labels},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
			// Writing a DaemonSet must restart nothing, so that switchTo can restart all pods at once.
			UpdateStrategy:       appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
			RevisionHistoryLimit: new(int32(0)),
		},
	}
}

// applyDaemonSets makes wanted the store's only DaemonSets. It writes only those that differ,
// and reports whether one of those was there before.
func (s *Store) applyDaemonSets(ctx context.Context, wanted map[string]*appsv1.DaemonSet) (rewritten bool, err error) {
	client := s.cluster.Client.AppsV1().DaemonSets(record.Namespace)
	live, err := s.cluster.DaemonSets(ctx, record.Namespace, partLabel)
	if err != nil {
		return false, err
	}
	current := map[string]string{}
	for i := range live {
		found := &live[i]
		current[found.Name] = found.Labels[templateLabel]
		if wanted[found.Name] == nil {
			if err := ignoreAbsent(client.Delete(ctx, found.Name, metav1.DeleteOptions{})); err != nil {
				return false, fmt.Errorf("removing DaemonSet %s/%s: %w", record.Namespace, found.Name, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		set := wanted[name]
		if current[name] == set.Labels[templateLabel] {
			continue
		}
		if err := s.applyDaemonSet(ctx, set); err != nil {
			return false, err
		}
		rewritten = rewritten || current[name] != ""
	}
	return rewritten, nil
}

func (s *Store) applyDaemonSet(ctx context.Context, set *appsv1.DaemonSet) error {
	// A dry run of the pod finds most refusals before the DaemonSet is made.
	trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: set.Name + "-", Labels: set.Labels}, Spec: set.Spec.Template.Spec}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := s.cluster.Client.CoreV1().Pods(record.Namespace).Create(ctx, trial, dryRun); err != nil {
		return health.RefusedAccount(record.Namespace, name, err.Error())
	}
	body, err := json.Marshal(set)
	if err != nil {
		return err
	}
	opts := metav1.PatchOptions{FieldManager: record.ManagedBy, Force: new(true)}
	if _, err := s.cluster.Client.AppsV1().DaemonSets(record.Namespace).Patch(ctx, set.Name, types.ApplyPatchType, body, opts); err != nil {
		return fmt.Errorf("applying DaemonSet %s/%s: %w", record.Namespace, set.Name, err)
	}
	return nil
}
