package survey

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const (
	defaultContainerdConfig = "/etc/containerd/config.toml"
	staticCDIDir            = "/etc/cdi"
)

// describeContainerd reads the files of the daemon behind r.Socket. "containerd
// config dump" would not do: it shows what the program on PATH makes of the
// default file, and the distributions run another program with another file.
func describeContainerd(h *host.Host, r *protocol.Runtime, k kubelet, processes []process) {
	version := parseRelease(r.Version)
	r.CDIVersion = version.newest([]cdiSupport{
		{release{1, 7}, "0.5.0"}, {release{1, 7, 12}, "0.6.0"}, {release{1, 7, 16}, "0.7.0"}, {release{1, 7, 27}, "0.8.0"},
		{release{2, 1}, "1.0.0"}, {release{2, 3}, "1.1.0"},
	})
	r.Config = containerdConfigPath(h, *r, k, processes)
	config, err := loadContainerdConfig(h, r.Config, version.atLeast(2))
	for _, dir := range config.specDirs {
		r.CDIDirs = append(r.CDIDirs, path.Clean(dir))
	}
	off := config.enableCDI == nil && !version.atLeast(2) || config.enableCDI != nil && !*config.enableCDI
	switch {
	case version == nil:
	case !version.atLeast(1, 7):
		r.CDI, r.CDIAdvice = protocol.CDIUnsupported, "upgrade containerd to 1.7 or later; from 2.0, CDI is on by default"
	case err != nil:
		r.CDIAdvice = "whether CDI is on is unknown: " + err.Error()
	case off && !version.atLeast(2, 4): // 2.4 has no such switch
		r.CDI, r.CDIAdvice = protocol.CDIOff, enableCDIAdvice(h, *r, config)
	default:
		r.CDI = protocol.CDIOn
		if config.specDirs != nil && !slices.ContainsFunc(config.specDirs, func(dir string) bool { return path.Clean(dir) == staticCDIDir }) {
			r.CDIAdvice = fmt.Sprintf("add %q to cdi_spec_dirs in containerd's configuration, %s",
				staticCDIDir, restartAdvice(h, Owner(*r)))
		}
	}
}

func containerdConfigPath(h *host.Host, r protocol.Runtime, k kubelet, processes []process) string {
	for _, p := range processes {
		if file := p.args.get("--config", "-c"); path.IsAbs(file) && p.serves(h, r.Socket) {
			return path.Clean(file)
		}
	}
	switch {
	case r.Socket == resolved(h, containerdSocket): // a distribution can be pointed at the system's containerd
	case k.dataDir != "":
		return k.dataDir + "/agent/etc/containerd/config.toml"
	case r.Distribution == k0s:
		return "/etc/k0s/containerd.toml"
	case r.Distribution == microK8s:
		return microK8sData + "/args/containerd.toml"
	}
	return defaultContainerdConfig
}

// criTable is the table that holds enable_cdi in a file of the given version.
func criTable(version int) string {
	switch version {
	case 1:
		return "[plugins.cri]"
	case 2:
		return `[plugins."io.containerd.grpc.v1.cri"]`
	}
	return `[plugins."io.containerd.cri.v1.runtime"]`
}

// hasHeader reports whether a file opens a table itself. One that opens only tables beneath it can still be given its header.
func hasHeader(text, table string) bool {
	bare := strings.NewReplacer(" ", "", "\t", "", `"`, "", "'", "")
	return strings.Contains("\n"+bare.Replace(text), "\n"+bare.Replace(table))
}

// enableCDIAdvice describes the one edit that turns CDI on and harms nothing. TOML
// allows a table once, and a drop-in of containerd 1 replaces the whole table.
func enableCDIAdvice(h *host.Host, r protocol.Runtime, config containerdConfig) string {
	file, restart := cmp.Or(config.cdiFile, r.Config), restartAdvice(h, Owner(r))
	table := criTable(cmp.Or(config.cdiFileVersion, config.version))
	edit := fmt.Sprintf("add the line 'enable_cdi = true' under the existing %s", table)
	if config.enableCDI != nil {
		edit = "change enable_cdi to true under " + table
	} else if !hasHeader(h.Text(file), table) {
		edit = fmt.Sprintf("add the lines '%s' and 'enable_cdi = true' at the end", table)
	}
	dir := path.Dir(r.Config)
	switch {
	case config.version == 0:
		return fmt.Sprintf("create %s with the lines 'version = 2', '%s' and 'enable_cdi = true', %s", file, criTable(2), restart)
	case generatedByK0s(h, r, file):
		advice := fmt.Sprintf("create %s/containerd.d/cdi.toml with the lines 'version = %d', '%s' and 'enable_cdi = true'; "+
			"k0s then restarts containerd by itself",
			dir, config.version, criTable(config.version))
		if config.version < 3 {
			advice += ". Remove the file before upgrading to k0s 1.36, which does not start with it"
		}
		return advice
	}
	return EditAdvice(h, r, config.version, file, edit)
}

func restartAdvice(h *host.Host, distribution string) string {
	// The unit that is enabled tells a server from an agent.
	units := map[string][]string{
		k3s:      {"k3s", "k3s-agent"},
		rke2:     {"rke2-server", "rke2-agent"},
		k0s:      {"k0sworker", "k0scontroller"},
		microK8s: {"snap.microk8s.daemon-containerd"},
		"":       {"containerd"},
	}[distribution]
	unit := units[0]
	for _, candidate := range units {
		if len(h.Glob("/etc/systemd/system/*.wants/"+candidate+".service")) > 0 {
			unit = candidate
			break
		}
	}
	return "then run 'systemctl restart " + unit + "'"
}
