package apiserver

import (
	"context"
	"encoding/json"
	"net/http"
)

// Metadata is the part of an object's metadata that stand-ins use.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	UID         string            `json:"uid,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Pod is the part of a pod that stand-ins read.
type Pod struct {
	Metadata Metadata
	Spec     struct {
		NodeName   string
		Affinity   json.RawMessage
		Containers []struct {
			Resources struct{ Limits map[string]string }
		}
	}
}

// Path is where the server has the pod.
func (p *Pod) Path() string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

// List returns the objects at a path.
func List[T any](ctx context.Context, path string) ([]T, error) {
	answer, err := Call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []T }
	err = json.Unmarshal(answer, &list)
	return list.Items, err
}
