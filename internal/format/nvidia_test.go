package format_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestNVIDIAOfVersion2StaysReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-nvidia.json"))
	check(t, err)
	r := &rev.Content.Recipe
	device, operator := r.Devices[0], r.Workloads[0].Replaces[1]
	if rev.FormatVersion != 2 || !device.PCI.Physical || device.Replicas != "${timeSlicing}" || !r.Host[0].Packages.Online[1].SignedIndex ||
		operator.Container == "" || operator.Script == "" || operator.Switch == "" ||
		operator.Flags[1].Env == "" || operator.Flags[1].Needs == "" {
		t.Errorf("the recipe opens as %+v", r)
	}
	rec, err := record.ReadNode(fixture[corev1.Node](t, "node-switch.json"), "nvidia")
	want := record.Switch{Label: operator.Switch, On: "true"}
	if err != nil || rec.FormatVersion != 2 || rec.Switches[record.EvictLabel("nvidia", "gpu-operator", "plugin")] != want {
		t.Errorf("the node record opens as %+v, %v", rec, err)
	}
}
