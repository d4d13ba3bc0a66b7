package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Login is the content of a pull secret: a Docker config. It is nil where the registry needs none.
type Login []byte

type dockerConfig[T auths | json.RawMessage] struct {
	Auths T `json:"auths"`
}

// chooseLogin settles the origin of the pull secret. The old one stays only while the nodes pull from the same host.
func chooseLogin(src *record.Source, old record.Source, req Request) {
	src.PullSecret, src.FromLogin = "", false
	if hostOf(src.Repository) == hostOf(old.Repository) {
		src.PullSecret, src.FromLogin = old.PullSecret, old.FromLogin
	}
	if req.PullSecret != nil {
		src.PullSecret, src.FromLogin = *req.PullSecret, false
	}
	if req.FromLogin {
		src.PullSecret, src.FromLogin = "", true
	}
}

// Login finds what the revision's pods pull with. It reads the pull secret's origin afresh, since logins expire.
// Where an origin that is only remembered cannot be read, the copy of the last run serves.
func (s *Supplier) Login(ctx context.Context, history record.History, rev *record.Revision, req Request) (Login, error) {
	src := rev.Settings.Source
	switch {
	case !src.NeedsLogin():
		return nil, nil
	case s.ReadOnly:
		return Login("{}"), nil
	case req.FromLogin:
		return s.fromLogin(ctx, history, rev, req.Registry)
	case req.PullSecret != nil:
		found, err := s.readLogin(ctx, src.PullSecret)
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("%w; create it with 'kubectl create secret docker-registry', or use your own login with "+
				"--registry-pull-secret-from-login", err)
		}
		return found, err
	}

	var originErr error
	if src.PullSecret != "" {
		found, err := s.readLogin(ctx, src.PullSecret)
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return found, err
		}
		originErr = err
	}
	copied, err := s.readLogin(ctx, record.Namespace+"/"+render.PullSecret(rev))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; give --registry-pull-secret or --registry-pull-secret-from-login again", cmp.Or(originErr, err))
	case src.FromLogin:
		return s.refreshed(ctx, history, rev, copied, req.Registry)
	case apierrors.IsForbidden(originErr):
		s.Warn(fmt.Sprintf("you may not read Secret %s, so the copy that was made of it stays in use", src.PullSecret))
	default:
		s.Warn(fmt.Sprintf("Secret %s is gone, so the copy that was made of it stays in use", src.PullSecret))
	}
	return copied, nil
}

// Require refuses a pull secret that is misnamed, or that the user may not read.
func (s *Supplier) Require(ctx context.Context, req Request) error {
	if req.PullSecret == nil || *req.PullSecret == "" || req.FromLogin {
		return nil
	}
	namespace, name, _ := strings.Cut(*req.PullSecret, "/")
	if namespace == "" || name == "" {
		return fmt.Errorf("the pull secret %q must be given as NAMESPACE/NAME", *req.PullSecret)
	}
	if s.ReadOnly {
		return nil
	}
	err := s.Cluster.Require(ctx, []cluster.Right{{Verbs: []string{"get"}, Resource: "secrets", Namespace: namespace, Name: name}})
	if errors.Is(err, cluster.ErrRightsLacking) {
		return fmt.Errorf("%w. That role reads Secrets in namespace %s, so you can keep the pull secret there", err, record.Namespace)
	}
	return err
}

// readLogin reads a pull secret, given as namespace/name.
func (s *Supplier) readLogin(ctx context.Context, secretName string) (Login, error) {
	namespace, name, _ := strings.Cut(secretName, "/")
	secret, err := s.Cluster.Client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading pull secret %s/%s: %w", namespace, name, err)
	case secret.Type == corev1.SecretTypeDockerConfigJson:
		return secret.Data[corev1.DockerConfigJsonKey], nil
	case secret.Type == corev1.SecretTypeDockercfg:
		return json.Marshal(dockerConfig[json.RawMessage]{secret.Data[corev1.DockerConfigKey]})
	default:
		return nil, fmt.Errorf("%s/%s has type %s and is not a pull secret; create one with 'kubectl create secret docker-registry'",
			namespace, name, secret.Type)
	}
}

// Secret returns the login as one of a bundle's objects.
func (l Login) Secret(bundle, namespace, name string) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{record.BundleLabel: bundle}},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: l},
	})
	return &unstructured.Unstructured{Object: content}, err
}
