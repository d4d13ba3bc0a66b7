package adopt

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/shlex"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Carry works out what the nodes of a predecessor keep. It sets in vars the
// values that its flags stand for, unless userSet has them, and returns an
// error for anything that would be lost.
func Carry(ds *appsv1.DaemonSet, rule *recipe.Predecessor, vars recipe.Vars, userSet map[string]string) (render.Carried, error) {
	pod := &ds.Spec.Template.Spec
	named := containerIndex(pod, rule.Container)
	if named < 0 && len(pod.Containers) != 1 {
		return render.Carried{}, fmt.Errorf("it has %d containers, and only the settings of one can be carried over", len(pod.Containers))
	}
	main := &pod.Containers[max(named, 0)]
	if len(main.EnvFrom) > 0 {
		return render.Carried{}, errors.New("its envFrom cannot be carried over")
	}
	flags, err := flagsOf(main, rule.Script)
	if err != nil {
		return render.Carried{}, err
	}
	carried := render.Carried{From: Name(ds), Tolerations: pod.Tolerations, Resources: main.Resources}
	for _, env := range main.Env {
		i := slices.IndexFunc(rule.Flags, func(r recipe.FlagRule) bool { return r.Env == env.Name && len(r.Names) > 0 })
		overrides := func(flag string) bool { return slices.Contains(rule.Flags[i].Names, render.FlagName(flag)) }
		switch {
		case slices.Contains(rule.DropEnv, env.Name):
		case i < 0:
			carried.Env = append(carried.Env, env)
		case env.ValueFrom != nil:
			return render.Carried{}, fmt.Errorf("its variable %s has a valueFrom, which cannot be carried over", env.Name)
		case env.Value != "" && !slices.ContainsFunc(flags, overrides):
			flags = append(flags, "--"+rule.Flags[i].Names[0]+"="+env.Value)
		}
	}
	if carried.Args, err = carryFlags(flags, rule.Flags, vars, userSet); err != nil {
		return render.Carried{}, err
	}
	return carried, nil
}

func carryFlags(flags []string, rules []recipe.FlagRule, vars recipe.Vars, userSet map[string]string) ([]string, error) {
	holding := slices.DeleteFunc(slices.Clone(rules), func(rule recipe.FlagRule) bool { return !rule.When.Holds(vars) })
	// settings holds, by rule, what its value becomes.
	settings := make([]string, len(holding))
	for i, rule := range holding {
		settings[i] = rule.Absent
	}
	var kept []string
	for _, flag := range flags {
		i := slices.IndexFunc(holding, func(rule recipe.FlagRule) bool { return slices.Contains(rule.Names, render.FlagName(flag)) })
		switch {
		case i < 0 && len(rules) > 0:
			return nil, fmt.Errorf("its flag %s is not known to this release", flag)
		case i >= 0 && holding[i].Needs != "" && userSet[holding[i].Needs] == "":
			return nil, fmt.Errorf("it runs with %s, which cannot be read; give the same settings as values, and --set %s in any case",
				flag, holding[i].Needs)
		case i >= 0 && holding[i].Value != "":
			settings[i] = "true"
			if _, setting, ok := strings.Cut(flag, "="); ok {
				settings[i] = setting
			}
			// The kubelet expands $(NAME) in a flag that is carried, and not in a value.
			if _, chosen := userSet[holding[i].Value]; !chosen && strings.Contains(flag, "$") {
				kept = append(kept, flag)
			}
		case i < 0 || !holding[i].Drop:
			kept = append(kept, flag)
		}
	}
	for i, rule := range holding {
		setting, now := settings[i], strings.Join(vars[rule.Value], ",")
		if rule.Value == "" || setting == "" {
			continue
		}
		if on, err := strconv.ParseBool(setting); err == nil && (now == "true" || now == "false") {
			setting = strconv.FormatBool(on)
		}
		if _, chosen := userSet[rule.Value]; !chosen {
			vars[rule.Value] = []string{setting}
		} else if rule.RenamesResources && setting != now {
			return nil, fmt.Errorf("it runs with %s=%s, and --set %s=%s would rename the resources that pods ask for",
				rule.Names[0], setting, rule.Value, now)
		}
	}
	return kept, nil
}

