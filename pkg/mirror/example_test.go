package mirror_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

func ExampleCopy() {
	ctx := context.Background()
	b, err := bundle.Open(ctx, bundle.Location{Path: "../bundle/testdata/v1/example-1.0.tar"}, bundle.OpenOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	dir, err := os.MkdirTemp("", "layout")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for range 2 {
		result, err := mirror.Copy(ctx, b, bundle.Location{Path: dir}, mirror.Options{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Copied.Blobs, "blobs copied,", result.Present.Blobs, "there already")
	}
	// Output:
	// 16 blobs copied, 0 there already
	// 0 blobs copied, 16 there already
}
