package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
)

// PodSpec returns the pod that an object makes, or nil if it makes none.
func PodSpec(obj *unstructured.Unstructured) (*corev1.PodSpec, error) {
	pod, _, err := findPodSpec(obj)
	return pod, err
}

// podFields is the path to the pod in objects of a kind, or nil if they have none.
func podFields(kind schema.GroupKind) []string {
	switch kind.String() {
	case "Pod":
		return []string{"spec"}
	case "DaemonSet.apps", "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "Job.batch", "ReplicationController":
		return []string{"spec", "template", "spec"}
	case "CronJob.batch":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return nil
}

func findPodSpec(obj *unstructured.Unstructured) (*corev1.PodSpec, []string, error) {
	fields := podFields(obj.GroupVersionKind().GroupKind())
	if fields == nil {
		return nil, nil, nil
	}
	content, _, err := unstructured.NestedMap(obj.Object, fields...)
	if err != nil {
		return nil, nil, err
	}
	pod := new(corev1.PodSpec)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, pod, true); err != nil {
		// The converter does not say which field has the wrong type, and the JSON decoder does.
		data, _ := json.Marshal(content) // It was read from JSON.
		return nil, nil, fmt.Errorf("%s: %w", strings.Join(fields, "."), cmp.Or(podspec.WrongType(json.Unmarshal(data, pod)), err))
	}
	if len(pod.Containers) == 0 {
		return nil, nil, errors.New("its pod has no container")
	}
	return pod, fields, nil
}

// editPodSpec calls edit on the pod that an object makes, if it makes one.
func editPodSpec(obj *unstructured.Unstructured, edit func(*corev1.PodSpec) error) error {
	pod, fields, err := findPodSpec(obj)
	if pod == nil {
		return err
	}
	if err := edit(pod); err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(obj.Object, content, fields...)
}

func containers(pod *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// setArgs gives the first container more arguments. A flag takes the place of
// the container's own of that name; flags that args itself repeats all stay.
func setArgs(pod *corev1.PodSpec, args []string) error {
	main := &pod.Containers[0]
	if _, ok := ShellScript(slices.Concat(main.Command, main.Args)); ok && len(args) > 0 {
		return fmt.Errorf("container %s starts through a shell, which would not pass on %s: run the program directly", main.Name, args[0])
	}
	replaceable := len(main.Args)
	var placed []int
	for _, arg := range args {
		name := FlagName(arg)
		i := slices.IndexFunc(main.Args[:replaceable], func(old string) bool { return name != "" && FlagName(old) == name })
		switch {
		case i < 0 || slices.Contains(placed, i) || takesNext(main.Args[:replaceable], i):
			// The flag cannot be replaced in place, so the new one goes last, where it wins.
			main.Args = append(main.Args, arg)
		default:
			main.Args[i] = arg
			placed = append(placed, i)
		}
	}
	return nil
}

func takesNext(args []string, i int) bool {
	return !strings.Contains(args[i], "=") && i+1 < len(args) && FlagName(args[i+1]) == ""
}

// FlagName returns the name in -name, --name or -name=value, or "" for an argument that is no flag.
func FlagName(arg string) string {
	if !strings.HasPrefix(arg, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return name
}

// ShellScript returns the script of a command line such as: bash -c -- SCRIPT.
func ShellScript(argv []string) (string, bool) {
	if len(argv) < 3 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(argv[0])) {
		return "", false
	}
	if !strings.HasPrefix(argv[1], "-") || !strings.HasSuffix(argv[1], "c") {
		return "", false
	}
	if argv[2] == "--" && len(argv) > 3 {
		return argv[3], true
	}
	return argv[2], true
}
