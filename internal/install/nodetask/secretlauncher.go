package nodetask

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const (
	// argumentTask is the value of [record.TaskLabel] on a Secret that holds a task.
	argumentTask = "argument"
	// argumentVariable names the task in that Secret, and in the container's environment.
	argumentVariable = "ACCEL_TASK"
)

// SecretLauncher keeps a user's values out of pods and Jobs, which more people may read than Secrets.
// A task that holds one goes into a Secret, from which the kubelet fills in the agent's argument.
type SecretLauncher struct {
	Launcher
	secrets typedv1.SecretInterface
	bundle  string
	values  []string
	create  func(*corev1.Secret) error

	mu sync.Mutex
	// names holds the Secrets' names by task. Nodes that have the same steps share one.
	names map[string]string
}

// NewSecretLauncher returns a launcher that works until ctx ends. Close it when its pods have ended.
func NewSecretLauncher(
	ctx context.Context, launcher Launcher, secrets typedv1.SecretInterface, bundle string, values []string,
) *SecretLauncher {
	return &SecretLauncher{
		Launcher: launcher, secrets: secrets, bundle: bundle, values: values, names: map[string]string{},
		create: func(secret *corev1.Secret) error {
			_, err := secrets.Create(ctx, secret, metav1.CreateOptions{})
			return err
		},
	}
}

// Launch implements [Launcher].
func (l *SecretLauncher) Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	pod, err := l.Launcher.Launch(node, task)
	if err != nil || !l.confidential(task) {
		return pod, err
	}
	agent := &pod.Containers[0]
	name, err := l.secretOf(agent.Command[1])
	if err != nil {
		return corev1.PodSpec{}, fmt.Errorf("putting the agent's task into a Secret: %w", err)
	}
	agent.Command[1] = "$(" + argumentVariable + ")"
	agent.Env = append(agent.Env, corev1.EnvVar{Name: argumentVariable, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: argumentVariable},
	}})
	return pod, nil
}

func (l *SecretLauncher) confidential(task protocol.Task) bool {
	if len(task.Steps) == 0 {
		return false
	}
	steps, _ := json.Marshal(task.Steps) // the launcher has just encoded them
	for _, value := range l.values {
		// A step may hold the elements of a list apart.
		if slices.ContainsFunc(strings.Split(value, ","), func(element string) bool {
			quoted, _ := json.Marshal(strings.TrimSpace(element))
			return len(quoted) > 2 && bytes.Contains(steps, quoted[1:len(quoted)-1])
		}) {
			return true
		}
	}
	return false
}

func (l *SecretLauncher) secretOf(argument string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name, ok := l.names[argument]; ok {
		return name, nil
	}
	name := l.bundle + "-task-" + rand.String(10) // A hash of the task would let a reader test guesses at the values.
	if err := l.create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{record.BundleLabel: l.bundle, record.TaskLabel: argumentTask}},
		Immutable:  new(true),
		Data:       map[string][]byte{argumentVariable: []byte(argument)},
	}); err != nil && !apierrors.IsAlreadyExists(err) {
		return "", err
	}
	l.names[argument] = name
	return name, nil
}

// Close removes the bundle's Secrets that hold tasks, a killed run's too.
func (l *SecretLauncher) Close(ctx context.Context) error {
	list, err := l.secrets.List(ctx, metav1.ListOptions{LabelSelector: taskSelector(l.bundle, argumentTask)})
	if err != nil {
		return fmt.Errorf("listing the Secrets of the agent's tasks: %w", err)
	}
	for i := range list.Items {
		if err := l.secrets.Delete(ctx, list.Items[i].Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("removing Secret %s/%s: %w", record.Namespace, list.Items[i].Name, err)
		}
	}
	return nil
}
