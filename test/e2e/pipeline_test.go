package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	cdi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// TestDemo runs what make demo runs, and then judges the cluster and the bundles that it leaves.
func TestDemo(t *testing.T) {
	l := lab.Start(t, demo.Spec())
	plainFiles := l.Node(demo.PlainNode).Files()
	demo.OnLab(l, t.Output(), "arm64")

	t.Run("each vendor's devices are allocatable and held by a pod", func(t *testing.T) {
		l := l.For(t)
		for _, want := range []struct {
			node, resource, pod, device string
			count                       int64
		}{
			{demo.AscendNode, demo.AscendResource, "npu-user", "/dev/davinci_manager", 8},
			{demo.AMDNode, demo.AMDResource, "gpu-user", "/dev/kfd", 4},
			{demo.NVIDIANode, demo.NVIDIAResource, "nvidia-user", "/dev/nvidiactl", 4},
		} {
			if got := l.Allocatable(want.node, want.resource); got != want.count {
				t.Errorf("%s offers %d of %s, want %d", want.node, got, want.resource, want.count)
			}
			l.Kubectl("exec", want.pod, "--", "test", "-c", want.device).OK()
		}
	})

	t.Run("the AMD node has a valid CDI spec", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "amd.json")
		if err := os.WriteFile(path, []byte(l.For(t).Node(demo.AMDNode).Run("cat", "/etc/cdi/amd.json").OK()), 0o600); err != nil {
			t.Fatal(err)
		}
		spec, err := cdi.ReadSpec(path, 0)
		if err != nil {
			t.Fatal(err)
		}
		if spec.Kind != demo.AMDResource || spec.GetDevice("3") == nil {
			t.Errorf("the spec is for %s and has %d devices, want all four GPUs", spec.Kind, len(spec.Devices))
		}
	})

	t.Run("the plain node is unchanged", func(t *testing.T) {
		if diff := cmp.Diff(plainFiles, l.For(t).Node(demo.PlainNode).Files()); diff != "" {
			t.Errorf("its files differ (-before +after):\n%s", diff)
		}
	})

	t.Run("a second install runs no Job and changes no workload", func(t *testing.T) {
		l := l.For(t)
		workloads := func() string {
			return l.Kubectl("get", "daemonsets,pods", "--all-namespaces", "--selector=kubectl-accel.dev/workload", "--output",
				`jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.metadata.generation} `+
					`{.status.containerStatuses[*].restartCount}{"\n"}{end}`).OK()
		}
		before, seen := workloads(), len(l.Requests())
		l.Accel(slices.Concat([]string{"install", plainHTTP}, demo.Bundles(demo.Registry))...).OK()
		for _, request := range l.Requests()[seen:] {
			if request.Resource == "jobs" && request.Verb == "create" && !request.DryRun {
				t.Errorf("the Job %s was made", request.Name)
			}
		}
		if after := workloads(); before == "" || after != before {
			t.Errorf("the workloads were\n%s\nand are now\n%s", before, after)
		}
	})

	t.Run("crane validates every image", func(t *testing.T) {
		l := l.For(t)
		for _, reference := range demo.Bundles(demo.Registry) {
			for _, image := range imageReferences(l, reference) {
				l.Run("crane", "validate", "--insecure", "--remote", image).OK()
			}
		}
	})

	t.Run("the arm64 image runs under qemu", func(t *testing.T) {
		l := l.For(t)
		image := imageReferences(l, demo.Bundles(demo.Registry)[0])["ascend-k8sdeviceplugin"]
		root := l.TempDir()
		files := filepath.Join(l.TempDir(), "files.tar")
		l.Run("crane", "export", "--insecure", "--platform=linux/arm64", image, files).OK()
		l.Run("tar", "--extract", "--file", files, "--directory", root).OK()
		var config struct{ Config struct{ Entrypoint []string } }
		if err := json.Unmarshal([]byte(l.Run("crane", "config", "--insecure", "--platform=linux/arm64", image).OK()), &config); err != nil {
			t.Fatal(err)
		}
		got := l.Run("qemu-aarch64-static", filepath.Join(root, config.Config.Entrypoint[0]), "-version").OK()
		if !strings.Contains(got, ascend.Newest) {
			t.Errorf("the program printed %q, want the version %s", got, ascend.Newest)
		}
	})

	t.Run("NVIDIA", func(t *testing.T) { testNVIDIA(t, l, demo.Bundles(demo.Registry)[2]) })
}

