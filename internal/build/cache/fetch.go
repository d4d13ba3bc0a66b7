package cache

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
)

// unknownSource stands for the source of a blob that the cache holds without a record of its download.
const unknownSource = "the build cache"

func sourceKey(d digest.Digest) string { return "source of " + d.String() }

// NoteSource records for [Cache.Fetch] where a blob was downloaded from. source must hold no credential.
func (c *Cache) NoteSource(d digest.Digest, source string) error {
	return Remember(c, sourceKey(d), source)
}

// Fetch returns the blob with the digest want. If the cache lacks it, download writes it from source, which must hold no credential.
// Fetch also returns where the blob really came from, since an earlier build may have used another mirror.
func (c *Cache) Fetch(ctx context.Context, want digest.Digest, source string, download func(io.Writer) error) (Blob, string, error) {
	if blob, ok := c.Get(ctx, want); ok {
		if earlier, ok := Recall[string](c, sourceKey(want)); ok {
			return blob, earlier, nil
		}
		return blob, unknownSource, nil
	}
	// The record comes first, so that a build which runs at the same time never finds the blob without it.
	if err := c.NoteSource(want, source); err != nil {
		return Blob{}, "", err
	}
	blob, err := c.Put(want, download)
	return blob, source, err
}
