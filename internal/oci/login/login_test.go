package login

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// keyed returns a login file in which each key's user has the key for a name.
func keyed(keys ...string) string {
	var entries []string
	for _, key := range keys {
		entries = append(entries, `"`+key+`": {"username": "`+key+`", "password": "hunter2"}`)
	}
	return `{"auths": {` + strings.Join(entries, ",") + `}}`
}

// users returns the names that fit a repository, the best first, and what the search says afterwards.
func users(t *testing.T, path, name string, timeout time.Duration) (found, said string) {
	t.Helper()
	files, err := Open(path, timeout)
	if err != nil {
		t.Fatal(err)
	}
	host, repository, _ := strings.Cut(name, "/")
	search := files.Search(host, repository)
	var names []string
	for login := range search.Logins(t.Context()) {
		names = append(names, login.Username)
	}
	if strings.Contains(search.String(), "hunter2") {
		t.Errorf("a password is shown: %s", search)
	}
	return strings.Join(names, " "), search.String()
}

func TestKeysThatFitARepository(t *testing.T) {
	const hubKeys = "https://index.docker.io/v1/ docker.io index.docker.io registry-1.docker.io"
	for _, c := range []struct{ name, keys, want string }{
		{"r.example/a/b/c", "r.example r.example/a r.example/a/b/c r.example/a/b", "r.example/a/b/c r.example/a/b r.example/a r.example"},
		{"r.example/team-b/x", "r.example/team-a r.example/team-b r.example/team-c", "r.example/team-b"},
		{"r.example/team-b/x", "r.example/team r.example/team-b/xy r.example/team-b/x/y r.example:5000 r.example.org", ""},
		{"r.example/a/x", "https://r.example/v2/ r.example", "r.example https://r.example/v2/"},
		{"r.example/a/x", "http://r.example/other oci://r.example/other oci://r.example/a/", "oci://r.example/a/ http://r.example/other"},
		{"R.example:5000/x", "r.EXAMPLE:5000/ r.example", "r.EXAMPLE:5000/"},
		{"[::1]:5000/x", "[::1]:5000", "[::1]:5000"},
		{"docker.io/vendor/x", hubKeys, hubKeys},
		{"index.docker.io/vendor/x", hubKeys, hubKeys},
		{"registry-1.docker.io/vendor/x", "docker.io docker.io/vendor docker.io/other", "docker.io/vendor docker.io"},
		{"r.example/x", hubKeys, ""},
	} {
		path := write(t, filepath.Join(t.TempDir(), "auth.json"), keyed(strings.Fields(c.keys)...))
		if got, _ := users(t, path, c.name, time.Minute); got != c.want {
			t.Errorf("%s among %s: got %q, want %q", c.name, c.keys, got, c.want)
		}
	}
}

func TestDefaultPaths(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the paths have slashes")
	}
	for _, c := range []struct{ goos, env, want string }{
		{"linux", "HOME=/h XDG_RUNTIME_DIR=/r", "/h/.docker/config.json /r/containers/auth.json " +
			"/h/.config/containers/auth.json /h/.dockercfg /h/.config/helm/registry/config.json"},
		{"linux", "", "/run/containers/" + strconv.Itoa(os.Getuid()) + "/auth.json"},
		{"linux", "XDG_RUNTIME_DIR=/r XDG_CONFIG_HOME=/c", "/r/containers/auth.json /c/containers/auth.json /c/helm/registry/config.json"},
		{"linux", "HOME=/h DOCKER_CONFIG=/d REGISTRY_AUTH_FILE=/p HELM_REGISTRY_CONFIG=/m", "/d/config.json /p /m"},
		{"linux", "REGISTRY_AUTH_FILE=/p HELM_CONFIG_HOME=/m", "/p /m/registry/config.json"},
		{"darwin", "HOME=/h",
			"/h/.docker/config.json /h/.config/containers/auth.json /h/.dockercfg /h/Library/Preferences/helm/registry/config.json"},
		{"windows", "USERPROFILE=/u APPDATA=/a",
			"/u/.docker/config.json /u/.config/containers/auth.json /u/.dockercfg /a/helm/registry/config.json"},
	} {
		env := map[string]string{}
		for setting := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
		}
		if got := defaultPaths(c.goos, func(name string) string { return env[name] }); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s with %s: got %q", c.goos, c.env, got)
		}
	}
}

