package build_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

func Example() {
	ctx := context.Background()
	src, err := build.Load("testdata/example")
	if err != nil {
		log.Fatal(err)
	}
	b, err := build.Bundle(ctx, src, build.Options{Platforms: []string{"linux/arm64"}})
	if err != nil {
		log.Fatal(err)
	}
	archive := filepath.Join(os.TempDir(), fmt.Sprintf("example-%d.tar", os.Getpid()))
	if _, err := mirror.Copy(ctx, b, bundle.Location{Path: archive}, mirror.Options{}); err != nil {
		log.Fatal(err)
	}
	defer os.Remove(archive)
	for _, image := range b.Lock.Images {
		fmt.Println(image.Name, len(image.Platforms))
	}
	// Output:
	// greeting 1
	// accel-agent 2
}
