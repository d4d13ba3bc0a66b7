package survey

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func TestVirtualFunctionsAreLeftOutOnlyIfAsked(t *testing.T) {
	files := hosttest.Files{"/sys/bus/pci/devices/b/physfn": "-> ../a"}
	for _, dir := range []string{"/sys/bus/pci/devices/a/", "/sys/bus/pci/devices/b/"} {
		files[dir+"vendor"], files[dir+"device"], files[dir+"class"] = "0x10de", "0x20b5", "0x030200"
	}
	for physical, want := range map[bool]int{true: 1, false: 2} {
		cards, err := findCards(hosttest.New(t, files), []protocol.CardFilter{{Vendor: "10de", Physical: physical}})
		if err != nil || len(cards) != want {
			t.Errorf("with physical=%t, got %v and %v, want %d cards", physical, cards, err, want)
		}
	}
}

func TestKindOfPackages(t *testing.T) {
	const status, rpm, release = "/var/lib/dpkg/status", "/usr/bin/rpm", "/etc/os-release"
	for _, c := range []struct {
		files hosttest.Files
		want  string
	}{
		{hosttest.Files{release: "ID=debian", status: "Package: a", rpm: "#!"}, "deb"},
		{hosttest.Files{release: "ID=elementary", status: "Package: a"}, "deb"},
		{hosttest.Files{release: "ID=rocky\nVERSION_ID=9.4", status: "Package: a", rpm: "#!"}, "rpm"},
		{hosttest.Files{release: "ID=openEuler", status: "", rpm: "#!"}, "rpm"},
		{hosttest.Files{release: "ID=talos"}, ""},
	} {
		if got := readOS(hosttest.New(t, c.files)).Packages; got != c.want {
			t.Errorf("%v has %q, want %q", c.files, got, c.want)
		}
	}
}
