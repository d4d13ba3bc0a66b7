package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Image returns the reference by which a node of that platform pulls one of
// the revision's images, or "" if the bundle has no such image for it.
func Image(rev *record.Revision, name, platform string) string {
	image := findImage(&rev.Content.Lock, name)
	if image == nil {
		return ""
	}
	source := &rev.Settings.Source
	for _, child := range image.Platforms {
		if child.Platform != platform {
			continue
		}
		if slices.Contains(source.Unindexed, image.Name) {
			return source.Repository + "@" + cmp.Or(source.Substitutes[child.Digest.String()], child.Digest.String())
		}
		return source.Repository + "@" + image.Digest.String()
	}
	return ""
}

// findImage looks up what a manifest calls an image: its name, with or without a tag, or the reference that it was taken from.
func findImage(lock *bundle.Lock, reference string) *bundle.Image {
	name, _, _ := strings.Cut(reference, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name = name[:colon]
	}
	i := slices.IndexFunc(lock.Images, func(image bundle.Image) bool { return image.Name == name })
	if i < 0 && reference != "" {
		// A build renames the images in the manifests, but a user's patch may have the vendor's reference.
		i = slices.IndexFunc(lock.Images, func(image bundle.Image) bool { return image.Source == reference })
	}
	if i < 0 {
		return nil
	}
	return &lock.Images[i]
}

// PullSecret names the copies of the revision's pull secret, or is "" if it has none.
// The name follows the registry, so pods that still pull from an earlier one keep their login.
func PullSecret(rev *record.Revision) string {
	if !rev.Settings.Source.NeedsLogin() {
		return ""
	}
	host, _, _ := strings.Cut(rev.Settings.Source.Repository, "/")
	return "accel-pull-" + rev.Content.Name() + "-" + record.Hash([]byte(host))
}

// pin is the last edit of a pod: it settles the text of its values, and points it
// at the bundle's images. It returns the name of one that the platform lacks.
func (r *Renderer) pin(pod *corev1.PodSpec, platform string) (missing string, err error) {
	settleDollars(pod)
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			return "", fmt.Errorf("volume %s names image %q, and only containers can use the bundle's images", volume.Name, volume.Image.Reference)
		}
	}
	for _, container := range containers(pod) {
		if findImage(&r.rev.Content.Lock, container.Image) == nil {
			return "", fmt.Errorf("container %s names image %q, which is not in the bundle: add it to the recipe and build again",
				container.Name, container.Image)
		}
		reference := Image(r.rev, container.Image, platform)
		if reference == "" {
			return container.Image, nil
		}
		container.Image, container.ImagePullPolicy = reference, corev1.PullIfNotPresent
	}
	if secret := PullSecret(r.rev); secret != "" {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	return "", nil
}

// pinForAnyNode pins a pod that the scheduler places. Unless one reference
// serves every node, the pod is held to the first platform that it can run on.
func (r *Renderer) pinForAnyNode(pod *corev1.PodSpec, arm64First bool) error {
	order := []string{amd64, arm64}
	if arm64First {
		slices.Reverse(order)
	}
	var first *corev1.PodSpec
	var arch string
	everywhere := len(r.rev.Settings.Source.Unindexed) == 0
	for _, name := range order {
		if chosen, ok := pod.NodeSelector[corev1.LabelArchStable]; ok && chosen != name {
			continue
		}
		pinned := pod.DeepCopy()
		missing, err := r.pin(pinned, "linux/"+name)
		switch {
		case err != nil:
			return err
		case missing != "":
			everywhere = false
		case first == nil && podspec.AdmitsArch(pod, name):
			first, arch = pinned, name
		}
	}
	if first == nil {
		return errors.New("no platform that its pod may run on has all of its images")
	}
	*pod = *first
	if !everywhere {
		if pod.NodeSelector == nil {
			pod.NodeSelector = map[string]string{}
		}
		pod.NodeSelector[corev1.LabelArchStable] = arch
	}
	return nil
}
