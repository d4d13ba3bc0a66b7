//go:build linux

// Command parts stands in for the program whose name it has: Volcano's two, Ascend Operator, ClusterD or NodeD.
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/standin/apiserver"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

const (
	volcanoAPI  = "/apis/scheduling.volcano.sh/v1beta1"
	deviceInfos = "/api/v1/namespaces/kube-system/configmaps"
	clusterInfo = "/api/v1/namespaces/mindx-dl/configmaps"
)

func main() {
	name := filepath.Base(os.Args[0])
	logFile := "/var/log/mindx-dl/" + name + "/" + name + ".log"
	switch name {
	case "vc-scheduler":
		log.Fatal(scheduler(context.Background()))
	case "vc-controller-manager":
		log.Fatal(controller(context.Background()))
	case "ascend-operator":
		program.Main(name, logFile, operator)
	case "clusterd":
		program.Main(name, logFile, clusterd)
	case "noded":
		program.Main(name, logFile, noded)
	default:
		log.Fatalf("there is no stand-in for %s", name)
	}
}

// everySecond does the work until ctx ends. It ends sooner if the cluster refuses the program's account, so that a missing right shows.
func everySecond(ctx context.Context, work func(context.Context) error) error {
	for {
		err := work(ctx)
		if apiserver.HasStatus(err, http.StatusForbidden) {
			return err
		}
		if err != nil {
			log.Print(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

// create makes an object, unless it exists.
func create(ctx context.Context, path string, body []byte) error {
	_, err := apiserver.Call(ctx, http.MethodPost, path, body)
	if apiserver.HasStatus(err, http.StatusConflict) {
		return nil
	}
	return err
}

// configMap is the part of a ConfigMap that the stand-ins read and write.
type configMap struct {
	Metadata apiserver.Metadata `json:"metadata"`
	Data     map[string]string  `json:"data"`
}

func encode[T any](object T) []byte {
	data, _ := json.Marshal(object) // No field can fail to encode.
	return data
}
