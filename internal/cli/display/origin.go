package display

import (
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// originText words where bytes came from. named is the source that the recipe gives, which is not always their origin.
func originText(o bundle.Origin, named string) string {
	if named != "" {
		named = " (the recipe names " + named + ")"
	}
	switch o.How {
	case bundle.OriginFetched:
		return "fetched from " + o.From
	case bundle.OriginMixed:
		return "both supplied and fetched from " + o.From
	case bundle.OriginSupplied:
		return "supplied" + named
	case bundle.OriginUnknown:
		return "not recorded" + named
	}
	return "built"
}

// fileOriginText is [originText] for a file, whose name says enough if it was supplied.
func fileOriginText(input bundle.Input) string {
	if input.Origin.How == bundle.OriginSupplied {
		return originText(input.Origin, "")
	}
	return originText(input.Origin, input.Source)
}

func pinText(o bundle.Origin) string {
	if o.SignedIndex {
		return o.Pin + ", signed index"
	}
	return o.Pin
}

func (v Summary) builderText() string {
	if v.BuiltBy == "" {
		return "a release of kubectl accel that does not record its version"
	}
	return "kubectl accel " + v.BuiltBy
}

// recordText says how far the origins can be trusted. It is empty for a bundle that has nothing to record.
func (v Summary) recordText() string {
	switch v.BuildRecord {
	case bundle.RecordUnchecked:
		return "from the build record, whose signature was not checked"
	case bundle.RecordVerified:
		return "from the build record, verified with the key"
	case bundle.RecordUntrusted:
		return "not shown, because this key has not signed the build record; inspect shows them without --key"
	}
	if len(v.Inputs)+len(v.Packages) == 0 && !slices.ContainsFunc(v.Images, func(i bundle.ImageSummary) bool { return i.Source != "" }) {
		return ""
	}
	return "the bundle has no build record, which says what was fetched and what was supplied"
}
