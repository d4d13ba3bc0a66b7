package doctor

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

const hidden = record.Hidden

// scrubber hides what may be a credential: any free text that a user gave a
// bundle, wherever it turns up again, and anything that has a credential's shape.
type scrubber struct {
	secrets []string
	shapes  []*regexp.Regexp
}

func newScrubber() *scrubber { return &scrubber{shapes: redact.Shapes()} }

// hide returns text as it may be shown, and makes scrub hide it from now on. Booleans, short numbers and text that occurs in public,
// which is the bundle's own content, are not hidden.
func (s *scrubber) hide(text, public string) string {
	const shortest = 6 // Hiding shorter words everywhere would riddle the logs.
	_, notBool := strconv.ParseBool(text)
	_, notNumber := strconv.Atoi(text)
	if notBool == nil || notNumber == nil && len(text) < shortest || strings.Contains(public, text) {
		return text
	}
	if len(text) >= shortest {
		quoted, _ := json.Marshal(text) // A string always encodes.
		s.secrets = append(s.secrets, text, string(quoted[1:len(quoted)-1]))
	}
	return hidden
}

// hideArgs hides the flags' values, other than paths.
func (s *scrubber) hideArgs(args []string, public string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		flag, value, ok := strings.Cut(arg, "=")
		switch {
		case strings.HasPrefix(arg, "/"), strings.HasPrefix(arg, "-") && (!ok || strings.HasPrefix(value, "/")):
		case strings.HasPrefix(arg, "-"):
			args[i] = flag + "=" + s.hide(value, public)
		default:
			args[i] = s.hide(arg, public)
		}
	}
	return args
}

// hidePod returns what helps of a pod's spec. Fields that are not named here, such as probes with their headers, are left out.
func (s *scrubber) hidePod(pod *corev1.PodSpec, public string) corev1.PodSpec {
	shown := corev1.PodSpec{NodeSelector: pod.NodeSelector, HostPID: pod.HostPID, HostNetwork: pod.HostNetwork, Tolerations: pod.Tolerations}
	for _, volume := range pod.Volumes {
		shown.Volumes = append(shown.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{HostPath: volume.HostPath}})
	}
	containers := func(list []corev1.Container) (kept []corev1.Container) {
		for i := range list {
			c := &list[i]
			env := slices.Clone(c.Env)
			for j := range env {
				env[j].Value = s.hide(env[j].Value, public)
			}
			kept = append(kept, corev1.Container{
				Name: c.Name, Image: c.Image, Command: s.hideArgs(c.Command, public), Args: s.hideArgs(c.Args, public), Env: env,
				Ports: c.Ports, Resources: c.Resources, VolumeMounts: c.VolumeMounts, SecurityContext: c.SecurityContext,
			})
		}
		return kept
	}
	shown.InitContainers, shown.Containers = containers(pod.InitContainers), containers(pod.Containers)
	return shown
}

// hideSettings leaves out the patches' bodies, and hides values and flags.
func (s *scrubber) hideSettings(settings record.Settings, public string) record.Settings {
	values, buildValues, args := map[string]string{}, map[string]string{}, map[string][]string{}
	for name, value := range settings.Values {
		values[name] = s.hide(value, public)
	}
	for name, value := range settings.BuildValues {
		// The bundle repeats its build values, but that does not make a token in a URL's path fit to show.
		if strings.Contains(value, "://") {
			buildValues[name] = s.hide(value, "")
		} else {
			buildValues[name] = s.hide(value, public)
		}
	}
	for workload, list := range settings.Overrides.Args {
		args[workload] = s.hideArgs(list, public)
	}
	patches := slices.Clone(settings.Overrides.Patches)
	for i := range patches {
		patches[i].Body = json.RawMessage(strconv.Quote(hidden))
	}
	settings.Pools = slices.Clone(settings.Pools)
	for i, pool := range settings.Pools {
		own := s.hideSettings(record.Settings{Values: pool.Values, Overrides: record.Overrides{Args: pool.Args}}, public)
		settings.Pools[i].Values, settings.Pools[i].Args = own.Values, own.Overrides.Args
	}
	settings.Values, settings.BuildValues = values, buildValues
	settings.Overrides.Args, settings.Overrides.Patches = args, patches
	return settings
}

func (s *scrubber) scrub(text string) string {
	// The longest go first, in case one secret holds another.
	slices.SortFunc(s.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	s.secrets = slices.Compact(s.secrets)
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	for _, shape := range s.shapes {
		text = shape.ReplaceAllString(text, "${1}"+hidden+"${2}")
	}
	return text
}
