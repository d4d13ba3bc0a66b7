package buildrecord

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

type noBlobs struct{ blobstore.Source }

func (noBlobs) Info() blobstore.Info { return blobstore.Info{} }

func (noBlobs) Open(context.Context, ocispec.Descriptor, int64) (io.ReadCloser, error) {
	return nil, blobstore.ErrNotFound
}

func manifestOf(t testing.TB, record []byte) []byte {
	layer := ocispec.Descriptor{MediaType: MediaType, Digest: digest.FromBytes(record), Size: int64(len(record)), Data: record}
	data, err := json.Marshal(ocispec.Manifest{Layers: []ocispec.Descriptor{layer}})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// FuzzRead takes its input as a manifest and as a record, since the layer's digest would stop every change to a record.
func FuzzRead(f *testing.F) {
	seed := []byte(`{"entries":[{"name":"b","digest":"sha256:00","from":"https://a.example/b"},{"name":"a","signedIndex":true}]}`)
	f.Add(seed)
	f.Add(manifestOf(f, seed))
	f.Add([]byte(`{"layers":[{"digest":"md5:0","size":-1}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(manifest []byte) (Record, error) {
			return Read(t.Context(), &blobstore.Piece{Descriptor: ocispec.Descriptor{Data: manifest}, From: noBlobs{}})
		}
		for _, manifest := range [][]byte{data, manifestOf(t, data)} {
			record, err := read(manifest)
			if err != nil {
				continue
			}
			want := Of(record.Entries)
			written, err := json.Marshal(want)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := read(manifestOf(t, written)); err != nil || !slices.Equal(got.Entries, want.Entries) {
				t.Errorf("%s is read as %+v and %v", written, got, err)
			}
		}
	})
}
