package install_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// This upgrades one rack, and rolls it back if a node fails.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", "kubeconfig")
	if err != nil {
		log.Fatal(err)
	}
	client, err := install.New(config, install.ClientOptions{
		Progress: func(e install.Event) { log.Println(e.Node, e.Step, e.State, e.Message) },
	})
	if err != nil {
		log.Fatal(err)
	}
	from, err := bundle.ParseLocation("registry.example/accel/ascend:26.1.0")
	if err != nil {
		log.Fatal(err)
	}

	result, err := client.Install(context.Background(), from, install.Options{Selector: new("rack=a1"), Atomic: true})
	if result != nil {
		for _, node := range result.Nodes {
			fmt.Println(node.Name, node.State, node.Allocatable)
		}
	}
	if err != nil && !errors.Is(err, install.ErrPartial) {
		log.Fatal(err)
	}
}
