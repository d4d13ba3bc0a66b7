package adopt

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// maxRelease bounds one revision of a release once it is unpacked. Packed, it fits in a Secret's 1 MiB.
const maxRelease = 64 << 20

// Patch is a merge patch on one object.
type Patch struct {
	Ref  record.ObjectRef
	Body []byte
}

// HelmRevision is one revision of a Helm release, in a Secret or a ConfigMap.
type HelmRevision struct {
	Ref             record.ObjectRef
	ResourceVersion string
	Release         string
}

// Release returns the patches that take a claim's objects out of its Helm release, and a note on them for the plan. Helm's annotations
// are removed last, so that after a killed run the next one still finds the release.
func (c *Claim) Release(stored []HelmRevision) (patches []Patch, note string, err error) {
	patches, err = unlistPatches(stored, c.Objects)
	if err != nil {
		return nil, "", err
	}
	for _, obj := range c.Objects {
		patches = append(patches, unmarkPatch(c.Owner, obj))
	}
	note = "%s gives up %s: 'helm uninstall' leaves them, and 'helm upgrade' is refused until its chart leaves them out."
	if len(stored) == 0 {
		note = "%s has no record in the cluster, so its labels and annotations are removed from %s. " +
			"If Helm keeps its records in a database, do not run 'helm uninstall' on it."
	}
	return patches, fmt.Sprintf(note, c.Owner, c.Names()), nil
}

// unlistPatches take objects off every revision of a release. 'helm uninstall' deletes whatever the
// latest lists, whatever the live object's marks say, and 'helm rollback' goes by the older ones.
func unlistPatches(stored []HelmRevision, objects []Object) ([]Patch, error) {
	var patches []Patch
	for _, revision := range stored {
		release, err := unlist(revision.Release, revision.Ref.Namespace, objects)
		if err != nil {
			return nil, fmt.Errorf("%s holds no release that can be read: %w", revision.Ref, err)
		}
		if release == revision.Release {
			continue
		}
		if revision.Ref.IsSecret() {
			release = base64.StdEncoding.EncodeToString([]byte(release))
		}
		body, err := json.Marshal(map[string]map[string]string{
			"metadata": {"resourceVersion": revision.ResourceVersion}, "data": {"release": release},
		})
		if err != nil {
			return nil, err
		}
		patches = append(patches, Patch{revision.Ref, body})
	}
	return patches, nil
}

// unlist returns a release, as Helm stores it, whose manifest lacks the objects. All else in it is kept.
func unlist(stored, namespace string, objects []Object) (string, error) {
	release, err := decodeRelease(stored)
	if err != nil {
		return "", err
	}
	var manifest string
	if text, ok := release["manifest"]; ok {
		if err := json.Unmarshal(text, &manifest); err != nil {
			return "", err
		}
	}
	taken := func(listed unstructured.Unstructured) bool {
		return slices.ContainsFunc(objects, func(obj Object) bool {
			ref := record.ObjectRef{APIVersion: listed.GetAPIVersion(), Kind: listed.GetKind(), Name: listed.GetName()}
			if obj.Ref.Namespace != "" {
				ref.Namespace = cmp.Or(listed.GetNamespace(), namespace)
			}
			return ref.Same(obj.Ref)
		})
	}
	documents, changed := regexp.MustCompile(`(?m)^---`).Split(manifest, -1), false
	for i, document := range documents {
		if documents[i], err = without(document, taken); err != nil {
			return "", err
		}
		changed = changed || documents[i] != document
	}
	if !changed {
		return stored, nil
	}
	documents = append(documents[:1], slices.DeleteFunc(documents[1:], func(document string) bool { return document == "" })...)
	if release["manifest"], err = json.Marshal(strings.Join(documents, "---")); err != nil {
		return "", err
	}
	return encodeRelease(release)
}

// without returns a YAML document as it is, or nothing if it is taken, or a list without the items that are.
func without(document string, taken func(unstructured.Unstructured) bool) (string, error) {
	var obj unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(document), &obj.Object); err != nil {
		return "", err
	}
	if taken(obj) {
		return "", nil
	}
	if !obj.IsList() {
		return document, nil
	}
	list, err := obj.ToList()
	if err != nil || !slices.ContainsFunc(list.Items, taken) {
		return document, err
	}
	list.Items = slices.DeleteFunc(list.Items, taken)
	text, err := yaml.Marshal(list)
	return "\n" + string(text), err
}

func decodeRelease(stored string) (release map[string]json.RawMessage, err error) {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(stored)))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unpacked, maxRelease+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxRelease {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxRelease>>20)
	}
	err = json.Unmarshal(data, &release)
	return release, err
}

func encodeRelease(release map[string]json.RawMessage) (string, error) {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
	encoder := json.NewEncoder(w)
	if err := cmp.Or(encoder.Encode(release), w.Close()); err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

// unmarkPatch takes Helm's marks off an object. Helm then refuses any install or upgrade that would overwrite it.
func unmarkPatch(release Owner, obj Object) Patch {
	var change struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	change.Metadata.Annotations = map[string]*string{helmName: nil, helmNamespace: nil, takenFrom: new(release.String())}
	body, _ := json.Marshal(change) // strings always encode
	return Patch{obj.Ref, body}
}
