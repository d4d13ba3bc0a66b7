package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/format"
)

const (
	secretType corev1.SecretType = Prefix + "revision"
	secretKey                    = "revision.json.gz"
	// maxRevisionSize bounds a revision once unpacked; a real one has some tens of kilobytes.
	maxRevisionSize = 32 << 20
)

// History is a bundle's revisions, oldest first.
type History []*Revision

// Latest returns the newest revision of ours, or nil.
func (h History) Latest() *Revision {
	if len(h) == 0 || h[len(h)-1].Number == 0 {
		return nil
	}
	return h[len(h)-1]
}

// Find returns the revision with that number, or nil.
func (h History) Find(number int) *Revision {
	if i := slices.IndexFunc(h, func(r *Revision) bool { return r.Number == number }); i >= 0 {
		return h[i]
	}
	return nil
}

// Previous returns the revision that a rollback goes to by default, or nil. It is the last one that reached a node and that differs from
// the latest in more than its scope. After a rollback it is that rollback's target, so running one twice never rolls forward.
func (h History) Previous() *Revision {
	latest := h.Latest()
	if latest == nil {
		return nil
	}
	if latest.RollbackTo != nil {
		return h.Find(*latest.RollbackTo)
	}
	for _, rev := range slices.Backward(h[:len(h)-1]) {
		spread := *rev
		spread.Settings.Scope = latest.Settings.Scope
		// Two redacted revisions with the same scope may look alike and still differ in what they hide.
		differs := !spread.Repeats(latest) || rev.Redacted != nil && len(rev.Redacted.Parts) > 0 && rev.Settings.Scope == latest.Settings.Scope
		if (rev.State == RevisionDeployed || rev.State == RevisionPartial) && differs {
			return rev
		}
	}
	return nil
}

// WaysOut returns the advice after an upgrade that failed, and is empty otherwise. It offers the rollback too, since running the install
// again does not help if the change itself is at fault.
func (h History) WaysOut() string {
	latest, previous := h.Latest(), h.Previous()
	if previous == nil || latest.RollbackTo != nil || latest.State != RevisionFailed && latest.State != RevisionPartial {
		return ""
	}
	return fmt.Sprintf("'kubectl accel rollback %s' returns to revision %d. "+
		"'kubectl accel install' tries revision %d again, with the same values and overrides.",
		latest.Content.Name(), previous.Number, latest.Number)
}

// With returns a history in which rev is added, or replaces the revision of its number.
func (h History) With(rev *Revision) History {
	h = slices.DeleteFunc(slices.Clone(h), func(r *Revision) bool { return r.Number == rev.Number })
	h = append(h, rev)
	slices.SortFunc(h, func(a, b *Revision) int { return a.Number - b.Number })
	return h
}

// SecretName names the Secret that holds the revision.
func (r *Revision) SecretName() string { return fmt.Sprintf("%s.v%d", r.Content.Name(), r.Number) }

// Secret returns the revision in its stored form. It is a Secret, since values and patches may be confidential.
func (r *Revision) Secret() (*corev1.Secret, error) {
	stored := *r
	stored.FormatVersion = format.Of(r)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := json.NewEncoder(zip).Encode(stored); err != nil {
		return nil, fmt.Errorf("encoding revision %d: %w", r.Number, err)
	}
	if err := zip.Close(); err != nil {
		return nil, err
	}
	if packed.Len() > corev1.MaxSecretSize {
		return nil, fmt.Errorf("the recipe, manifests and patches of %s take %d bytes when compressed, but a revision holds at most %d: "+
			"make them smaller",
			r.Content.Name(), packed.Len(), corev1.MaxSecretSize)
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:      r.SecretName(),
			Namespace: Namespace,
			Labels:    map[string]string{BundleLabel: r.Content.Name(), RevisionLabel: strconv.Itoa(r.Number)},
		},
		Type: secretType,
		Data: map[string][]byte{secretKey: packed.Bytes()},
	}, nil
}

// FromSecret reads a revision from its stored form.
func FromSecret(secret *corev1.Secret) (*Revision, error) {
	data, err := unpack(secret.Data[secretKey])
	rev := new(Revision)
	if err == nil {
		err = decode(data, RevisionFormat, rev)
	}
	if err != nil {
		return nil, fmt.Errorf("revision in Secret %s/%s: %w", secret.Namespace, secret.Name, err)
	}
	return rev, nil
}

func unpack(packed []byte) ([]byte, error) {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("the record is damaged: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(zip, maxRevisionSize+1))
	if err != nil {
		return nil, fmt.Errorf("the record is damaged: %w", err)
	}
	if len(data) > maxRevisionSize {
		return nil, fmt.Errorf("the record is larger than the limit of %d bytes", maxRevisionSize)
	}
	return data, nil
}
