package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/inventory"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Exported is the Fleet file of a cluster.
type Exported struct {
	Text []byte
	// Warnings word what the user must know about the file.
	Warnings []string
}

// exporter writes one file.
type exporter struct {
	state       *state
	suspicion   *redact.Suspicion
	showSecrets bool
	// hidden names what is kept.
	hidden, warnings []string
}

// Export returns the file of the named bundles, or of all. It needs no other file, and its install changes nothing.
// Unless showSecrets is set, whatever may be confidential stays in the cluster, and the file only refers to it.
func Export(ctx context.Context, c *cluster.Cluster, names []string, showSecrets bool) (*Exported, error) {
	state, err := readState(ctx, c, names)
	if err != nil {
		return nil, err
	}
	return export(state, showSecrets)
}

func export(state *state, showSecrets bool) (*Exported, error) {
	x := &exporter{state: state, suspicion: redact.NewSuspicion(), showSecrets: showSecrets}
	for _, name := range state.withdrawn {
		x.warn("%s is left out, because it was rolled back to another installer's DaemonSets", name)
	}
	fleet := Fleet{APIVersion: recipe.APIVersion, Kind: Kind, Registry: commonPrefix(state.revisions)}
	var comments []string
	for _, rev := range state.revisions {
		b, err := x.bundle(rev, fleet.Registry)
		if err != nil {
			return nil, fmt.Errorf("revision %d of %s: %w", rev.Number, rev.Content.Name(), err)
		}
		fleet.Bundles, comments = append(fleet.Bundles, b), append(comments, describe(rev, b.Source))
	}
	fleet.StoreNode, fleet.StoreImage = state.store.Node, state.store.Image
	if state.store.Port != install.DefaultStorePort {
		fleet.StorePort = state.store.Port
	}
	if len(x.hidden) > 0 {
		x.warn("the file says %s instead of data that may be confidential (%s), so it works only on this cluster; to print that data, "+
			"use --show-secrets",
			kept, text.SomeOf(x.hidden))
	}
	out, err := encode(&fleet, comments)
	return &Exported{Text: out, Warnings: x.warnings}, err
}

func (x *exporter) warn(format string, args ...any) {
	x.warnings = append(x.warnings, fmt.Sprintf(format, args...))
}

// commonPrefix returns the prefix under which every bundle was copied to its own name, or "".
func commonPrefix(revisions []*record.Revision) string {
	var prefixes []string
	for _, rev := range revisions {
		prefix, named := strings.CutSuffix(rev.Settings.Source.PushRepository, "/"+rev.Content.Name())
		if !named || !rev.Settings.Source.Mirrored {
			return ""
		}
		prefixes = append(prefixes, prefix)
	}
	if len(slices.Compact(prefixes)) != 1 {
		return ""
	}
	return prefixes[0]
}

// describe words a bundle for whoever reads its digest in the file.
func describe(rev *record.Revision, source string) string {
	comment := text.Line(rev.Content.Name() + " " + rev.Content.Lock.Version)
	if strings.HasPrefix(source, rev.Content.Name()+"@") {
		comment += ", as this cluster holds it. To upgrade, or to use another cluster, give the bundle's file or its built-in name."
	}
	return comment
}

func (x *exporter) bundle(rev *record.Revision, prefix string) (Bundle, error) {
	settings, name := &rev.Settings, rev.Content.Name()
	src := settings.Source
	b := Bundle{
		Source: name + "@" + rev.Content.Digest, Pull: Pull{PullSecret: src.PullSecret, FromLogin: src.FromLogin},
		Selector: strictyaml.Setting(settings.Scope.Selector),
	}
	if rev.Verified() {
		b.Key = settings.Key
	} else if settings.Key != "" {
		x.warn("%s was rolled back to a bundle that was installed before its key was set, so the file has no key; "+
			"upgrades still need the key", name)
	}
	if !src.InCluster && !settings.Unverified {
		loc, err := bundle.ParseLocation("oci://" + src.PushRepository + "@" + rev.Content.Digest)
		if err != nil {
			return b, err
		}
		b.Source = loc.String()
	}
	if src.Mirrored && prefix == "" {
		b.Repository = src.PushRepository
	}
	if host := hostOf(src.Repository); !src.InCluster && (host != hostOf(src.PushRepository) || registry.IsLoopback(host)) {
		b.NodeAddress = host
	}
	if rev.State != record.RevisionDeployed {
		x.warn("revision %d of %s is %s, so 'kubectl accel diff' will show the changes that remain", rev.Number, name, rev.State)
	}
	if settings.Scope.Inventory != "" {
		b.Inventory = x.inventory(rev)
	}
	values := map[string]string{}
	maps.Copy(values, settings.BuildValues)
	maps.Copy(values, settings.Values)
	secret := rev.SecretValues()
	b.Settings = x.settings(record.Pool{Values: values, Args: settings.Overrides.Args, Resources: settings.Overrides.Resources}, secret)
	for _, pool := range settings.Pools {
		b.Pools = append(b.Pools, Pool{Name: pool.Name, Selector: strictyaml.Setting(pool.Selector), Settings: x.settings(pool, secret)})
	}
	for _, toleration := range settings.Overrides.Tolerations {
		b.Tolerations = append(b.Tolerations, Toleration(toleration))
	}
	var err error
	if b.Patches, err = x.patches(rev); err != nil {
		return b, err
	}
	b.Objects, err = x.objects(rev)
	return b, err
}

