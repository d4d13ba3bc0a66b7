//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/standin/apiserver"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// startVolcano does what both of Volcano's programs do first. They also take the flags that are named, and ignore them.
func startVolcano(flags *flag.FlagSet, ignored ...string) error {
	for _, name := range append(ignored, "v", "log_dir", "log_file_max_size", "kube-api-qps", "kube-api-burst", "enable-healthz",
		"enable-metrics", "leader-elect", "logtostderr") {
		flags.String(name, "", "")
	}
	logFile, alsoStderr := flags.String("log_file", "", ""), flags.Bool("alsologtostderr", false, "")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	// The stand-in is static, so it looks for the loader that the real program is linked against.
	if _, err := os.Stat("/lib/ld-musl-" + program.Machine(runtime.GOARCH) + ".so.1"); err != nil {
		return err
	}
	file, err := os.OpenFile(*logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	log.SetOutput(file)
	if *alsoStderr {
		log.SetOutput(io.MultiWriter(os.Stderr, file))
	}
	log.Printf("starting with %q", os.Args[1:])
	return nil
}

func controller(ctx context.Context) error {
	flags := flag.NewFlagSet("vc-controller-manager", flag.ExitOnError)
	if err := startVolcano(flags, "worker-threads", "worker-threads-for-gc", "worker-threads-for-podgroup"); err != nil {
		return err
	}
	release, err := program.OwnRelease()
	if err == nil && release.From(26, 1) {
		_, err = os.Stat(map[string]string{"amd64": "/lib64/ld-linux-x86-64.so.2", "arm64": "/lib/ld-linux-aarch64.so.1"}[runtime.GOARCH])
	}
	if err != nil {
		return err
	}
	return everySecond(ctx, func(ctx context.Context) error {
		_, err := apiserver.Call(ctx, http.MethodGet, "/apis/batch.volcano.sh/v1alpha1/jobs", nil)
		return err
	})
}

func scheduler(ctx context.Context) error {
	flags := flag.NewFlagSet("vc-scheduler", flag.ExitOnError)
	confFile, plugins := flags.String("scheduler-conf", "", ""), flags.String("plugins-dir", "", "")
	if err := startVolcano(flags, "percentage-nodes-to-find", "schedule-period", "node-worker-threads"); err != nil {
		return err
	}
	conf, err := os.ReadFile(*confFile)
	if err != nil {
		return err
	}
	if err := create(ctx, volcanoAPI+"/queues",
		[]byte(`{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}}`)); err != nil {
		return err
	}
	plugin := string(regexp.MustCompile(`volcano-npu_\S+`).Find(conf))
	_, unknown := os.ReadFile(filepath.Join(*plugins, plugin+".so"))
	viaClusterD := strings.Contains(string(conf), `"useClusterInfoManager":"true"`)
	return everySecond(ctx, func(ctx context.Context) error {
		if unknown != nil {
			log.Printf("Failed to get plugin %s.", plugin)
		}
		nodes, err := reportedNodes(ctx, viaClusterD)
		if err != nil {
			return err
		}
		return placePods(ctx, nodes, unknown == nil)
	})
}

// reportedNodes names the nodes whose chips ClusterD has reported, or else their device plugins.
func reportedNodes(ctx context.Context, viaClusterD bool) ([]string, error) {
	const prefix = "mindx-dl-deviceinfo-"
	path := deviceInfos
	if viaClusterD {
		path = clusterInfo
	}
	maps, err := apiserver.List[configMap](ctx, path)
	var nodes []string
	for _, m := range maps {
		if node, ok := strings.CutPrefix(m.Metadata.Name, prefix); ok {
			nodes = append(nodes, node)
		} else if m.Metadata.Name == "cluster-info-device-0" {
			nodes = strings.Fields(m.Data["DeviceInfoCfg"])
		}
	}
	return nodes, err
}

// placePods binds Volcano's pods that wait. It knows one rule: a node that is reported, that the pod allows, and that has the chips free.
func placePods(ctx context.Context, nodes []string, choosesChips bool) error {
	pods, err := apiserver.List[apiserver.Pod](ctx, "/api/v1/pods?fieldSelector=spec.schedulerName=volcano")
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		for _, node := range nodes {
			resource, chips, err := freeChips(ctx, &pod, node, pods)
			if err != nil {
				return err
			}
			if len(chips) == 0 {
				continue
			}
			meta := apiserver.Metadata{Name: pod.Metadata.Name}
			if choosesChips {
				meta.Annotations = map[string]string{resource: strings.Join(chips, ","), "predicate-time": fmt.Sprint(time.Now().UnixNano())}
			}
			// The server copies a binding's annotations to the pod. The next pod waits for the next round, which sees this one's chips.
			return create(ctx, pod.Path()+"/binding", fmt.Appendf(nil, `{"metadata": %s, "target": {"name": %q}}`, encode(meta), node))
		}
	}
	return nil
}

// freeChips chooses a pod's chips on a node, or none if it cannot go there.
func freeChips(ctx context.Context, pod *apiserver.Pod, node string, others []apiserver.Pod) (resource string, chips []string, err error) {
	if len(pod.Spec.Affinity) > 0 && !strings.Contains(string(pod.Spec.Affinity), strconv.Quote(node)) {
		return "", nil, nil
	}
	found, err := apiserver.List[struct {
		Status struct{ Allocatable map[string]string }
	}](ctx, "/api/v1/nodes?fieldSelector=metadata.name="+node)
	if len(found) == 0 {
		return "", nil, err
	}
	for resource, limit := range pod.Spec.Containers[0].Resources.Limits {
		chip, isChip := strings.CutPrefix(resource, "huawei.com/")
		wanted, wantedErr := strconv.Atoi(limit)
		has, hasErr := strconv.Atoi(found[0].Status.Allocatable[resource])
		if !isChip || errors.Join(wantedErr, hasErr) != nil {
			continue
		}
		for i := range has {
			name := fmt.Sprint(chip, "-", i)
			if !slices.ContainsFunc(others, func(p apiserver.Pod) bool {
				return p.Spec.NodeName == node && slices.Contains(strings.Split(p.Metadata.Annotations[resource], ","), name)
			}) {
				chips = append(chips, name)
			}
		}
		if len(chips) >= wanted {
			return resource, chips[:wanted], nil
		}
	}
	return "", nil, nil
}
