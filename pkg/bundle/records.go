package bundle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
)

// recorded holds the entries of all build records that count.
type recorded map[recordKey][]buildrecord.Entry

type recordKey struct {
	name   string
	digest digest.Digest
}

// readRecords also returns the setting of [Summary.BuildRecord]. The root's signature does not cover a referrer,
// so a bundle that was opened with a key believes only the records that have a signature of their own.
func (b *Bundle) readRecords(ctx context.Context, tree *graph.Tree) (recorded, string, error) {
	all, state, accepted := recorded{}, RecordNone, RecordUnchecked
	if b.verifier != nil {
		accepted = RecordVerified
	}
	for _, p := range buildrecord.In(tree) {
		if b.verifier != nil {
			switch err := b.verifier.VerifyAmong(ctx, p.From, p.Digest, tree.AttachedTo(p.Digest)); {
			case errors.Is(err, ErrUntrusted):
				if state == RecordNone {
					state = RecordUntrusted
				}
				continue
			case err != nil:
				return nil, "", err
			}
		}
		// Anyone who can push may attach a referrer, so one that cannot be read must not hide the bundle.
		record, err := buildrecord.Read(ctx, p)
		if err != nil {
			continue
		}
		state = accepted
		for _, entry := range record.Entries {
			key := recordKey{entry.Name, entry.Digest}
			all[key] = append(all[key], entry)
		}
	}
	return all, state, ctx.Err()
}

// originOf sums up what the records say of one thing.
func originOf(entries []buildrecord.Entry, pin string) Origin {
	o := Origin{How: OriginUnknown, Pin: pin}
	for i, entry := range entries {
		how := OriginFetched
		if entry.From == "" {
			how = OriginSupplied
		}
		if i > 0 && how != o.How {
			how = OriginMixed
		}
		o.How, o.From, o.SignedIndex = how, cmp.Or(o.From, entry.From), o.SignedIndex || entry.SignedIndex
		if entry.KeyPinned {
			o.Pin = PinMatched
		}
	}
	return o
}

// describe gives the summary's images, packages and inputs their origins. It leaves the lock's own lists as they are.
func (r recorded) describe(s *Summary) {
	// The first release names no builder. Its lock does not say which files were pinned, and has the true source of each package.
	first := s.BuiltBy == ""
	for i := range s.Images {
		r.describeImage(&s.Images[i])
	}
	s.Inputs = slices.Clone(s.Inputs)
	for i, input := range s.Inputs {
		pin := PinNone
		if input.Pinned || namesDigest(input.Source) {
			pin = PinMatched
		} else if first && isURL(input.Source) {
			pin = PinUnknown
		}
		entries := r[recordKey{input.Name, input.Digest}]
		if len(entries) == 0 && input.Source == "" {
			entries = []buildrecord.Entry{{}} // There was no place to fetch it from.
		}
		s.Inputs[i].Origin = originOf(entries, pin)
	}
	s.Packages = slices.Clone(s.Packages)
	for i, p := range s.Packages {
		entries, pin := r[recordKey{p.Path, p.Digest}], PinNone
		switch {
		case first && isURL(p.Source):
			entries, pin = []buildrecord.Entry{{From: p.Source, SignedIndex: true}}, PinUnknown
		// The first release drops the builder when it trims a later bundle, where every package has the source that fits its path.
		case first && "/"+p.Source != p.Path:
			entries = []buildrecord.Entry{{}}
		case len(entries) == 0:
			pin = PinUnknown
		}
		origin := originOf(entries, pin)
		s.Packages[i].Origin, s.Packages[i].Source = origin, cmp.Or(origin.From, p.Source)
	}
}

func (r recorded) describeImage(image *ImageSummary) {
	image.Platforms = slices.Clone(image.Platforms)
	pin := PinNone
	if namesDigest(image.Source) {
		pin = PinMatched
	}
	var all []buildrecord.Entry
	for i, p := range image.Platforms {
		entries := r[recordKey{image.Name, p.Digest}]
		image.Platforms[i].Origin, all = Origin{}, append(all, entries...)
		if image.Source != "" {
			image.Platforms[i].Origin = originOf(entries, pin)
		}
	}
	if image.Source != "" {
		image.Origin = originOf(all, pin)
	}
}

func isURL(source string) bool {
	return strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
}

// namesDigest reports whether source is an image reference with a digest. A build accepts no other image for it.
func namesDigest(source string) bool {
	_, pin, _ := strings.Cut(source, "@")
	return !isURL(source) && !strings.HasPrefix(source, "./") && digest.Digest(pin).Validate() == nil
}