// inventory lists the nodes that the revision's inventory named. Its file, which holds passwords, never reached the cluster.
func (x *exporter) inventory(rev *record.Revision) *Inventory {
	inv := new(Inventory)
	for _, node := range x.state.nodes {
		rec, err := record.ReadNode(node, rev.Content.Name())
		if err != nil {
			x.warn("%s is left out of the inventory: %v", node.Name, err)
			continue
		}
		if rec.Inventory == rev.Settings.Scope.Inventory && slices.Contains(rec.Roles, inventory.Master) {
			inv.Master = append(inv.Master, node.Name)
		}
		if rec.Inventory == rev.Settings.Scope.Inventory && slices.Contains(rec.Roles, inventory.Worker) {
			inv.Worker = append(inv.Worker, node.Name)
		}
	}
	if len(inv.Master)+len(inv.Worker) == 0 {
		x.warn("the cluster has none of the nodes in the inventory of %s; fill in the inventory, or remove the key", rev.Content.Name())
	}
	return inv
}

// hides reports whether something is kept from the file, and notes it if so.
func (x *exporter) hides(confidential bool, what string) bool {
	if confidential && !x.showSecrets {
		x.hidden = append(x.hidden, what)
	}
	return confidential && !x.showSecrets
}

// settings writes those of a bundle or a pool. secret names the values that reach a Secret or a file on the nodes.
func (x *exporter) settings(pool record.Pool, secret []string) Settings {
	s := Settings{Values: map[string]strictyaml.Setting{}, Args: map[string][]string{}, Resources: map[string]Resources{}}
	for _, name := range slices.Sorted(maps.Keys(pool.Values)) {
		s.Values[name] = strictyaml.Setting(pool.Values[name])
		if x.hides(slices.Contains(secret, name) || x.suspicion.Holds(name, pool.Values[name]), "value "+name) {
			s.Values[name] = kept
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(pool.Args)) {
		for _, arg := range pool.Args[workload] {
			flag, value, _ := strings.Cut(arg, "=")
			if x.hides(x.suspicion.Holds(flag, value), "flag "+flag) {
				arg = flag + "=" + kept
			}
			s.Args[workload] = append(s.Args[workload], arg)
		}
	}
	amounts := func(list corev1.ResourceList) map[corev1.ResourceName]string {
		written := map[corev1.ResourceName]string{}
		for name, quantity := range list {
			written[name] = quantity.String()
		}
		return written
	}
	for workload, resources := range pool.Resources {
		s.Resources[workload] = Resources{Requests: amounts(resources.Requests), Limits: amounts(resources.Limits)}
	}
	return s
}

// writtenPatch is a patch in the form of a kustomization's entry.
type writtenPatch struct {
	Target record.PatchTarget `json:"target"`
	Patch  json.RawMessage    `json:"patch"`
}

func (x *exporter) patches(rev *record.Revision) ([]strictyaml.Raw, error) {
	var parts []strictyaml.Raw
	confidential := confidentialPatches(rev)
	for _, patch := range rev.Settings.Overrides.Patches {
		written := writtenPatch{patch.Target, patch.Body}
		if x.hides(confidential(&patch), "patch "+patch.Origin) {
			written.Patch = json.RawMessage(strconv.Quote(kept))
		}
		part, err := rawOf(&written)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func siteObjects(rev *record.Revision) ([]*unstructured.Unstructured, error) {
	if rev.Content.Site() == (record.Site{}) {
		return nil, nil
	}
	return render.ParseObjects("its objects", rev.Content.Site().YAML())
}

func (x *exporter) objects(rev *record.Revision) ([]strictyaml.Raw, error) {
	objects, err := siteObjects(rev)
	if err != nil {
		return nil, err
	}
	var parts []strictyaml.Raw
	for _, obj := range objects {
		part, err := rawOf(obj)
		if err != nil {
			return nil, err
		}
		if ref := record.RefTo(obj); x.hides(ref.IsSecret() || holdsCredential(x.suspicion, "", part.Node), ref.String()) {
			s := stub{APIVersion: ref.APIVersion, Kind: ref.Kind, Data: kept}
			s.Metadata.Name, s.Metadata.Namespace = ref.Name, ref.Namespace
			if part, err = rawOf(&s); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part)
	}
	return parts, nil
}
