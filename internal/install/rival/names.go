package rival

import (
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// resource is the name of an extended resource, in the form that shows in the names of sockets and pods.
type resource struct {
	// vendor and name are lower case, with only letters and digits: intel and i915 for gpu.intel.com/i915.
	vendor, name string
	// prefix says that the name may go on.
	prefix bool
}

type resources []resource

func parseResource(text string) (resource, bool) {
	domain, name, ok := strings.Cut(text, "/")
	parts := strings.Split(domain, ".")
	r := resource{vendor: squash(parts[max(0, len(parts)-2)]), name: squash(name), prefix: strings.HasSuffix(name, "*")}
	return r, ok && r.vendor != "kubernetes"
}

func parseResources(patterns []string) (all resources) {
	for _, pattern := range patterns {
		if r, ok := parseResource(pattern); ok {
			all = append(all, r)
		}
	}
	return all
}

func split(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func squash(text string) string { return strings.Join(split(text), "") }

// wordsOf lists the words in the names of a pod, its namespace and its images. A registry's name says nothing of them.
func wordsOf(pod *corev1.Pod) []string {
	if pod == nil {
		return nil
	}
	text := pod.Namespace + " " + pod.Name
	for i := range pod.Status.ContainerStatuses {
		text += " " + path.Base(pod.Status.ContainerStatuses[i].Image)
	}
	return split(text)
}

func (r resource) namedIn(words []string) bool {
	return slices.Contains(words, r.vendor) || slices.Contains(words, r.vendor+r.name)
}

// overlap reports whether a resource may be one of these.
func (all resources) overlap(other resource) bool {
	return slices.ContainsFunc(all, func(r resource) bool {
		return r.vendor == other.vendor &&
			(r.name == other.name || r.prefix && strings.HasPrefix(other.name, r.name) || other.prefix && strings.HasPrefix(r.name, other.name))
	})
}

func (all resources) haveVendor(vendor string) bool {
	return slices.ContainsFunc(all, func(r resource) bool { return r.vendor == vendor })
}

// vendors counts the vendors, since one plugin may serve many resources of its own.
func (all resources) vendors() int {
	seen := map[string]bool{}
	for _, r := range all {
		seen[r.vendor] = true
	}
	return len(seen)
}

// nameSocket reports whether a socket is named after one of the resources: by its name alone, or by its vendor and name.
func (all resources) nameSocket(socket string) bool {
	stem := squash(strings.TrimSuffix(socket, ".sock"))
	return slices.ContainsFunc(all, func(r resource) bool {
		at := strings.LastIndex(stem, r.name)
		return at >= 0 && (at == 0 || strings.Contains(stem[:at], r.vendor)) && (r.prefix || at+len(r.name) == len(stem))
	})
}

// hint reports whether a socket's name has the vendor or the name of another resource, and none of these resources shares that word.
func (all resources) hint(socket string, other resource) bool {
	stem := squash(strings.TrimSuffix(socket, ".sock"))
	sameName := slices.ContainsFunc(all, func(r resource) bool { return strings.Contains(r.name, other.name) })
	return !all.haveVendor(other.vendor) && strings.Contains(stem, other.vendor) || !sameName && strings.Contains(stem, other.name)
}

// foreignTo reports whether words name a kind of plugin that is put on every
// node, and so often runs where it advertises nothing, and not one of these.
func (all resources) foreignTo(words []string) bool {
	return slices.ContainsFunc([]string{"rdma", "sriov", "kubevirt", "nvidia", "intel"}, func(kind string) bool {
		return slices.Contains(words, kind) &&
			!slices.ContainsFunc(all, func(r resource) bool { return r.vendor == kind || strings.Contains(r.name, kind) })
	})
}
