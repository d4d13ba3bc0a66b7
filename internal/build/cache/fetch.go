package cache

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
)

// unknownSource stands for the source of a blob that the cache holds without a record of its download.
const unknownSource = "the build cache"

// Fetch returns the blob with the digest want. If the cache lacks it, download writes it from source, which must hold no credential.
// Fetch also returns where the blob really came from, since an earlier build may have used another mirror.
func (c *Cache) Fetch(ctx context.Context, want digest.Digest, source string, download func(io.Writer) error) (Blob, string, error) {
	key := "source of " + want.String()
	if blob, ok := c.Get(ctx, want); ok {
		if earlier, ok := Recall[string](c, key); ok {
			return blob, earlier, nil
		}
		return blob, unknownSource, nil
	}
	// The record comes first, so that a build which runs at the same time never finds the blob without it.
	if err := Remember(c, key, source); err != nil {
		return Blob{}, "", err
	}
	blob, err := c.Put(want, download)
	return blob, source, err
}
