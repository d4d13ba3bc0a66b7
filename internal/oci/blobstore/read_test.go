package blobstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// fixedSource serves the same bytes for every descriptor.
type fixedSource struct {
	Source
	data []byte
}

func (fixedSource) Info() Info { return Info{} }

func (s fixedSource) Open(_ context.Context, _ ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s.data[offset:])), nil
}

func TestReaderStaysVerifiedAfterSeeksBackwards(t *testing.T) {
	const size = 1000
	seed := rand.NewChaCha8([32]byte{})
	random, good := rand.New(seed), make([]byte, size)
	_, _ = seed.Read(good)
	desc := NewPiece("application/octet-stream", good, "").Descriptor
	for round := range 200 {
		data, damaged := bytes.Clone(good), round%2 == 1
		if damaged {
			data[random.IntN(size)] ^= 1
		}
		r := stored(fixedSource{data: data}, desc).Reader(t.Context(), nil)
		r.OpenAhead()
		for offset := int64(0); random.IntN(4) > 0; {
			read, _ := io.CopyN(io.Discard, r, random.Int64N(size-offset))
			offset, _ = r.Seek(random.Int64N(offset+read+1), io.SeekStart)
		}
		if _, err := io.ReadAll(r); errors.Is(err, ErrDamaged) != damaged || !damaged && err != nil {
			t.Fatalf("round %d, damaged %t: got %v", round, damaged, err)
		}
	}
}
