package bundle

// Origin says how the build came by a file, an image or a package. Only a [Summary] has it, and never a [Lock].
type Origin struct {
	// How is [OriginFetched], [OriginSupplied], [OriginMixed] or [OriginUnknown].
	How string `json:"how" since:"1"`
	// From is the URL or the image reference that the bytes were fetched from, if they were.
	From string `json:"from,omitempty" since:"1"`
	// Pin is [PinMatched], [PinNone] or [PinUnknown]. A package matches a pin through a signed index whose key is pinned.
	Pin string `json:"pin" since:"1"`
	// SignedIndex says that a package matched the signed index of its repository.
	SignedIndex bool `json:"signedIndex,omitempty" since:"1"`
}

// The settings of [Origin.How].
const (
	// OriginFetched is a download or a pull, by this build or by an earlier one that left it in the cache.
	OriginFetched = "fetched"
	// OriginSupplied is a file that the build found on its machine.
	OriginSupplied = "supplied"
	// OriginMixed was fetched for one platform or in one build of this digest, and supplied for another.
	OriginMixed = "mixed"
	// OriginUnknown is what no build record describes.
	OriginUnknown = "unknown"
)

// The settings of [Origin.Pin].
const (
	// PinMatched means that the recipe gives a checksum or a digest, and the bytes have it.
	PinMatched = "matched"
	// PinNone means that the bytes were compared with no pin.
	PinNone = "none"
	// PinUnknown means that the bundle does not say.
	PinUnknown = "unknown"
)

// The settings of [Summary.BuildRecord].
const (
	// RecordNone means that the bundle has no build record that can be read.
	RecordNone = "none"
	// RecordUnchecked means that no key was given to check the record with.
	RecordUnchecked = "unchecked"
	// RecordVerified means that the key has signed the record.
	RecordVerified = "verified"
	// RecordUntrusted means that the key has not signed the record, so it was not used.
	RecordUntrusted = "untrusted"
)
