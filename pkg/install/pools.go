package install

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/nodelabel"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Pool gives some nodes settings of their own, which are laid over those of the [Options]. A node is in one pool at most.
type Pool struct {
	// Name is what status and messages call the pool. It has the form of a DNS label.
	Name string `json:"name"`
	// Selector picks the nodes by their labels. It does not widen the scope of the install.
	Selector string `json:"selector"`
	// Values sets install values. One that shapes an object which all nodes share is refused.
	Values map[string]string `json:"values,omitempty"`
	// Args and Resources are as in [Options], for workloads that run on each node.
	Args      map[string][]string                    `json:"args,omitempty"`
	Resources map[string]corev1.ResourceRequirements `json:"resources,omitempty"`
}

// PoolError is a mistake in a [Pool].
type PoolError struct {
	// Pool is the pool's name.
	Pool string
	// Key is the part at fault, such as selector, values.mixedInsert or args.exporter.
	Key string
	Err error
}

func (e *PoolError) Error() string { return fmt.Sprintf("pool %s: %s: %v", e.Pool, e.Key, e.Err) }

// Unwrap returns Err.
func (e *PoolError) Unwrap() error { return e.Err }

// storedPools returns pools in the one form that a revision holds, so that another order or spelling makes no new revision.
func storedPools(pools []Pool) []record.Pool {
	var stored []record.Pool
	for _, pool := range pools {
		if selector, err := labels.Parse(pool.Selector); err == nil {
			pool.Selector = selector.String()
		}
		stored = append(stored, record.Pool(pool))
	}
	slices.SortStableFunc(stored, func(a, b record.Pool) int { return strings.Compare(a.Name, b.Name) })
	return stored
}

// choosePools returns the pools that the user gave, or else what stays of the remembered ones.
func choosePools(e *env, r *recipe.Recipe, old []record.Pool, opts *Options) []record.Pool {
	switch {
	case opts.Pools != nil:
		return storedPools(opts.Pools)
	case opts.ResetValues && opts.ResetOverrides:
		return nil
	}
	pools := slices.Clone(old)
	for i := range pools {
		pool := &pools[i]
		pool.Values = chooseValues(e, r, pool.Values, &Options{ResetValues: opts.ResetValues})
		if opts.ResetOverrides {
			pool.Args, pool.Resources = nil, nil
		}
		for _, name := range slices.Sorted(maps.Keys(opts.Values)) {
			if _, own := pool.Values[name]; own {
				e.warn("pool %s keeps its own setting of %s; 'kubectl accel export' prints a Fleet file where you can change it",
					pool.Name, name)
			}
		}
	}
	return pools
}

// forgottenPools words what a run gives up of the remembered pools.
func forgottenPools(old, now *record.Settings) (list []string) {
	for _, was := range old.Pools {
		pool := now.Pool(was.Name)
		if pool.Name == "" {
			list = append(list, "forget pool "+was.Name)
			continue
		}
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(was.Values)), func(name string) bool { _, kept := pool.Values[name]; return kept })
		list = withAction(list, "forget, for pool "+was.Name+", the setting of", names)
	}
	return list
}

// checkGivenPools finds the mistakes in the user's pools without the cluster. It can do so only if no value is to be remembered.
func checkGivenPools(content *record.Content, opts *Options) error {
	if !opts.ResetValues {
		return nil
	}
	return checkPools(&record.Revision{Content: *content, Settings: record.Settings{Values: opts.Values, Pools: storedPools(opts.Pools)}})
}

// checkChosenPools is [checkPools] for a run, whose user may never have seen the pools.
func checkChosenPools(rev *record.Revision, opts *Options) error {
	err := checkPools(rev)
	if err != nil && opts.Pools == nil {
		return fmt.Errorf("%w\nThe pools are those of the last install. Change them in the file that 'kubectl accel export' prints, "+
			"or drop them with --reset-values --reset-overrides", err)
	}
	return err
}

// checkPools returns a [PoolError] for each mistake in a revision's pools.
func checkPools(rev *record.Revision) error {
	pools := rev.Settings.Pools
	if len(pools) == 0 {
		return nil
	}
	renderer, err := render.New(rev)
	if err != nil {
		return err
	}
	var errs []error
	for i, pool := range pools {
		at := func(key string, err error) {
			if err != nil {
				errs = append(errs, &PoolError{Pool: pool.Name, Key: key, Err: err})
			}
		}
		at("name", checkPoolName(pool.Name, pools[:i]))
		at("selector", checkPoolSelector(rev, pool.Selector, pools[:i]))
		for _, name := range slices.Sorted(maps.Keys(pool.Values)) {
			at("values."+name, checkPoolValue(rev, renderer, pool, name))
		}
		for _, workload := range slices.Sorted(maps.Keys(pool.Args)) {
			at("args."+workload, checkPoolWorkload(rev, renderer, workload))
		}
		for _, workload := range slices.Sorted(maps.Keys(pool.Resources)) {
			at("resources."+workload, checkPoolWorkload(rev, renderer, workload))
		}
	}
	return errors.Join(errs...)
}

