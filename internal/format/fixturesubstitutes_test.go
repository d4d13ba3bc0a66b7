package format_test

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestSubstitutesOfVersion2StayReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-substitutes.json"))
	check(t, err)
	want := map[string]string{"sha256:" + strings.Repeat("a", 64): "sha256:" + strings.Repeat("b", 64)}
	if got := rev.Settings.Source.Substitutes; !maps.Equal(got, want) {
		t.Errorf("the revision has the substitutes %v", got)
	}
}