func TestDemoWithoutLab(t *testing.T) {
	var out strings.Builder
	demo.WithoutLab(t, t.TempDir(), &out)
	for _, want := range []string{"Built ascend", "Built amd", "linux/arm64", "Values for install --set"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, out.String())
		}
	}
}

// imageReferences returns the reference of each image of a bundle in a registry, by its name.
func imageReferences(l *lab.Lab, reference string) map[string]string {
	t := l.T()
	t.Helper()
	location, err := bundle.ParseLocation(reference)
	if err != nil {
		t.Fatalf("%v", err)
	}
	l.Login()
	options := bundle.RegistryOptions{PlainHTTP: true, ConfigFile: l.DockerConfig()}
	b, err := bundle.Open(t.Context(), location, bundle.OpenOptions{Registry: options})
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer b.Close()
	images := map[string]string{}
	for _, image := range b.Lock.Images {
		images[image.Name] = location.Name() + "@" + image.Digest.String()
	}
	if len(images) < 2 {
		t.Fatalf("%s has the images %v, want the agent and at least one more", reference, images)
	}
	return images
}

// TestInstallFromCopies installs a made-up vendor's bundle, of which the plugin knows
// nothing, from copies that other tools made, through a registry that refuses pushes.
func TestInstallFromCopies(t *testing.T) {
	l := lab.Start(t, lab.Spec{Nodes: []lab.Node{
		{Name: "oras", Card: lab.ExampleX1, Count: 1},
		{Name: "crane", Card: lab.ExampleX1, Count: 2, Containerd: 2},
		{Name: "skopeo", Card: lab.ExampleX1, Count: 3},
	}})
	source := buildExample(l, example.Options{Archs: []string{"amd64", "arm64"}})
	digest := l.Run("crane", "digest", "--insecure", source).OK()
	readOnly := l.AddRegistry(lab.RegistrySpec{Port: 5443, TLS: true, Login: true, ReadOnly: true})
	l.Login(readOnly)
	l.PullSecret(readOnly, "default", "pull")

	for i, tool := range []string{"oras", "crane", "skopeo"} {
		t.Run(tool, func(t *testing.T) {
			l := l.For(t)
			path := "/copies/" + tool + ":1"
			copied := lab.Registry + path
			switch tool {
			case "oras":
				l.Run(tool, "cp", "--from-plain-http", "--to-plain-http", source, copied).OK()
			case "crane":
				l.Run(tool, "copy", "--insecure", source, copied).OK()
			case "skopeo":
				l.Run(tool, "--insecure-policy", "copy", "--all", "--preserve-digests", "--src-tls-verify=false", "--dest-tls-verify=false",
					"docker://"+source, "docker://"+copied).OK()
			}
			if got := l.Run("crane", "digest", "--insecure", copied).OK(); got != digest {
				t.Fatalf("the copy has the digest %s, want %s", got, digest)
			}

			// Each copy goes to a node that has pulled nothing, so the images must come from that copy.
			l.Accel("install", readOnly.Address+path, "--selector", "kubernetes.io/hostname="+tool, "--yes",
				"--registry-ca-file", readOnly.CAFile, "--registry-pull-secret", "default/pull").OK()
			if got := l.Allocatable(tool, example.Resource); got != int64(i+1) {
				t.Errorf("the node offers %d devices, want %d", got, i+1)
			}
			image := l.Kubectl("get", "pods", "--namespace", example.Namespace, "--field-selector", "spec.nodeName="+tool,
				"--output", "jsonpath={.items[*].spec.containers[0].image}").OK()
			if want := readOnly.Address + "/copies/" + tool + "@"; !strings.HasPrefix(image, want) {
				t.Errorf("the node runs %q, want an image of %s", image, want)
			}
			l.Node(tool).Run("test", "-d", example.LogFolder).OK()
		})
	}
}
