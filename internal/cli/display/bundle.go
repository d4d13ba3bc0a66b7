package display

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Summary is what inspect shows of a bundle.
type Summary struct {
	*bundle.Summary
	// Wide prints checksums in full.
	Wide bool
	// Verified says that a signature was checked against the user's key.
	Verified bool
}

// Write prints the heading, the tables of images, packages and inputs, and the values.
func (v Summary) Write(w io.Writer) {
	v.header(w)
	fmt.Fprintln(w, "\nIMAGE\tPLATFORM\tSIZE\tDIGEST\tPIN\tORIGIN")
	for _, image := range v.Images {
		source := originText(image.Origin, image.Source)
		if image.SourceDigest != "" {
			source += " (was " + v.sum(image.SourceDigest) + ")"
		}
		printRow(w, image.Name, "index", "", v.sum(image.Digest), pinText(image.Origin), source)
		for _, p := range image.Platforms {
			var own string
			if image.Origin.How == bundle.OriginMixed {
				own = p.Origin.How
			}
			fmt.Fprintf(w, "\t%s\t%s\t%s\t\t%s\n", text.Line(p.Platform), formatSize(p.Size), text.Line(v.sum(p.Digest)), own)
		}
	}
	if len(v.Packages) > 0 {
		fmt.Fprintln(w, "\nPACKAGE\tVERSION\tSYSTEM\tPLATFORM\tSIZE\tCHECKSUM\tPIN\tORIGIN")
	}
	for _, p := range v.Packages {
		printRow(w, p.Name, p.Version, p.System, p.Platform, formatSize(p.Size), v.sum(p.Digest), pinText(p.Origin), originText(p.Origin, ""))
	}
	if len(v.Inputs) > 0 {
		fmt.Fprintln(w, "\nINPUT\tSIZE\tCHECKSUM\tPIN\tORIGIN")
	}
	for _, input := range v.Inputs {
		printRow(w, input.Name, formatSize(input.Size), v.sum(input.Digest), pinText(input.Origin), fileOriginText(input))
	}
	printValues(w, v.Values, recipe.StageInstall, "Values for install --set, with their defaults:")
	printValues(w, v.Values, recipe.StageBuild, "Values that the build used:")
}

func (v Summary) header(w io.Writer) {
	signatures := "none"
	if v.Verified {
		signatures = fmt.Sprintf("%d, verified with the key", v.Signatures)
	} else if v.Signatures > 0 {
		signatures = fmt.Sprintf("%d, not checked (pass --key)", v.Signatures)
	}
	if v.ImageSignatures > 0 {
		signatures += fmt.Sprintf("; %d of its images and other manifests", v.ImageSignatures)
	}
	if v.Referrers > 0 {
		signatures += "; " + countOf(v.Referrers, "other referrer")
	}
	printFields(w, [][2]string{
		{"Name", v.Name},
		{"Version", v.Version},
		{"Description", v.Description},
		{"Digest", v.Digest.String()},
		{"Size", formatSize(v.Size)},
		{"Delta on", v.Base},
		{"Platforms", cmp.Or(strings.Join(v.Platforms, ", "), "none")},
		{"Workloads", strings.Join(v.Workloads, ", ")},
		{"Built by", v.builderText()},
		{"Origins", v.recordText()},
		{"Signatures", signatures},
	})
}

func (v Summary) sum(d digest.Digest) string {
	if v.Wide {
		return d.String()
	}
	return fmt.Sprintf("%.12s", strings.TrimPrefix(d.String(), "sha256:"))
}

// Verification prints what verify found. With quick, blobs were checked by size only.
func Verification(w io.Writer, r *bundle.Report, quick bool) {
	state := "is complete"
	switch {
	case len(r.Faults) > 0:
		state = "is NOT complete"
	case r.Omitted > 0:
		state = "is a complete delta"
	}
	checked := fmt.Sprintf("%s, %s", countOf(r.Pieces, "piece"), formatSize(r.Size))
	if quick {
		checked += " (blobs by size only)"
	}
	signature := "not checked (pass --key)"
	if r.Verified {
		signature = "verified with the key"
	}
	if r.Verified && len(r.Unsigned) == 0 {
		signature += ", for the bundle and for each image"
	}
	fmt.Fprintf(w, "%s %s\n", text.Line(r.Name+" "+r.Version), state)
	fmt.Fprintf(w, "Digest:    %s\nChecked:   %s\nSignature: %s\n", r.Digest, checked, signature)
	if len(r.Unsigned) > 0 {
		fmt.Fprintf(w, "Unsigned:  %s\n", text.Line(text.SomeOf(r.Unsigned)))
	}
	if r.Omitted > 0 {
		fmt.Fprintf(w, "Needs:     %s of %s\n", countOf(r.Omitted, "blob"), r.Base)
	}
	if len(r.Unindexed) > 0 {
		fmt.Fprintf(w, "No index:  %s; install uses the digest of each platform's image, and mirror restores the indexes\n",
			text.Line(strings.Join(r.Unindexed, ", ")))
	}
	if len(r.Faults) > 0 {
		fmt.Fprintln(w, "\nPIECE\tDIGEST\tFAULT")
	}
	for _, fault := range r.Faults {
		printRow(w, fault.Piece, fmt.Sprintf("%.19s", fault.Digest), fault.Detail)
	}
}

// Mirrored prints what mirror did with a bundle.
func Mirrored(w io.Writer, name, version string, r *mirror.Result) {
	var counts []string
	for _, c := range []struct {
		mirror.Count
		fate string
	}{{r.Copied, "copied"}, {r.Mounted, "mounted"}, {r.Present, "there already"}, {r.Omitted, "only in the base"}} {
		if c.Blobs > 0 {
			counts = append(counts, fmt.Sprintf("%d %s (%s)", c.Blobs, c.fate, formatSize(c.Size)))
		}
	}
	state := "Mirrored %s to %s\n"
	if r.Copied.Blobs+r.Mounted.Blobs+r.Manifests == 0 {
		state = "%s is up to date in %s\n"
	}
	fmt.Fprintf(w, state, text.Line(name+" "+version), withoutDigest(r.Location))
	fmt.Fprintf(w, "Digest: %s\nBlobs:  %s\n", r.Digest, strings.Join(counts, ", "))
	if r.Base != "" {
		fmt.Fprintf(w, "Base:   %s\n", text.Line(r.Base))
	}
}

// NeedsSignature tells the user to sign a bundle that mirror trimmed.
func NeedsSignature(w io.Writer, trimmed bundle.Location) {
	fmt.Fprintln(w, "Removing platforms changed the digest, so the result needs a new signature:")
	fmt.Fprintf(w, "  kubectl accel sign %s --key cosign.key\n", withoutDigest(trimmed))
}

// NeedsImageSignatures tells the user how to sign the manifests that have no signature of their own.
func NeedsImageSignatures(w io.Writer, loc bundle.Location, unsigned int) {
	fmt.Fprintf(w, "The key has signed the bundle, but not %d of its manifests. A policy for signed images may refuse them.\n", unsigned)
	fmt.Fprintf(w, "To add their signatures, run this with the private key:\n  kubectl accel sign %s --key cosign.key\n", loc)
}

// withoutDigest shortens a location that has a tag or a path to go by.
func withoutDigest(loc bundle.Location) bundle.Location {
	if loc.Tag != "" || !loc.IsRegistry() {
		loc.Digest = ""
	}
	return loc
}
