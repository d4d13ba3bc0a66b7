package sbom

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const (
	documentID common.ElementID = "DOCUMENT"
	bundleID   common.ElementID = "Bundle"
	// imageKind starts the identifier of each image.
	imageKind = "Image"
	// notRead starts each line of an image's comment that says what the document lacks.
	notRead = "Not read: "
)

// elementID returns an identifier that depends only on its arguments. The name in it is for people.
func elementID(kind, name string, identity ...string) common.ElementID {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' {
			return r
		}
		return '-'
	}, name)
	sum := digest.FromString(fmt.Sprintf("%q %q", name, identity)).Encoded()
	return common.ElementID(fmt.Sprintf("%s-%.40s-%.16s", kind, readable, sum))
}

func (i image) id() common.ElementID { return elementID(imageKind, i.name, i.manifest.Digest.String()) }

// encode sorts the document, and gives it a namespace that comes from its content.
func encode(doc *spdx.Document) ([]byte, error) {
	slices.SortFunc(doc.Packages, func(a, b *spdx.Package) int { return cmp.Compare(a.PackageSPDXIdentifier, b.PackageSPDXIdentifier) })
	slices.SortFunc(doc.Relationships, func(a, b *spdx.Relationship) int {
		return cmp.Or(cmp.Compare(a.RefA.ElementRefID, b.RefA.ElementRefID), cmp.Compare(a.RefB.ElementRefID, b.RefB.ElementRefID))
	})
	const prefix = "https://kubectl-accel.dev/spdx/"
	doc.DocumentNamespace = prefix
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(doc); err != nil {
		return nil, err
	}
	// Quotes inside a string are escaped, so only the key itself matches.
	key := `"documentNamespace":"` + prefix
	data := bytes.Replace(out.Bytes(), []byte(key), []byte(key+digest.FromBytes(out.Bytes()).Encoded()), 1)
	if len(data) > maxSize {
		return nil, fmt.Errorf("the SBOM has %d bytes, and the limit is %d; put the images into several bundles", len(data), maxSize)
	}
	return data, nil
}

func decode(data []byte) (*spdx.Document, error) {
	doc := new(spdx.Document)
	if err := json.Unmarshal(data, doc); err != nil || slices.Contains(doc.Packages, nil) {
		return nil, fmt.Errorf("its SBOM %.19s is not an SPDX document; build the bundle again", digest.FromBytes(data))
	}
	return doc, nil
}

// Narrow returns the document without the images that lock lacks, and without what only those images hold.
func Narrow(data []byte, lock *bundle.Lock) ([]byte, error) {
	doc, err := decode(data)
	if err != nil {
		return nil, err
	}
	images, err := imagesOf(lock)
	if err != nil {
		return nil, err
	}
	below := map[common.ElementID][]common.ElementID{}
	for _, r := range doc.Relationships {
		to := r.RefB.ElementRefID
		if !strings.HasPrefix(string(to), imageKind+"-") {
			below[r.RefA.ElementRefID] = append(below[r.RefA.ElementRefID], to)
		}
	}
	kept, queue := map[common.ElementID]bool{}, []common.ElementID{documentID}
	for _, i := range images {
		queue = append(queue, i.id())
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if !kept[queue[0]] {
			kept[queue[0]] = true
			queue = append(queue, below[queue[0]]...)
		}
	}
	doc.Packages = slices.DeleteFunc(doc.Packages, func(p *spdx.Package) bool { return !kept[p.PackageSPDXIdentifier] })
	doc.Relationships = slices.DeleteFunc(doc.Relationships, func(r *spdx.Relationship) bool {
		return !kept[r.RefA.ElementRefID] || !kept[r.RefB.ElementRefID]
	})
	return encode(doc)
}

// Gaps returns a line for each thing that the document says it could not read.
func Gaps(data []byte) ([]string, error) {
	doc, err := decode(data)
	if err != nil {
		return nil, err
	}
	var gaps []string
	for _, p := range doc.Packages {
		for line := range strings.SplitSeq(p.PackageComment, "\n") {
			if gap, ok := strings.CutPrefix(line, notRead); ok && strings.HasPrefix(string(p.PackageSPDXIdentifier), imageKind+"-") {
				gaps = append(gaps, p.PackageSummary+": "+gap)
			}
		}
	}
	slices.Sort(gaps)
	return gaps, nil
}
