package install

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// discreet keeps a plan's secrets out of the nodes' records, which quote the logs of failed pods and which every reader sees.
type discreet struct {
	*cluster.Cluster
	hide *strings.Replacer
}

func newDiscreet(c *cluster.Cluster, p *checked) discreet {
	rev := p.in.Revision
	var secrets []string
	for _, name := range rev.SecretValues() {
		secrets = append(secrets, rev.Settings.Values[name])
		for _, pool := range rev.Settings.Pools {
			secrets = append(secrets, pool.Values[name])
		}
	}
	for _, obj := range p.plan.Objects {
		if record.RefTo(obj).IsSecret() {
			data, _, _ := unstructured.NestedStringMap(obj.Object, "data") // Rendering has checked it, and that it is base64.
			for encoded := range maps.Values(data) {
				decoded, _ := base64.StdEncoding.DecodeString(encoded)
				secrets = append(append(secrets, encoded), strings.Split(string(decoded), "\n")...)
			}
		}
	}
	// The longest go first, in case one secret holds another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	const shortest = 6 // Hiding shorter words would riddle the logs.
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortest {
			pairs = append(pairs, secret, record.Hidden)
		}
	}
	return discreet{c, strings.NewReplacer(pairs...)}
}

// WriteRecord is [cluster.Cluster.WriteRecord] with the secrets hidden.
func (d discreet) WriteRecord(ctx context.Context, node, bundle string, rec record.Node, labels map[string]*string) error {
	rec.Message = d.hide.Replace(rec.Message)
	return d.Cluster.WriteRecord(ctx, node, bundle, rec, labels)
}
