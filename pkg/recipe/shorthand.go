package recipe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// The types of this file are parts of a recipe as a file may write them, with shorthand. A mistake is found in this form, so
// that it has its own line. Each validate method then expands the shorthand, which therefore never reaches a bundle.

// writtenRecipe is a whole file.
type writtenRecipe struct {
	Recipe
	// Include names files beside the recipe. Their entries are added to the recipe's lists, in this order.
	Include Strings `json:"include,omitempty" scope:"fixed"`
	// Labels are node labels that depend on facts.
	Labels []writtenLabelRule `json:"labels,omitempty" scope:"node"`
	// Workloads are the Kubernetes objects to apply.
	Workloads []writtenWorkload `json:"workloads,omitempty" scope:"node"`
}

type writtenLabelRule struct {
	LabelRule
	// Set holds the labels. One whose value comes out empty is left out.
	Set map[string]string `json:"set,omitempty"`
	// Rules follow this rule, and apply only where its condition holds too. They take its allNodes and shared.
	Rules []writtenLabelRule `json:"rules,omitempty"`
}

type writtenWorkload struct {
	Workload
	// Container names the container that gets the patches' mounts.
	Container string `json:"container,omitempty" scope:"literal"`
	// Patches adapt the objects, in order. Only those on a DaemonSet see node facts.
	Patches []writtenPatch `json:"patches,omitempty" scope:"node"`
}

type writtenPatch struct {
	Patch
	// Mounts are paths of the node to mount into a container, after Merge is applied.
	Mounts []writtenMount `json:"mounts,omitempty" scope:"node"`
	// Container names the container that gets the mounts; the default is the workload's.
	Container string `json:"container,omitempty" scope:"literal"`
}

type writtenMount struct {
	// Name is the volume's name.
	Name string `json:"name"`
	// Host is the path on the node.
	Host string `json:"host"`
	// To is the path in the container; the default is Host.
	To string `json:"to,omitempty"`
	// Type is what Host must be, such as Directory or DirectoryOrCreate.
	Type corev1.HostPathType `json:"type,omitempty"`
	// ReadOnly keeps the container from writing there.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Propagation is None, HostToContainer or Bidirectional.
	Propagation corev1.MountPropagationMode `json:"propagation,omitempty"`
}

func hostPathTypes() []corev1.HostPathType {
	return []corev1.HostPathType{
		corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate,
		corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev,
	}
}

func propagationModes() []corev1.MountPropagationMode {
	return []corev1.MountPropagationMode{
		corev1.MountPropagationNone, corev1.MountPropagationHostToContainer, corev1.MountPropagationBidirectional,
	}
}

func (w *writtenRecipe) validate() error {
	for _, workload := range w.Workloads {
		w.Recipe.Workloads = append(w.Recipe.Workloads, workload.Workload)
	}
	var flat flatRules
	err := each("labels", w.Labels, func(rule *writtenLabelRule) error { return flat.add(rule, LabelRule{}) })
	w.Recipe.Labels = flat.rules
	return errors.Join(err, w.Recipe.validate())
}

func (w *writtenLabelRule) validate() error {
	if w.Set == nil && len(w.Rules) == 0 {
		return errors.New("a label rule needs set or rules")
	}
	w.LabelRule.Set = w.Set
	return w.LabelRule.validate()
}

// flatRules turns nested label rules into a list.
type flatRules struct {
	rules []LabelRule
	// size counts the bytes of the joined conditions, since each level multiplies their clauses.
	size int
}

func (f *flatRules) add(written *writtenLabelRule, outer LabelRule) error {
	when, err := f.join(outer.When, written.When)
	if err != nil {
		return err
	}
	rule := written.LabelRule
	rule.When, rule.AllNodes, rule.Shared = when, rule.AllNodes || outer.AllNodes, rule.Shared || outer.Shared
	if rule.Set != nil {
		f.rules = append(f.rules, rule)
	}
	return each("rules", written.Rules, func(inner *writtenLabelRule) error { return f.add(inner, rule) })
}

