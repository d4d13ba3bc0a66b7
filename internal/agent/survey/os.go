package survey

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func readOS(h *host.Host) protocol.OS {
	os := parseOSRelease(cmp.Or(h.Text("/etc/os-release"), h.Text("/usr/lib/os-release")))
	// Either kind of system may have the other's program too, so dpkg counts only if it lists packages.
	status, noDpkg := h.Stat("/var/lib/dpkg/status")
	_, noRPM := h.LookPath("rpm")
	isEL := strings.TrimRight(os.System, "0123456789") == "el"
	switch {
	case noDpkg == nil && status.Size() > 0 && !isEL:
		os.Packages = "deb"
	case noRPM == nil:
		os.Packages = "rpm"
	}
	return os
}

func parseOSRelease(text string) protocol.OS {
	fields := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			fields[key] = strings.Trim(value, `"'`)
		}
	}
	os := protocol.OS{ID: strings.ToLower(fields["ID"]), Version: fields["VERSION_ID"]}
	major, _, _ := strings.Cut(os.Version, ".")
	// ID_LIKE is no guide to the release: Amazon Linux 2 and Alibaba Cloud Linux 3 are "like" rhel too.
	switch platform := strings.TrimPrefix(fields["PLATFORM_ID"], "platform:"); {
	case strings.HasPrefix(platform, "el"):
		os.System = platform
	case os.ID == "" || os.Version == "":
		os.System = os.ID
	case slices.Contains([]string{"rhel", "centos", "rocky", "almalinux", "ol"}, os.ID):
		os.System = "el" + major
	default:
		os.System = os.ID + "-" + strings.ToLower(os.Version)
	}
	return os
}