func checkPoolName(name string, earlier []record.Pool) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q cannot name a pool; use at most 63 lower-case letters, digits and '-', such as infer", name)
	}
	if slices.ContainsFunc(earlier, func(pool record.Pool) bool { return pool.Name == name }) {
		return errors.New("two pools have this name; rename one")
	}
	return nil
}

func checkPoolSelector(rev *record.Revision, written string, earlier []record.Pool) error {
	selector, err := labels.Parse(written)
	if err != nil {
		return fmt.Errorf("%w; write it as for 'kubectl get nodes -l', such as pool=infer", err)
	}
	if selector.Empty() {
		return errors.New("it is empty, and would select every node; give one such as pool=infer, or set the values for the whole bundle")
	}
	if i := slices.IndexFunc(earlier, func(pool record.Pool) bool { return pool.Selector == written }); i >= 0 {
		return fmt.Errorf("pool %s has the same selector, and a node can be in only one pool; merge the two pools", earlier[i].Name)
	}
	for _, key := range plan.SelectorKeys(selector) {
		if strings.HasPrefix(key, nodelabel.Prefix) {
			return fmt.Errorf("label %s controls the install itself; select by a label of your own", key)
		}
		for _, pool := range rev.Settings.Pools {
			values := swayedValues(rev, pool, slices.Sorted(maps.Keys(pool.Values)))
			if value, swayed := plan.LabelSwayedBy(&rev.Content.Recipe, key, values); swayed {
				return fmt.Errorf("the bundle sets label %s by the value %s, which pool %s changes, "+
					"so a node could move back and forth between pools; select by another label", key, value, pool.Name)
			}
		}
	}
	return nil
}

// swayedValues returns some values, and after them those whose defaults follow from them in a pool.
func swayedValues(rev *record.Revision, pool record.Pool, names []string) []string {
	set := rev.Settings.ValuesOf(pool.Name)
	for _, value := range rev.Content.Recipe.Values {
		follows := func(name string) bool {
			return render.Uses(name, nil, value.Default...) ||
				slices.ContainsFunc(value.Defaults, func(d recipe.ConditionalDefault) bool { return render.Uses(name, d.When, d.Value...) })
		}
		if _, given := set[value.Name]; !given && slices.ContainsFunc(names, follows) {
			names = append(names, value.Name)
		}
	}
	return names
}

func checkPoolValue(rev *record.Revision, renderer *render.Renderer, pool record.Pool, name string) error {
	r := &rev.Content.Recipe
	if slices.ContainsFunc(r.Values, func(v recipe.Value) bool { return v.Name == name && v.Stage == recipe.StageBuild }) {
		return errors.New("it is a build value, and all nodes get the same build, so it cannot be set for a pool; " +
			"set it for the whole bundle")
	}
	vars, err := r.Resolve(recipe.StageInstall, map[string]string{name: pool.Values[name]}, nil)
	if err != nil {
		return err
	}
	for _, swayed := range swayedValues(rev, pool, []string{name}) {
		switch shared := renderer.SharedUse(swayed, vars); {
		case shared == "":
		case swayed == name:
			return fmt.Errorf("it affects %s, which all nodes share, so it cannot be set for a pool; set it for the whole bundle", shared)
		default:
			return fmt.Errorf("it changes the default of %s, and that affects %s, which all nodes share; set %[1]s for the whole bundle",
				swayed, shared)
		}
	}
	return nil
}

func checkPoolWorkload(rev *record.Revision, renderer *render.Renderer, name string) error {
	var names []string
	for _, workload := range rev.Content.Recipe.Workloads {
		names = append(names, workload.Name)
	}
	switch {
	case !slices.Contains(names, name):
		return fmt.Errorf("%s has no workload %q; %s", rev.Content.Name(), name, suggest.Hint(name, names))
	case !renderer.RunsOnNodes(name):
		return fmt.Errorf("all nodes share workload %s, so a pool cannot change it; change it for the whole bundle", name)
	}
	return nil
}
