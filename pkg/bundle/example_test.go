package bundle_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func ExampleOpen() {
	loc, err := bundle.ParseLocation("testdata/v1/example-1.0.tar")
	if err != nil {
		log.Fatal(err)
	}
	key, err := os.ReadFile("testdata/v1/cosign.pub")
	if err != nil {
		log.Fatal(err)
	}
	b, err := bundle.Open(context.Background(), loc, bundle.OpenOptions{PublicKey: key})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	for _, image := range b.Lock.Images {
		fmt.Println(b.Lock.Name, b.Lock.Version, "has", image.Name, "for", len(image.Platforms), "platforms")
	}
	// Output:
	// example 1.0 has plugin for 2 platforms
	// example 1.0 has accel-agent for 2 platforms
}
