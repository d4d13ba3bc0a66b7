package cluster

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// oneSecret is an API server with room for one Secret.
type oneSecret struct{ secret *corev1.Secret }

func (s *oneSecret) handle(r *http.Request) (any, *apierrors.StatusError) {
	resource := corev1.Resource("secrets")
	body, _ := io.ReadAll(r.Body)
	var sent corev1.Secret
	var opts metav1.DeleteOptions
	_, _ = json.Unmarshal(body, &sent), json.Unmarshal(body, &opts)
	if opts.Preconditions != nil {
		sent.ResourceVersion = *opts.Preconditions.ResourceVersion
	}
	switch lists := r.URL.Query().Has("labelSelector"); {
	case lists && s.secret == nil:
		return corev1.SecretList{}, nil
	case lists:
		return corev1.SecretList{Items: []corev1.Secret{*s.secret}}, nil
	case r.Method == http.MethodPost && s.secret != nil:
		return nil, apierrors.NewAlreadyExists(resource, "")
	case r.Method == http.MethodPost:
		sent.ResourceVersion, s.secret = "1", &sent
	case s.secret == nil:
		return nil, apierrors.NewNotFound(resource, "")
	case sent.ResourceVersion != "" && sent.ResourceVersion != s.secret.ResourceVersion:
		return nil, apierrors.NewConflict(resource, "", nil)
	case r.Method == http.MethodPut:
		sent.ResourceVersion, s.secret = s.secret.ResourceVersion+"1", &sent
	case r.Method == http.MethodDelete:
		s.secret = nil
	}
	return s.secret, nil
}

func (s *oneSecret) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	body, refusal := s.handle(r)
	if refusal != nil {
		refusal.ErrStatus.APIVersion, refusal.ErrStatus.Kind = "v1", "Status"
		body = refusal.ErrStatus
		w.WriteHeader(int(refusal.ErrStatus.Code))
	}
	err := json.NewEncoder(w).Encode(body)
	return w.Result(), err
}

func TestARevisionThatAnotherRunChangedIsLeftAlone(t *testing.T) {
	server, ctx := new(oneSecret), t.Context()
	store := (&Cluster{Client: kubernetes.NewForConfigOrDie(&rest.Config{
		Host: "http://127.0.0.1:1", Transport: server, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"},
	})}).Revisions()
	want := func(what string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
	edit := func() *Editor {
		_, editor, err := store.Edit(ctx)
		want("reading", err, nil)
		return editor
	}
	in := func(state record.RevisionState) *record.Revision { return &record.Revision{Number: 1, State: state} }

	first, repeat, rival := edit(), edit(), edit()
	want("a new revision", first.Save(ctx, in(record.RevisionPending)), nil)
	want("the same write again", repeat.Save(ctx, in(record.RevisionPending)), nil)
	want("another of that number", rival.Save(ctx, in(record.RevisionFailed)), errOvertaken)

	stale := edit()
	server.secret.ResourceVersion += "1"
	want("after a change to its metadata", first.Save(ctx, in(record.RevisionDeployed)), nil)
	want("a stale change", stale.Save(ctx, in(record.RevisionFailed)), errOvertaken)
	want("a stale removal", stale.Delete(ctx, in(record.RevisionPending)), errOvertaken)
	if rev, err := record.FromSecret(server.secret); err != nil || rev.State != record.RevisionDeployed {
		t.Fatalf("it holds %v, %v", rev, err)
	}

	want("a removal", edit().Delete(ctx, in(record.RevisionDeployed)), nil)
	if err := first.Save(ctx, in(record.RevisionFailed)); err == nil || server.secret != nil {
		t.Errorf("a revision that was removed came back: %v", err)
	}
}
