package ascend

import (
	"fmt"
	"strings"
	"text/template"

	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

// The optional components, as the zips' names have them.
const (
	Volcano  = "volcano"
	Operator = "ascend-operator"
	ClusterD = "clusterd"
	NodeD    = "noded"
)

// Parts lists the optional components that come as zips.
func Parts() []string { return []string{Volcano, Operator, ClusterD, NodeD} }

// PartManifest is the manifest of an optional component.
type PartManifest struct {
	Component string
	Release   program.Release
	Arch      string
	// Volcano is 1.7, 1.9 or 1.12.
	Volcano string
	// Small leaves out the fields that give the CRDs their real size.
	Small bool
}

// Plugin is the name of the scheduler's plugin, which holds the architecture before 7.3.1.
func (m PartManifest) Plugin() string {
	if m.Release.From(26, 0) || m.Release.From(7, 3) && !strings.HasPrefix(string(m.Release), "7.3.0") {
		return fmt.Sprint("volcano-npu_v", m.Release)
	}
	return fmt.Sprintf("volcano-npu_v%s_linux-%s", m.Release, program.Machine(m.Arch))
}

// Text returns the manifest as the zip has it.
func (m PartManifest) Text() (string, error) {
	// A field takes about 50 bytes of JSON, and the largest definitions take 250 KB.
	fields := func(count int) int {
		if m.Small {
			return 1
		}
		return count
	}
	given := func(words ...string) any {
		return struct {
			PartManifest
			Words []string
		}{m, words}
	}
	parsed, err := template.New("").Funcs(template.FuncMap{"fields": fields, "given": given}).ParseFS(templates, "files/parts.tmpl")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.ExecuteTemplate(&text, m.Component, m)
	return text.String(), err
}

// partFiles returns the content of an optional component's zip. code is the stand-in, which acts as the program whose name it gets.
func (in Inputs) partFiles(component, arch string, code []byte) ([]File, error) {
	m := PartManifest{Component: component, Release: program.Release(in.Version), Arch: arch, Small: in.Hollow}
	if component == Volcano {
		return volcanoFiles(m, code)
	}
	names := map[string][]string{
		ClusterD: {"relationFaultCustomization.json", "faultDuration.json", "publicFaultConfiguration.json", "fdConfig.yaml"},
		NodeD:    {"NodeDConfiguration.json", "fdConfig.yaml", "pingmesh-config.yaml", "noded-dpc-v" + in.Version + ".yaml"},
	}[component]
	if m.Release.From(26, 1) {
		names = append(names, "agreement.txt", "Dockerfile.openeuler")
	}
	text, err := m.Text()
	files := []File{{component, 0o500, code}, {component + "-v" + in.Version + ".yaml", 0o400, []byte(text)}}
	return append(files, placeholders("", append(names, "Dockerfile"))...), err
}

func volcanoFiles(m PartManifest, code []byte) (files []File, err error) {
	versions, system := []string{"1.7", "1.9"}, ""
	names := []string{"Dockerfile-scheduler", "Dockerfile-controller", m.Plugin() + ".so"}
	if m.Release.From(26, 1) {
		versions, system, names = append(versions, "1.12"), "alpine/", append(names, "agreement.txt")
	}
	for _, m.Volcano = range versions {
		text, err := m.Text()
		if err != nil {
			return nil, err
		}
		top := "volcano-v" + m.Volcano + ".0"
		dir := top + "/" + system
		files = append(files, File{dir + "vc-scheduler", 0o500, code}, File{dir + "vc-controller-manager", 0o500, code},
			File{dir + top + ".yaml", 0o400, []byte(text)})
		files = append(files, placeholders(dir, names)...)
		if system != "" {
			files = append(files, placeholders(top+"/openeuler/", append(names, "vc-scheduler", "vc-controller-manager"))...)
		}
	}
	return files, nil
}

// placeholders returns files that hold only their own path.
func placeholders(dir string, names []string) []File {
	var files []File
	for _, name := range names {
		files = append(files, File{dir + name, 0o400, fmt.Appendf(nil, "{\"standsInFor\": %q}\n", dir+name)})
	}
	return files
}
