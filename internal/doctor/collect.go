package doctor

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Collect writes a support archive, a gzipped tar: the findings, the status, the
// nodes, and each bundle's revisions, DaemonSets and a sample of its pods with their logs.
// It holds no Secret and no patch, and what may be a credential is hidden.
func (d *Doctor) Collect(ctx context.Context, w io.Writer, findings []Finding) error {
	c := &collection{scrubber: newScrubber(), files: map[string]string{}}
	err := errors.Join(addJSON(c, "findings.json", findings), addJSON(c, "status.json", d.Report), addJSON(c, "nodes.json", d.Snapshot.Nodes))
	if err != nil {
		return err
	}
	for i := range d.Report.Bundles {
		if err := c.addBundle(ctx, &exam{Doctor: d, bundle: &d.Report.Bundles[i]}); err != nil {
			return err
		}
	}
	return c.write(w)
}

// collection holds the files until all that must be hidden is known.
type collection struct {
	*scrubber
	files map[string]string
}

func addJSON[T any](c *collection, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	c.files[name] = string(data) + "\n"
	return err
}

func (c *collection) addBundle(ctx context.Context, e *exam) error {
	name := e.bundle.Name
	var public string
	var revisions []record.Revision
	for _, rev := range e.Snapshot.Histories[name] {
		// The site's objects are stored with the bundle, but they are the user's text.
		content, err := json.Marshal(rev.Content.WithSite(record.Site{}))
		if err != nil {
			return err
		}
		public += string(content)
	}
	for _, rev := range e.Snapshot.Histories[name] {
		shown := record.Revision{
			Number: rev.Number, State: rev.State, Time: rev.Time, RollbackTo: rev.RollbackTo, Objects: rev.Objects,
			Settings: c.hideSettings(rev.Settings, public), Adopted: c.hideDaemonSets(rev.Adopted, public),
		}
		shown.Content.Digest, shown.Content.Recipe.Version = rev.Content.Digest, rev.Content.Recipe.Version
		revisions = append(revisions, shown)
	}
	sets, err := e.daemonSets(ctx)
	if err != nil {
		return err
	}
	pods, err := e.sample(ctx, sets)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		text := fmt.Sprintf("node: %s\n", pod.Spec.NodeName)
		for _, reason := range e.kubeletReasons(ctx, pod) {
			text += "kubernetes: " + reason + "\n"
		}
		c.files[fmt.Sprintf("%s/logs/%s_%s.log", name, pod.Namespace, pod.Name)] = text + "\n" + e.podLog(ctx, pod)
	}
	return errors.Join(
		addJSON(c, name+"/revisions.json", revisions),
		addJSON(c, name+"/daemonsets.json", c.hideDaemonSets(sets, public)),
		addJSON(c, name+"/pods.json", pods),
		ctx.Err(),
	)
}

func (c *collection) hideDaemonSets(sets []appsv1.DaemonSet, public string) []appsv1.DaemonSet {
	var shown []appsv1.DaemonSet
	for i := range sets {
		ds := &sets[i]
		shown = append(shown, appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: ds.Name, Namespace: ds.Namespace, Labels: ds.Labels, CreationTimestamp: ds.CreationTimestamp},
			Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: c.hidePod(&ds.Spec.Template.Spec, public)}},
			Status:     ds.Status,
		})
	}
	return shown
}

// sample returns the pods that an examination looks into, and as many of the host Jobs' failed pods.
func (e *exam) sample(ctx context.Context, sets []appsv1.DaemonSet) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	for _, w := range e.wards(sets) {
		pods = append(pods, w.pods[:min(len(w.pods), sampleSize)]...)
	}
	limit := len(pods) + sampleSize
	failed := cluster.PodQuery{
		Namespace: record.Namespace, LabelSelector: record.Selector(e.bundle.Name), FieldSelector: "status.phase=Failed",
	}
	_, err := e.Cluster.EachPod(ctx, failed, func(pod *corev1.Pod) {
		if len(pods) < limit {
			pods = append(pods, cluster.SlimPod(pod))
		}
	})
	return pods, err
}

func (c *collection) write(w io.Writer) error {
	zip := gzip.NewWriter(w)
	archive := tar.NewWriter(zip)
	now := time.Now()
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		text := c.scrub(c.files[name])
		if err := archive.WriteHeader(&tar.Header{Name: "accel-support/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: now}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, text); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zip.Close())
}