func TestEveryToolsFileIsSearched(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	docker := write(t, filepath.Join(dir, "config.json"), keyed("https://r.example"))
	t.Setenv("REGISTRY_AUTH_FILE", write(t, filepath.Join(dir, "podman.json"), keyed("r.example", "r.example/a")))
	t.Setenv("HELM_REGISTRY_CONFIG", write(t, filepath.Join(dir, "helm.json"), keyed("r.example", "r.example/")))
	if got, _ := users(t, "", "r.example/a/x", time.Minute); got != "r.example/a https://r.example r.example r.example/" {
		t.Errorf("got %q", got)
	}
	if got, _ := users(t, dir, "r.example/a/x", time.Minute); got != "https://r.example" {
		t.Errorf("a file that is named is not the only one: got %q", got)
	}
	write(t, docker, `{"auths": `)
	if got, said := users(t, "", "r.example/x", time.Minute); got != "r.example r.example/" || !strings.Contains(said, docker+" is damaged") {
		t.Errorf("beside a damaged file, got %q: %s", got, said)
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	const entry = `{"auth": "bWU6aHVudGVyMg=="}`
	for _, c := range []struct{ file, content, want, said string }{
		{"config.json", "\ufeff{\r\n\"auths\": {\"r.example\": " + entry + "}}\r\n", "me", `tried the login for "r.example" in `},
		{".dockercfg", `{"r.example": ` + entry + `}`, "me", "tried"},
		{"config.json", `{"auths": {"a.example": 1, "b.example": {"auth": "?"}, "r.example": ` + entry + `}}`, "me", "tried"},
		{"config.json", `{"auths": {"r.example/x": {"auth": "aHVudGVyMg=="}, "r.example": ` + entry + `}}`, "me", "cannot be read"},
		{"config.json", `{"auths": {"r.example": {"username": "me", "password": "caf` + "\xe9" + `"}}}`, "", "save it as UTF-8"},
		{"config.json", `{"auths": {"r.example": {}}}`, "", "found no login for r.example/x in "},
		{"config.json", keyed("r.example/y"), "", "r.example/y are for other repositories"},
		{"config.json", "\n", "", "found no login"},
		{"config.json", "auths: []", "", "is damaged"},
		{"config.json", "{\n\"auths\": {},\n}\n", "", "is damaged (line 3: "},
		{"config.json", `{"auths": {"r.example": ` + entry + "}}\n" + keyed("a.example"), "me", "has text after its first JSON object"},
	} {
		path := write(t, filepath.Join(t.TempDir(), c.file), c.content)
		if got, said := users(t, path, "r.example/x", time.Minute); got != c.want || !strings.Contains(said, c.said) {
			t.Errorf("%s: got %q: %s", c.content, got, said)
		}
	}
}

func TestAPasswordLosesTheLineEndingThatEchoAdds(t *testing.T) {
	for _, encoded := range []string{"bWU6aHVudGVyMgo=", "bWU6aHVudGVyMg0K"} {
		if login, err := decode([]byte(`{"auth": "` + encoded + `"}`)); login.Password != "hunter2" {
			t.Errorf("%s: got %q, %v", encoded, login.Password, err)
		}
	}
}

func TestCredentialHelpers(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the helpers are shell scripts")
	}
	dir := t.TempDir()
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	for name, script := range map[string]string{
		"echo":   `read key; echo "{\"Username\": \"helper:$key\", \"Secret\": \"hunter2\"}"`,
		"empty":  `echo credentials not found in native keychain; exit 1`,
		"locked": `echo the keychain is locked; exit 1`,
		"slow":   `exec sleep 60`,
	} {
		write(t, filepath.Join(dir, "docker-credential-"+name), "#!/bin/sh\n"+script)
	}
	const inline = `"auths": {"r.example": {"username": "inline", "password": "hunter2"}}`
	for _, c := range []struct{ content, name, want, said string }{
		{`"credsStore": "echo"`, "registry-1.docker.io/x", "helper:https://index.docker.io/v1/", "from docker-credential-echo"},
		{`"credsStore": "echo", "auths": {"r.example/x": {}}`, "r.example/x", "helper:r.example/x helper:r.example", "tried"},
		{`"credHelpers": {"docker.io": "echo"}`, "index.docker.io/x", "helper:docker.io", "tried"},
		{`"credHelpers": {"r.example": "echo"}, "credsStore": "locked", ` + inline, "r.example/x", "helper:r.example", "tried"},
		{`"credHelpers": {"other.example": "locked"}, ` + inline, "r.example/x", "inline", "tried"},
		{`"credsStore": "empty", ` + inline, "r.example/x", "inline", `no login for "r.example" from docker-credential-empty`},
		{`"credsStore": "absent", ` + inline, "r.example/x", "inline", "not found in $PATH"},
		{`"credsStore": "locked"`, "r.example/x", "", "the keychain is locked"},
		{`"credsStore": "slow"`, "r.example/x", "", "no answer in 10ms"},
	} {
		timeout := time.Minute
		if strings.Contains(c.content, "slow") {
			timeout = 10 * time.Millisecond
		}
		path := write(t, filepath.Join(dir, "config.json"), "{"+c.content+"}")
		if got, said := users(t, path, c.name, timeout); got != c.want || !strings.Contains(said, c.said) {
			t.Errorf("%s: got %q: %s", c.content, got, said)
		}
	}
}
