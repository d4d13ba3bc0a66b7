package ascend

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

//go:embed files/*.tmpl
var templates embed.FS

// variant is one of the manifests in a zip.
type variant struct {
	// Infix is what stands between the component and the version in the file's name.
	Infix     string
	DaemonSet string
	// Chip is the value of the accelerator label, less "huawei-". The merged manifests of 26.1 have none.
	Chip    string
	Release program.Release
}

func (v variant) Volcano() bool { return strings.Contains(v.Infix, "volcano") || v.SoC() }
func (v variant) SoC() bool     { return strings.Contains(v.Infix, "1usoc") }

// Training reports whether the manifest has the mounts that only the training chips use.
func (v variant) Training() bool { return !strings.HasPrefix(v.Chip, "Ascend310") }

// Suffix ends the names of the manifest's RBAC objects.
func (v variant) Suffix() string {
	if v.Chip == "" {
		return ""
	}
	return "-" + strings.ToLower(strings.TrimPrefix(v.Chip, "Ascend"))
}

func variants(component string, release program.Release) []variant {
	if component == Exporter {
		return []variant{{DaemonSet: "npu-exporter"}, {Infix: "-310P-1usoc", DaemonSet: "npu-exporter-310p-1usoc"}}
	}
	var list []variant
	add := func(infix, daemonSet, chip string) {
		list = append(list, variant{Infix: infix, DaemonSet: "ascend-device-plugin" + daemonSet, Chip: chip})
	}
	add("-310P-1usoc", "3-daemonset-310p-1usoc", "Ascend310P")
	add("-310P-1usoc-volcano", "3-daemonset-310p-1usoc", "Ascend310P")
	if release.From(26, 1) {
		add("", "-daemonset", "")
		add("-volcano", "-daemonset", "")
		return list
	}
	add("-910", "-daemonset", "Ascend910")
	add("-volcano", "-daemonset-910", "Ascend910")
	add("-310", "2-daemonset", "Ascend310")
	add("-310-volcano", "2-daemonset-310", "Ascend310")
	add("-310P", "310p-daemonset", "Ascend310P")
	add("-310P-volcano", "3-daemonset-310p", "Ascend310P")
	if release.From(26, 0) {
		add("-npu", "-daemonset-npu", "npu")
		add("-npu-volcano", "-daemonset-npu", "npu")
	}
	return list
}

// Manifest returns the text of <component><infix>-v<version>.yaml in a component's zip.
func Manifest(component, infix, version string) (string, error) {
	all := variants(component, program.Release(version))
	i := slices.IndexFunc(all, func(v variant) bool { return v.Infix == infix })
	if i < 0 {
		return "", fmt.Errorf("release %s has no manifest %s%s", version, component, infix)
	}
	parsed, err := template.ParseFS(templates, "files/"+component+".tmpl")
	if err != nil {
		return "", err
	}
	all[i].Release = program.Release(version)
	var text strings.Builder
	err = parsed.Execute(&text, all[i])
	return text.String(), err
}
