package record

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// redactionKey holds a view's [Redaction].
const redactionKey = "redacted.json"

// View returns the redacted revision in its stored form, for users who may read no Secret. It has the name and labels of the Secret.
func (r *Revision) View() (*corev1.ConfigMap, error) {
	redacted, err := r.Redact()
	if err != nil {
		return nil, err
	}
	secret, err := redacted.Secret()
	if err != nil {
		return nil, err
	}
	return &corev1.ConfigMap{
		ObjectMeta: secret.ObjectMeta, BinaryData: secret.Data, Data: map[string]string{redactionKey: asText(redacted.Redacted)},
	}, nil
}

// FromView reads a revision from its view.
func FromView(view *corev1.ConfigMap) (*Revision, error) {
	data, err := unpack(view.BinaryData[secretKey])
	rev := &Revision{Redacted: new(Redaction)}
	if err == nil {
		err = decode(data, RevisionFormat, rev)
	}
	if err == nil {
		err = json.Unmarshal([]byte(view.Data[redactionKey]), rev.Redacted)
	}
	if err != nil {
		return nil, fmt.Errorf("revision in ConfigMap %s/%s: %w", view.Namespace, view.Name, err)
	}
	return rev, nil
}

// IsRedacted reports whether the revisions were read from their views.
func (h History) IsRedacted() bool { return len(h) > 0 && h[0].Redacted != nil }
