package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// openBundle opens a bundle, and refuses what is wrong with it or with the user's choices before the cluster is touched.
func openBundle(ctx context.Context, from bundle.Location, opts *Options) (*bundle.Bundle, error) {
	defer steptime.Begin(ctx, "open the bundle")()
	opts.forgetIfComplete()
	b, err := bundle.Open(ctx, from, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
	if err != nil {
		return nil, err
	}
	if _, err = b.Recipe.Resolve(recipe.StageInstall, opts.Values, nil); err == nil {
		_, err = overrides(record.Overrides{}, opts)
	}
	if err == nil {
		err = checkGivenPools(contentOf(b), opts)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func contentOf(b *bundle.Bundle) *record.Content {
	content := &record.Content{Digest: b.Digest.String(), Lock: b.Lock, Recipe: *b.Recipe, Manifests: map[string]string{}}
	for workload, manifests := range b.Manifests {
		content.Manifests[workload] = string(manifests)
	}
	return content
}

// request is what the user asks of an install or a discovery. The phases after [resolve] read it, and not the [Options].
type request struct {
	// rev has the content and the settings. Its number and its source are for [deliver] to settle.
	rev    record.Revision
	source source.Request
	// roles holds, by node, the groups of a new inventory. It is nil if the user gave none.
	roles map[string][]string
	// namesNodes says that the user gave a selector or an inventory, and scopeGiven that no part of the scope is remembered.
	namesNodes, scopeGiven bool
	// built says that the bundle was built for this run, and so took the defaults of its build values now.
	built                          bool
	adopt, overwriteLabels, atomic bool
	// forgets words the remembered settings that the run gives up.
	forgets []string
}

// resolve lays the user's choices over the remembered ones, and refuses those that do not fit the bundle.
// With no bundle it takes that of the latest revision.
func resolve(ctx context.Context, e *env, b *bundle.Bundle, opts *Options) (*request, error) {
	opts.forgetIfComplete()
	req := &request{
		source: opts.source(b), namesNodes: opts.Selector != nil || opts.Inventory != nil, built: opts.BuildValues != nil,
		adopt: opts.Adopt, overwriteLabels: opts.OverwriteLabels, atomic: opts.Atomic,
	}
	old := e.remembered()
	settings := old
	if b != nil {
		req.rev.Content = *contentOf(b)
		// The same bundle was built with the same values, wherever it is read from.
		if latest := e.history().Latest(); req.built || latest == nil || latest.Content.Digest != req.rev.Content.Digest {
			settings.BuildValues = withoutLogins(opts.BuildValues)
		}
	} else {
		req.rev.Content = e.history().Latest().Content
	}
	settings.Values = chooseValues(e, &req.rev.Content.Recipe, old.Values, opts)
	settings.Pools = choosePools(e, &req.rev.Content.Recipe, old.Pools, opts)
	var err error
	if req.rev.Content, err = chooseObjects(ctx, e, &req.rev.Content, opts); err != nil {
		return nil, err
	}
	if settings.Scope, req.roles, err = chooseScope(e, old.Scope, opts); err != nil {
		return nil, err
	}
	if settings.Key, err = chooseKey(old.Key, opts); err != nil {
		return nil, err
	}
	if settings.Overrides, err = overrides(old.Overrides, opts); err != nil {
		return nil, err
	}
	if err := checkRememberedKey(ctx, b, settings.Key, opts); err != nil {
		return nil, err
	}
	if err := e.supplier.Require(ctx, req.source); err != nil {
		return nil, err
	}
	if opts.Complete && settings.Key != "" && len(opts.PublicKey) == 0 {
		e.warn("%s was installed with a key, which is still checked although you gave no key; --drop-key forgets it", e.name)
	}
	// Only a run with neither a bundle nor a key has verified nothing.
	settings.Unverified = old.Unverified && settings.Key != "" && b == nil && len(opts.PublicKey) == 0
	req.rev.Settings, req.forgets = settings, forgotten(old, settings)
	req.scopeGiven = opts.Inventory != nil || opts.Selector != nil && settings.Scope.Inventory == ""
	// A revision that is too large to record is refused here, before the bundle is copied anywhere.
	if _, err := req.rev.Secret(); err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	// Making a renderer finds the overrides that fit no workload.
	if _, err := render.New(&req.rev); err != nil {
		return nil, err
	}
	return req, checkChosenPools(&req.rev, opts)
}

// source returns the choices of where a bundle goes. b is nil for the installed one.
func (o *Options) source(b *bundle.Bundle) source.Request {
	return source.Request{
		Bundle: b, Registry: o.Registry, Repository: o.Repository, NodeAddress: o.NodeAddress,
		PullSecret: o.PullSecret, FromLogin: o.PullSecretFromLogin, Afresh: o.Complete,
		Store: clusterstore.Options{Node: o.Store.Node, Port: o.Store.Port, Image: o.Store.Image},
	}
}

func chooseValues(e *env, r *recipe.Recipe, old map[string]string, opts *Options) map[string]string {
	values := map[string]string{}
	if !opts.ResetValues {
		maps.Copy(values, old)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.ContainsFunc(r.Values, func(v recipe.Value) bool { return v.Name == name && v.Stage == recipe.StageInstall }) {
			e.warn("value %s, which was set before, does not exist in this bundle and is dropped", name)
			delete(values, name)
		}
	}
	maps.Copy(values, opts.Values)
	return values
}

func withoutLogins(values map[string]string) map[string]string {
	values = maps.Clone(values)
	for name, setting := range values {
		values[name] = redact.URL(setting)
	}
	return values
}

// forgotten words the remembered values and the key that a run gives up.
func forgotten(old, now record.Settings) []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(old.Values)), func(name string) bool { _, kept := now.Values[name]; return kept })
	list := append(withAction(nil, "forget the setting of", names), forgottenPools(&old, &now)...)
	switch {
	case old.Key == "" || old.Key == now.Key:
	case now.Key == "":
		list = append(list, "forget the key that bundles must be signed with")
	default:
		list = append(list, "replace the key that bundles must be signed with")
	}
	return list
}

func overrides(old record.Overrides, opts *Options) (record.Overrides, error) {
	if opts.ResetOverrides {
		old = record.Overrides{}
	}
	merged := record.Overrides{
		Args: map[string][]string{}, Resources: map[string]corev1.ResourceRequirements{},
		Tolerations: slices.Clone(old.Tolerations), Patches: old.Patches,
	}
	maps.Copy(merged.Args, old.Args)
	for workload, args := range opts.Args {
		merged.Args[workload] = render.OverlayArgs(old.Args[workload], args)
	}
	maps.Copy(merged.Resources, old.Resources)
	for workload, resources := range opts.Resources {
		merged.Resources[workload] = render.OverlayResources(old.Resources[workload], resources)
	}
	for _, toleration := range opts.Tolerations {
		if !slices.ContainsFunc(merged.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			merged.Tolerations = append(merged.Tolerations, toleration)
		}
	}
	if len(opts.Patches) > 0 {
		merged.Patches = nil
	}
	for _, file := range opts.Patches {
		text, err := textfile.Decode(file.Data)
		if err != nil {
			return merged, fmt.Errorf("%s: %w", file.Name, err)
		}
		patches, err := render.ParsePatches(file.Name, text)
		if err != nil {
			return merged, err
		}
		merged.Patches = append(merged.Patches, patches...)
	}
	if len(merged.Args)+len(merged.Resources)+len(merged.Tolerations)+len(merged.Patches) == 0 {
		return record.Overrides{}, nil
	}
	return merged, nil
}
