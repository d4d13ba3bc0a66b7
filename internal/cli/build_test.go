package cli

import (
	"debug/elf"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func enterEmptyFolder(t *testing.T) {
	t.Helper()
	t.Setenv(cache.DirEnv, t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Chdir(t.TempDir())
}

func TestBuildFollowsTheGuideToAddingAVendor(t *testing.T) {
	guide, err := os.ReadFile("../../docs/adding-a-vendor.md")
	buildtest.Must(t, err)
	enterEmptyFolder(t)
	for _, step := range regexp.MustCompile("(?s)Write `(x1/[^`]+)`.*?```yaml\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		buildtest.Write(t, ".", step[1], step[2])
	}
	for name, machine := range map[string]elf.Machine{"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64} {
		release := buildtest.Zip(t, buildtest.Entry{Name: "device-plugin", Content: buildtest.Program(t, machine, "")})
		buildtest.Write(t, "downloads", "x1-plugin_1.3.0_linux-"+name+".zip", release)
	}

	stdout, stderr, status := invoke(t, "kubectl-accel", "build", "./x1", "--inputs", "downloads", "--to", "x1.tar")
	text := regexp.MustCompile(`^Built x1 1.3.0 for linux/amd64, linux/arm64\nBundle: x1.tar\nDigest: (\S+)\n$`).FindStringSubmatch(stdout)
	if status != exitDone || text == nil || !strings.Contains(stderr, "assembling x1-plugin for linux/arm64\n") {
		t.Fatalf("status %d\n%s%s", status, stderr, stdout)
	}

	repository := registrytest.Start(t) + "/x1"
	for to, want := range map[string]string{"./folder": "folder", repository: repository + ":1.3.0@" + text[1]} {
		stdout, stderr, _ := invoke(t, "kubectl-accel", "build", "x1/bundle.yaml", "--inputs", ".", "--to", to, "-o", "json")
		var result struct{ Name, Destination, Digest string }
		err := json.Unmarshal([]byte(stdout), &result)
		if err != nil || result.Name != "x1" || result.Digest != text[1] || !strings.Contains(result.Destination, want) {
			t.Errorf("to %s: %v\n%s%s", to, err, stderr, stdout)
		}
		if _, stderr, status := invoke(t, "kubectl-accel", "verify", result.Destination); status != exitDone {
			t.Errorf("verify %s: %s", result.Destination, stderr)
		}
	}
}

func TestBuildAndInitRefuse(t *testing.T) {
	enterEmptyFolder(t)
	buildtest.Write(t, "r", "bundle.yaml", "apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: r\nversion: 1\n"+
		"values: [{name: file, type: string, stage: build, description: d, default: absent}]\n"+
		"images: [{name: a, base: scratch, files: [{path: '${file}', to: /a}]}]")
	for _, tc := range []struct {
		line   string
		status int
		want   string
	}{
		{"build --to r.tar", exitUsage, "missing argument RECIPE"},
		{"build r", exitUsage, "missing --to"},
		{"build r --to r.tar --inputs=", exitUsage, `"--inputs" flag: it is empty`},
		{"build r --to r.tar --set file", exitUsage, "name=value"},
		{"build r --to r.tar --set fiel=a", exitUsage, `did you mean "file"?`},
		{"build r --to r.tar --platform darwin/arm64", exitUsage, "use one of linux/amd64, linux/arm64"},
		{"build r --to r.tar --inputs nowhere", exitFailed, "nowhere"},
		{"build r --to r.tar --set file=a,b", exitFailed, "file a,b"},
		{"init amd", exitUsage, "missing argument DIR"},
		{"init habana dir", exitFailed, "use one of amd, ascend, nvidia, watcher"},
		{"init habana dir", exitFailed, "give only the folder: kubectl accel init dir"},
		{"init r", exitFailed, "exists with other content"},
		{"install ./r", exitUsage, "./r is a recipe, which has to be built first: kubectl accel build ./r --to"},
		{"verify r/bundle.yaml", exitUsage, "has to be built first"},
		{"mirror r r.tar", exitUsage, "has to be built first"},
		{"mirror amd r.tar", exitUsage, "has to be built first"},
		{"init amd r", exitFailed, "exists with other content"},
	} {
		stdout, stderr, status := invoke(t, strings.Fields("kubectl-accel "+tc.line)...)
		if status != tc.status || stdout != "" || !strings.Contains(stderr, tc.want) {
			t.Errorf("%s: status %d, want %d with %s\n%s%s", tc.line, status, tc.status, tc.want, stderr, stdout)
		}
	}
	if left, _ := os.ReadDir("."); len(left) != 1 {
		t.Errorf("the failures left %v", left)
	}
}

func TestBuildBlamesFaultyDefaultsOnTheRecipe(t *testing.T) {
	enterEmptyFolder(t)
	buildtest.Write(t, "r", "bundle.yaml", "apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: r\nversion: 1.x\n"+
		"values: [{name: n, type: int, stage: build, description: d, default: '${version}'}]")
	_, stderr, status := invoke(t, "kubectl-accel", "build", "r", "--to", "r.tar")
	if status != exitFailed || !strings.HasPrefix(stderr, "error: r: value n: ") {
		t.Errorf("status %d\n%s", status, stderr)
	}
}

func TestABlankRecipeCanBeInspected(t *testing.T) {
	d := newDesk(t)
	d.run("init acme", exitDone, "acme/bundle.yaml", "Put the vendor's manifests in acme/manifests")
	for _, arg := range []string{"acme", "./acme", "acme/bundle.yaml"} {
		d.run("inspect "+arg, exitDone, "acme (a recipe)", "device-plugin")
	}
	d.write("acme/bundle.yaml", []byte("apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: acme\nversion: 1\nimage: []"))
	d.run("inspect ./acme", exitFailed, "acme/bundle.yaml:5")
	d.run("discover ./acme --kubeconfig absent", exitFailed, "acme/bundle.yaml:5")
}
