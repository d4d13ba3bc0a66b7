//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/test/standin/apiserver"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// start begins a program, which needs the variables and must be able to read the files.
func start(p *program.Program, variables []string, files ...string) error {
	if err := p.Start(); err != nil {
		return err
	}
	log.Printf("starting and the version is v%s", p.Release)
	var errs []error
	for _, name := range variables {
		if os.Getenv(name) == "" {
			errs = append(errs, fmt.Errorf("%s is not set", name))
		}
	}
	for _, file := range files {
		_, err := os.ReadFile(file)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

type ascendJob struct {
	Metadata apiserver.Metadata
	Spec     struct {
		ReplicaSpecs map[string]struct {
			Template struct{ Spec json.RawMessage }
		}
	}
}

func operator(ctx context.Context, p *program.Program) error {
	p.Flags.Bool("enableGangScheduling", true, "")
	p.Flags.Float64("kubeApiQps", 0, "")
	p.Flags.Int("kubeApiBurst", 0, "")
	if err := start(p, nil); err != nil {
		return err
	}
	if _, err := apiserver.Call(ctx, http.MethodGet, volcanoAPI+"/podgroups", nil); err != nil {
		return fmt.Errorf(`unable to create operator-controller err: no matches for kind "PodGroup": %w`, err)
	}
	if err := os.WriteFile("/user/mindx-dl/ranktable/hccl.json", []byte("{}"), 0o640); err != nil {
		return err
	}
	log.Print("starting manager")
	return everySecond(ctx, func(ctx context.Context) error {
		jobs, err := apiserver.List[ascendJob](ctx, "/apis/mindxdl.gitee.com/v1/ascendjobs")
		for _, job := range jobs {
			err = errors.Join(err, runJob(ctx, &job))
		}
		return err
	})
}

// runJob gives a job its PodGroup and one pod of each kind. They go when the job does.
func runJob(ctx context.Context, job *ascendJob) error {
	meta := func(name string) string {
		return fmt.Sprintf(`{"name": %q,
  "ownerReferences": [{"apiVersion": "mindxdl.gitee.com/v1", "kind": "AscendJob", "name": %q, "uid": %q, "controller": true}]}`,
			name, job.Metadata.Name, job.Metadata.UID)
	}
	home := "/namespaces/" + job.Metadata.Namespace
	err := create(ctx, volcanoAPI+home+"/podgroups",
		fmt.Appendf(nil, `{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": %s}`, meta(job.Metadata.Name)))
	for kind, replica := range job.Spec.ReplicaSpecs {
		pod := fmt.Appendf(nil, `{"metadata": %s, "spec": %s}`, meta(job.Metadata.Name+"-"+strings.ToLower(kind)+"-0"), replica.Template.Spec)
		err = errors.Join(err, create(ctx, "/api/v1"+home+"/pods", pod))
	}
	return err
}

func clusterd(ctx context.Context, p *program.Program) error {
	p.Flags.Bool("useProxy", false, "")
	err := start(p, []string{"NODE_NAME", "POD_IP"}, "/home/hwMindX/relationFaultCustomization.json", "/home/hwMindX/faultDuration.json",
		"/home/hwMindX/publicFaultConfiguration.json", "/home/hwMindX/fdConfig.yaml")
	if err != nil {
		return err
	}
	if _, err := apiserver.Call(ctx, http.MethodGet, volcanoAPI+"/podgroups", nil); err != nil {
		return fmt.Errorf("volcano not exist, please deploy volcano: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(os.Getenv("POD_IP"), "8899"))
	if err != nil {
		return err
	}
	defer listener.Close()
	log.Print("clusterd starts to serve")
	return everySecond(ctx, func(ctx context.Context) error {
		nodes, err := reportedNodes(ctx, false)
		if len(nodes) == 0 {
			return err
		}
		const name = "cluster-info-device-0"
		report := encode(configMap{apiserver.Metadata{Name: name}, map[string]string{"DeviceInfoCfg": strings.Join(nodes, " ")}})
		if _, err := apiserver.Call(ctx, http.MethodPut, clusterInfo+"/"+name, report); !apiserver.HasStatus(err, http.StatusNotFound) {
			return err
		}
		return create(ctx, clusterInfo, report)
	})
}

func noded(ctx context.Context, p *program.Program) error {
	p.Int("reportInterval", 5, 1, 300)
	p.Int("monitorPeriod", 60, 60, 600)
	p.Int("resultMaxAge", 7, 7, 700)
	if err := start(p, []string{"NODE_NAME", "XDL_IP"}, "/usr/local/NodeDConfiguration.json", "/usr/local/fdConfig.yaml"); err != nil {
		return err
	}
	if _, err := p.AwaitDriver(ctx); err != nil {
		return fmt.Errorf("init device manager failed when start, error: %w", err)
	}
	log.Print("init config from local json file success")
	log.Print("[WARN] there is no IPMI device")
	// A healthy node has no ConfigMap.
	return everySecond(ctx, func(ctx context.Context) error {
		_, err := apiserver.Call(ctx, http.MethodDelete, clusterInfo+"/mindx-dl-nodeinfo-"+os.Getenv("NODE_NAME"), nil)
		if apiserver.HasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
}
