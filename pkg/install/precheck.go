package install

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Validate finds what is wrong with the values, overrides, objects and pools of options that are Complete. It needs no cluster.
func (o *Options) Validate(b *bundle.Bundle) error { return o.validate(contentOf(b)) }

func (o *Options) validate(content *record.Content) error {
	values, err := content.Recipe.Resolve(recipe.StageInstall, o.Values, nil)
	if err != nil {
		return err
	}
	rev := &record.Revision{Settings: record.Settings{Values: o.Values, Pools: storedPools(o.Pools)}}
	if rev.Content, err = withObjects(content, o.Objects); err != nil {
		return err
	}
	if rev.Settings.Overrides, err = overrides(record.Overrides{}, o); err != nil {
		return err
	}
	if _, err := rev.Secret(); err != nil {
		return err
	}
	if err := render.TryOverrides(rev, values); err != nil {
		return err
	}
	return checkPools(rev)
}

// Intended is an install that is yet to be run.
type Intended struct {
	// From is the bundle for [Client.Install]. If it is nil, Name is the one for [Client.Reconcile].
	From *bundle.Location
	Name string
	// Options must be Complete.
	Options Options
}

// Check finds what would stop each of a row of installs, before the first of them runs. It writes nothing,
// and reports no progress. It returns one error, which may be nil, for each.
func (c *Client) Check(ctx context.Context, installs []Intended) []error {
	errs := make([]error, len(installs))
	var earlier []*Result
	for i := range installs {
		result, err := c.quiet().checkOne(ctx, &installs[i], earlier)
		errs[i] = err
		if result != nil {
			earlier = append(earlier, result)
		}
	}
	return errs
}

// quiet returns a client for the same cluster that reports no progress.
func (c *Client) quiet() *Client { return &Client{cluster: c.cluster} }

// mayCure reports whether carrying out a plan may remove the cluster's objection to a later install.
func (r *Result) mayCure(objection error) bool {
	if unserved, ok := errors.AsType[*unservedError](objection); ok {
		return r.defines("." + unserved.group)
	}
	if contested, ok := errors.AsType[*objects.ContestedError](objection); ok {
		return r.writes(contested.Ref)
	}
	// Only a definition changes which fields a kind takes.
	if objects.BreaksSchema(objection) {
		return r.defines("")
	}
	// Admission may ask a program, or look for a class that a pod names.
	starts := slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.State == StatePending && len(w.Runs) > 0 })
	classes := slices.ContainsFunc(r.Objects, func(c Change) bool { return strings.HasSuffix(c.Kind, "Class") })
	return objects.IsRefusal(objection) && (starts || classes)
}

// defines reports whether a plan changes a definition whose name has the suffix.
func (r *Result) defines(suffix string) bool {
	return slices.ContainsFunc(r.Objects, func(c Change) bool {
		return c.Kind == "CustomResourceDefinition" && strings.HasSuffix(c.Name, suffix)
	})
}

// writes reports whether a plan changes an object.
func (r *Result) writes(ref record.ObjectRef) bool {
	return slices.ContainsFunc(r.Objects, func(c Change) bool {
		return c.Kind == ref.Kind && c.Namespace == ref.Namespace && c.Name == ref.Name
	})
}

// earlierPlan words the first plan of [RunOptions.After] that passes a test, or is empty.
func (o *RunOptions) earlierPlan(test func(*Result) bool) string {
	if i := slices.IndexFunc(o.After, test); i >= 0 && o.DryRun {
		return "the install of " + o.After[i].Name
	}
	return ""
}

// earlierDefinition is earlierPlan for one that changes a definition in the group of obj.
func (o *RunOptions) earlierDefinition(obj *unstructured.Unstructured) string {
	return o.earlierPlan(func(r *Result) bool { return r.defines("." + obj.GroupVersionKind().Group) })
}

func (c *Client) checkOne(ctx context.Context, in *Intended, earlier []*Result) (*Result, error) {
	opts := in.Options
	opts.DryRun, opts.Confirm = true, nil
	var b *bundle.Bundle
	try := func(ctx context.Context, e *env) (*Result, error) {
		if err := checkChoices(ctx, e, b, &opts, !in.Options.DryRun); err != nil || in.Options.DryRun {
			return nil, err
		}
		result, err := install(ctx, e, b, &opts)
		if err != nil && slices.ContainsFunc(earlier, func(r *Result) bool { return r.mayCure(err) }) {
			return result, ctx.Err()
		}
		return result, err
	}
	if in.From == nil {
		trusted := func(history record.History) error { return checkInstalled(ctx, history.Latest(), &opts) }
		return c.withInstalled(ctx, in.Name, opts.RunOptions, trusted, try)
	}
	b, err := openBundle(ctx, *in.From, &opts)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return c.withEnv(ctx, b.Recipe.Name, opts.RunOptions, nil, try)
}

// checkChoices holds the options against the cluster, in all that no other install can change. writes adds the rights of a real run.
func checkChoices(ctx context.Context, e *env, b *bundle.Bundle, opts *Options, writes bool) error {
	req, err := resolve(ctx, e, b, opts)
	if err != nil {
		return err
	}
	if err := opts.validate(&req.rev.Content); err != nil {
		return err
	}
	in, _, err := gather(ctx, e, req)
	if err != nil {
		return err
	}
	d, err := stage(ctx, e, req, in.Values)
	if err != nil || !writes {
		return err
	}
	rights, err := workloadRights(e.cluster, &d.rev.Content)
	if err != nil {
		return err
	}
	if d.rev.Settings.Source.InCluster {
		rights = append(rights, clusterstore.Rights()...)
	}
	return e.cluster.Require(ctx, append(e.run.baseRights(), rights...))
}