// join returns the condition that holds where both do.
func (f *flatRules) join(outer, inner Condition) (Condition, error) {
	if len(outer) == 0 {
		return inner, nil
	}
	if len(inner) == 0 {
		inner = Condition{{}}
	}
	var joined Condition
	for _, first := range outer {
		for i, second := range inner {
			if f.size > MaxSize {
				return nil, fmt.Errorf("when they are expanded, the nested rules' conditions exceed the limit of %d bytes; nest fewer lists",
					MaxSize)
			}
			clause := Clause{}
			maps.Copy(clause, first)
			for _, name := range slices.Sorted(maps.Keys(second)) {
				if _, tested := clause[name]; tested {
					path := strictyaml.Path("when").Index(i).Key(name)
					return nil, atKey(string(path), errors.New("an enclosing rule tests this variable too; test it in one of them"))
				}
				clause[name] = second[name]
			}
			text, _ := json.Marshal(clause) // No field can fail to encode.
			f.size += len(text)
			joined = append(joined, clause)
		}
	}
	return joined, nil
}

func (w *writtenWorkload) validate() error {
	err := each("patches", w.Patches, func(p *writtenPatch) error {
		patches, err := p.expand(cmp.Or(p.Container, w.Container))
		w.Workload.Patches = append(w.Workload.Patches, patches...)
		return err
	})
	return errors.Join(err, checkContainer(w.Container), w.Workload.validate())
}

func (p *writtenPatch) validate() error {
	if len(p.Args)+len(p.Merge)+len(p.Mounts)+len(p.Replace) == 0 {
		return errors.New("a patch needs args, mounts or merge; for a ConfigMap, also replace")
	}
	errs := []error{p.Patch.validate(), checkContainer(p.Container), unique("mounts", p.Mounts, func(m writtenMount) string { return m.Name })}
	errs = append(errs, p.checkReplace())
	switch {
	case len(p.Mounts) == 0 && p.Container != "":
		errs = append(errs, atKey("container", errors.New("only mounts use this key; args always go to the first container")))
	case len(p.Mounts) > 0 && !slices.Contains([]string{"", "DaemonSet", "Deployment", "StatefulSet", "Job"}, p.Kind):
		errs = append(errs, atKey("mounts", errors.New("mounts are for a DaemonSet, a Deployment, a StatefulSet or a Job; use merge")))
	}
	return errors.Join(errs...)
}

func checkContainer(name string) error {
	if name == "" {
		return nil
	}
	return atKey("container", checkName(name, maxName))
}

func (m *writtenMount) validate() error {
	errs := []error{atKey("name", checkName(m.Name, maxName)), atKey("host", checkAbsolute(m.Host)), atKey("to", checkAbsolute(m.To))}
	if m.Type != "" {
		errs = append(errs, atKey("type", oneOf(m.Type, hostPathTypes()...)))
	}
	if m.Propagation != "" {
		errs = append(errs, atKey("propagation", oneOf(m.Propagation, propagationModes()...)))
	}
	return errors.Join(errs...)
}

// expand writes the mounts as a merge patch. Where p has one of its own, they become a second patch.
func (p *writtenPatch) expand(container string) ([]Patch, error) {
	if len(p.Mounts) == 0 {
		return []Patch{p.Patch}, nil
	}
	// A strategic merge finds a container by its name, and the manifests are not read until the build.
	if container == "" {
		return nil, atKey("mounts", errors.New("name the container that gets them: add container to the workload or to this patch"))
	}
	var mounts []corev1.VolumeMount
	var volumes []corev1.Volume
	for _, m := range p.Mounts {
		mounts = append(mounts, corev1.VolumeMount{
			Name: m.Name, MountPath: cmp.Or(m.To, m.Host), ReadOnly: m.ReadOnly, MountPropagation: ifSet(m.Propagation),
		})
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: m.Host, Type: ifSet(m.Type)}}
		volumes = append(volumes, corev1.Volume{Name: m.Name, VolumeSource: source})
	}
	pod, err := json.Marshal(corev1.PodSpec{Containers: []corev1.Container{{Name: container, VolumeMounts: mounts}}, Volumes: volumes})
	mounting := p.Patch
	mounting.Merge = fmt.Appendf(nil, `{"spec":{"template":{"spec":%s}}}`, pod)
	if len(p.Merge) == 0 {
		return []Patch{mounting}, err
	}
	mounting.Args = nil
	return []Patch{p.Patch, mounting}, err
}

func ifSet[T ~string](setting T) *T {
	if setting == "" {
		return nil
	}
	return &setting
}