// flagsOf returns a container's flags, each as one word. starter is a script that is known to do no more than start the program.
func flagsOf(container *corev1.Container, starter string) ([]string, error) {
	words := slices.Concat(container.Command, container.Args)
	if script, ok := render.ShellScript(words); ok {
		if script == starter {
			return nil, nil
		}
		var err error
		if words, err = commandOf(script); err != nil {
			return nil, err
		}
	}
	if len(words) > 0 && render.FlagName(words[0]) == "" {
		words = words[1:] // the program
	}
	var flags []string
	for _, word := range words {
		last := len(flags) - 1
		_, notNumber := strconv.Atoi(word)
		switch {
		case render.FlagName(word) != "" && notNumber != nil:
			flags = append(flags, word)
		case last >= 0 && !strings.Contains(flags[last], "="):
			flags[last] += "=" + word
		default:
			return nil, fmt.Errorf("its argument %q is not a flag", word)
		}
	}
	return flags, nil
}

// commandOf finds the one command of a script that does nothing else of note.
func commandOf(script string) ([]string, error) {
	tooClever := fmt.Errorf("its script %q does more than start the program", script)
	var command []string
	script = strings.NewReplacer("\\\n", " ", "&&", ";", "\n", ";").Replace(script)
	if strings.ContainsAny(script, "$`|&<>()*?") {
		return nil, tooClever
	}
	for statement := range strings.SplitSeq(script, ";") {
		words, err := shlex.Split(statement)
		switch {
		case err != nil:
			return nil, tooClever
		case len(words) == 0 || words[0] == "umask":
		case command != nil && render.FlagName(words[0]) != "":
			command = append(command, words...) // a line that YAML did not fold
		case command != nil || strings.Contains(words[0], "=") || path.Ext(words[0]) == ".sh":
			return nil, tooClever
		case words[0] == "exec":
			command = words[1:]
		default:
			command = words
		}
	}
	return command, nil
}

// CheckVolumes returns an error if a predecessor mounts something that none of its successors does.
func CheckVolumes(ds *appsv1.DaemonSet, rule *recipe.Predecessor, successors []*render.DaemonSet) error {
	var have []string
	for _, set := range successors {
		have = append(have, mounted(&set.Object.Spec.Template.Spec)...)
	}
	for _, source := range mounted(&ds.Spec.Template.Spec) {
		covered := slices.ContainsFunc(have, func(dir string) bool { return source == dir || strings.HasPrefix(source, dir+"/") })
		if !covered && !protocol.MatchesAny(rule.DropMounts, source) {
			return fmt.Errorf("it mounts %s, which the new pods would lack; add it with --patch", source)
		}
	}
	return nil
}

// mounted lists what a pod's containers get from outside: host paths, ConfigMaps, Secrets and the like.
func mounted(pod *corev1.PodSpec) []string {
	var sources []string
	for i := range pod.Containers {
		for _, mount := range pod.Containers[i].VolumeMounts {
			j := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if j < 0 {
				continue
			}
			switch volume := &pod.Volumes[j]; {
			case volume.EmptyDir != nil:
			case volume.HostPath != nil:
				sources = append(sources, path.Join(volume.HostPath.Path, mount.SubPath))
			case volume.ConfigMap != nil:
				sources = append(sources, "ConfigMap "+volume.ConfigMap.Name)
			case volume.Secret != nil:
				sources = append(sources, "Secret "+volume.Secret.SecretName)
			default:
				sources = append(sources, "volume "+volume.Name)
			}
		}
	}
	return sources
}
