package build

import (
	"debug/elf"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

func TestAssemble(t *testing.T) {
	f := newFixture(t, `
values:
  - {name: debug, type: bool, stage: build, description: d}
images:
  - name: plugin
    base: os-${arch}.tar
    users:
      - {name: root, uid: 0, gid: 0, shell: /usr/sbin/nologin}
      - {name: x1, uid: 1000, gid: 1001, home: /home/x1}
    directories:
      - {path: /usr/local, mode: 0755}
      - {path: /var/log/x1, mode: 0750, uid: 1000}
    files:
      - {archive: &zip "plugin_${version}_${machine}.zip", path: plugin, to: /bin/plugin, mode: 0550}
      - {archive: *zip, path: "*.json", to: /usr/local/, mode: 0440, gid: 7}
      - {archive: *zip, path: lib, to: /opt/lib}
      - {archive: *zip, path: lib/libx.so, to: /opt/copy.so}
      - {archive: *zip, path: later.txt, to: /later.txt, optional: true}
      - {archive: tools.tgz, path: ., to: /opt/tools}
      - {path: absent, to: /debug, when: {debug: true}}
      - {path: absent, to: /absent, optional: true}
      - {path: conf, to: /tmp/}
      - {content: "for ${arch}", to: /gone/note}
      - {link: /bin/plugin, to: /plugin}
    env: {LANG: C.UTF-8, VERSION: "${version}"}
    entrypoint: /bin/plugin
    user: x1
    workingDir: /home/x1
    labels: {arch: "${arch}"}
`)
	for arch, cpu := range map[string]struct {
		name    string
		machine elf.Machine
	}{"amd64": {"x86_64", elf.EM_X86_64}, "arm64": {"aarch64", elf.EM_AARCH64}} {
		f.input("os-"+arch+".tar", f.dockerSave("os:1", f.baseImage(arch, []entry{
			{Name: "bin", Link: "usr/bin"}, {Name: "usr/bin/", Mode: 0o711}, {Name: "usr/local/", Mode: 0o777, UID: 5},
			{Name: "tmp/", Mode: 0o1777}, {Name: "gone", Link: "/usr"}, {Name: "opt/lib/", Mode: 0o700},
			{Name: "etc/passwd", Mode: 0o644, Content: "root:x:0:0:root:/root:/bin/bash"},
			{Name: "etc/group", Mode: 0o644, Content: "root:x:0:\n"}, {Name: "etc/shadow", Mode: 0o640, Content: "root:*:1::::::\n"},
		}, []entry{{Name: ".wh.gone"}, {Name: "opt/.wh..wh..opq"}})))
		f.input("plugin_1.0_"+cpu.name+".zip", buildtest.Zip(t,
			entry{Name: "plugin", Content: buildtest.Program(t, cpu.machine, "")}, entry{Name: "a.json", Content: "{}"}, entry{Name: "._a.json"},
			entry{Name: "lib/libx.so.1", Content: "x"}, entry{Name: "lib/libx.so", Link: "libx.so.1"}, entry{Name: "lib.txt"}))
	}
	f.input("tools.tgz", buildtest.Gzip(t, buildtest.Tar(t, entry{Name: "./run", Content: "#!/bin/sh", Mode: 0o400, UID: 9})))
	f.beside("conf/sub/a.conf", "a")

	b := f.build()
	f.equal("warnings", f.warnings, []string(nil))
	f.equal("platforms", f.platforms(b, "plugin"), []string{amd64, arm64})
	image := f.image(b, "plugin", arm64)
	f.must(validate.Image(image))
	f.equal("layer", f.top(image), []string{
		"etc/ 0755 0:0",
		"etc/group 0644 0:0 root:x:0:\nx1:x:1001:",
		"etc/passwd 0644 0:0 root:x:0:0:root:/root:/usr/sbin/nologin\nx1:x:1000:1001::/home/x1:/usr/sbin/nologin",
		"etc/shadow 0640 0:0 root:*:1::::::\nx1:!:::::::",
		"gone/ 0755 0:0", "gone/note 0644 0:0 for arm64",
		"home/ 0755 0:0", "home/x1/ 0750 1000:1001",
		"opt/ 0755 0:0", "opt/copy.so 0644 0:0 x",
		"opt/lib/ 0755 0:0", "opt/lib/libx.so 0777 0:0 libx.so.1", "opt/lib/libx.so.1 0644 0:0 x",
		"opt/tools/ 0755 0:0", "opt/tools/run 0755 0:0 #!/bin/sh",
		"plugin 0777 0:0 /bin/plugin",
		"tmp/ 1777 0:0", "tmp/conf/ 0755 0:0", "tmp/conf/sub/ 0755 0:0", "tmp/conf/sub/a.conf 0644 0:0 a",
		"usr/ 0755 0:0", "usr/bin/ 0711 0:0", "usr/bin/plugin 0550 0:0 program",
		"usr/local/ 0755 0:0", "usr/local/a.json 0440 0:7 {}",
		"var/ 0755 0:0", "var/log/ 0755 0:0", "var/log/x1/ 0750 1000:0",
	})
	config, err := image.ConfigFile()
	f.must(err)
	c := config.Config
	f.equal("config", []any{config.Architecture, c.Env, c.Entrypoint, c.Cmd, c.User, c.WorkingDir, c.Labels["arch"]}, []any{
		"arm64", []string{"PATH=/bin", "LANG=C.UTF-8", "VERSION=1.0"}, []string{"/bin/plugin"}, []string(nil), "x1", "/home/x1",
		"arm64",
	})
	var inputs []string
	for _, input := range b.Lock.Inputs {
		inputs = append(inputs, input.Name)
	}
	f.equal("inputs", inputs, []string{"conf", "os-amd64.tar (linux/amd64)", "os-arm64.tar (linux/arm64)", "plugin_1.0_aarch64.zip",
		"plugin_1.0_x86_64.zip", "tools.tgz"})
}

func TestAHomeWithFilesInItIsTheUsers(t *testing.T) {
	f := newFixture(t, `
images:
  - name: plugin
    base: os.tar
    users: [{name: a, uid: 7, gid: 7, home: /home/a}, {name: b, uid: 8, gid: 8, home: /srv}]
    files: [{content: x, to: /home/a/conf}, {content: x, to: /srv/conf}]
`)
	f.Platforms = []string{amd64}
	f.input("os.tar", f.dockerSave("os:1", f.baseImage("amd64", []entry{{Name: "srv/", Mode: 0o711}})))
	f.equal("layer", f.top(f.image(f.build(), "plugin", amd64))[3:], []string{
		"home/ 0755 0:0", "home/a/ 0750 7:7", "home/a/conf 0644 0:0 x", "srv/ 0711 0:0", "srv/conf 0644 0:0 x",
	})
}

func TestAssembleRefuses(t *testing.T) {
	f := newFixture(t, "")
	f.Platforms = []string{arm64}
	f.input("os.tar", f.dockerSave("os:1", f.baseImage("arm64", []entry{
		{Name: "etc/passwd", Content: "ubuntu:x:1000:1000::/:/bin/sh\n"}, {Name: "loop", Link: "loop"},
	})))
	f.input("x86.zip", buildtest.Zip(t, entry{Name: "top/plugin", Content: buildtest.Program(t, elf.EM_X86_64, "")}, entry{Name: "top/other"}))
	f.input("evil.zip", buildtest.Zip(t, entry{Name: "plugin"}, entry{Name: "../../etc/cron.d/x"}))
	f.input("page.zip", "<html>")
	f.input("mac", "\xcf\xfa\xed\xfe"+string(make([]byte, 64)))
	f.input("a/twin", "a")
	f.input("b/twin", "b")
	for body, want := range map[string]string{
		"files: [{archive: x86.zip, path: top, to: /p}]": "x86.zip: it is a program for linux/amd64, " +
			"but the image is for linux/arm64",
		"files: [{path: mac, to: /p}]":                       "mac: it is a program for macOS",
		"files: [{archive: evil.zip, path: plugin, to: /p}]": `evil.zip: entry "../../etc/cron.d/x" leads outside`,
		"files: [{archive: page.zip, path: plugin, to: /p}]": "page.zip: not a zip, tar or gzipped tar file",
		"files: [{archive: x86.zip, path: plugin, to: /p}]":  `x86.zip: it has no plugin; did you mean "top/plugin"?`,
		"files: [{archive: x86.zip, path: top/*, to: /p}]":   "write to: /p/ to put them in a folder",
		"files: [{archive: '*.zip', path: a, to: /p}]":       "page.zip match *.zip",
		"files: [{path: twin, to: /p}]":                      "b/twin are called twin, and they differ",
		"files: [{path: '*/twin', to: /p/}]":                 "b/twin would become /p/twin",
		"files: [{content: a, to: /etc}]":                    "write /etc/ to put the file in it",
		"files: [{content: a, to: /etc/passwd/a}]":           "/etc/passwd is a file in the image",
		"files: [{content: a, to: /loop/a}]":                 "form a loop",
		"files: [{content: a, to: /etc/.wh.passwd}]":         "marks a removal",
		"files: [{content: a, to: '/a/${up}'}]":              `"/a/../secret" is not a path in an image`,
		"files: [{path: '${up}', to: /a}]":                   "../secret leaves its folder",
		"files: [{path: '${empty}', to: /a}]":                "${empty} comes out empty",
		"users: [{name: x1, uid: 1000, gid: 1000}]":          "the base has given uid 1000 to ubuntu",
		"users: [{name: ubuntu, uid: 7, gid: 7}]":            "use the base's ids",
	} {
		f.recipe("values:\n- {name: up, type: string, stage: build, description: d, default: ../secret}\n" +
			"- {name: empty, type: string, stage: build, description: d}\nimages:\n- name: plugin\n  base: os.tar\n  " + body)
		f.fails("image plugin for linux/arm64", want)
	}
	f.recipe("images: [{name: plugin, base: os.tar, files: [{archive: x68.zip, path: a, to: /p, optional: on}]}]")
	f.fails("file x68.zip", "the nearest is x86.zip")
	f.recipe("images: [{name: plugin, base: os.tar, files: [{archive: x86.zip, path: top, to: /p, foreign: true}]}]")
	f.build()
}

func TestMissingLoaderWarnsInEveryBuild(t *testing.T) {
	f := newFixture(t, "images: [{name: plugin, base: os.tar, platforms: amd64, files: [{path: '*-plugin', to: /}]}]")
	f.input("os.tar", f.dockerSave("os:1", f.baseImage("amd64", []entry{{Name: "lib", Link: "usr/lib"}, {Name: "usr/lib/ld-musl.so"}})))
	f.input("musl-plugin", buildtest.Program(t, elf.EM_X86_64, "/lib/ld-musl.so"))
	f.input("glibc-plugin", buildtest.Program(t, elf.EM_X86_64, "/lib64/ld-linux.so"))
	for range 2 {
		f.build()
		if len(f.warnings) != 1 || !has(f.warnings, "/glibc-plugin needs /lib64/ld-linux.so") {
			t.Errorf("warnings: %q", f.warnings)
		}
	}
}

func TestLinksStayInTheTwoFolders(t *testing.T) {
	f := newFixture(t, "images: [{name: plugin, base: scratch, files: [{path: data, to: /data}]}]")
	outside := t.TempDir()
	buildtest.Write(t, outside, "data", "secret")
	f.input("real", "text")
	for _, dir := range []string{f.Inputs, f.dir} {
		link := filepath.Join(dir, "data")
		f.must(os.Symlink(filepath.Join(outside, "data"), link))
		f.fails("outside the recipe's folder and --inputs")
		f.must(os.Remove(link))

		f.must(os.Symlink(filepath.Join(f.Inputs, "real"), link))
		f.equal("layer", f.top(f.image(f.build(), "plugin", amd64)), []string{"data 0644 0:0 text"})
		f.must(os.Remove(link))
	}
	f.must(os.Symlink(outside, filepath.Join(f.Inputs, "more")))
	f.fails("file data", "not searched:", "outside the recipe's folder and --inputs")
}
