package build

import (
	"maps"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ociLabels starts the key of each standard label: https://github.com/opencontainers/image-spec/blob/v1.1.1/annotations.md.
const ociLabels = "org.opencontainers.image."

// describesItsImage reports whether a label says what an image is, who made it, or when and from what. Inherited,
// such a label would be false: Ubuntu's version label would be read as that of a device plugin.
func describesItsImage(key string) bool {
	return strings.HasPrefix(key, ociLabels) || strings.HasPrefix(key, "org.label-schema.") || slices.Contains([]string{
		// Red Hat's base images have these, and many others have the first.
		"maintainer", "name", "version", "release", "summary", "description", "vendor", "url", "build-date", "vcs-ref", "vcs-type",
		"io.k8s.display-name", "io.k8s.description",
	}, key)
}

// label drops the labels that describe the base, and sets this image's standard labels and then the recipe's own.
func (d *draft) label(title, version string, own map[string]string) {
	labels := map[string]string{}
	maps.Copy(labels, d.config.Config.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return describesItsImage(key) })
	for key, value := range map[string]string{
		ocispec.AnnotationTitle: title, ocispec.AnnotationVersion: version,
		ocispec.AnnotationBaseImageName: d.baseName, ocispec.AnnotationBaseImageDigest: d.baseDigest.String(),
	} {
		if value != "" {
			labels[key] = value
		}
	}
	maps.Copy(labels, own)
	d.config.Config.Labels = labels
}

// annotations returns the standard labels, which the manifest repeats for tools that read no config.
func (d *draft) annotations() map[string]string {
	standard := maps.Clone(d.config.Config.Labels)
	maps.DeleteFunc(standard, func(key, _ string) bool { return !strings.HasPrefix(key, ociLabels) })
	return standard
}
