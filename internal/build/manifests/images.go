package manifests

import (
	"maps"
	"slices"
	"strings"
)

// Images lists the images that an object or a patch names, in any pod spec that it has at any depth.
func Images(content map[string]any) []string {
	var images []string
	add := func(object any, key string) {
		fields, _ := object.(map[string]any)
		if image, ok := fields[key].(string); ok {
			images = append(images, image)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(content)) {
		items, isList := content[key].([]any)
		if !isList {
			items = []any{content[key]}
		}
		for _, item := range items {
			fields, ok := item.(map[string]any)
			if !ok {
				continue
			}
			switch {
			case isList && (key == "containers" || key == "initContainers" || key == "ephemeralContainers"):
				add(fields, "image")
			case isList && key == "volumes":
				add(fields["image"], "reference")
			}
			images = append(images, Images(fields)...)
		}
	}
	return images
}

// ImageName returns an image reference without its tag. One with a registry or a digest is never a bundle's name.
func ImageName(reference string) string {
	name, tag, _ := strings.Cut(reference, ":")
	if strings.ContainsAny(tag, "/@") {
		return reference
	}
	return name
}
