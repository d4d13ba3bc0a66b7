package registry_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

const anyManifest = "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"

// tokenRegistry answers for any host, with no socket, as Docker Hub and Harbor do: every request needs a token, and the
// token service refuses a wrong password. Anyone may read public/, a user may read USER/, and hidden/ is a 404 to strangers.
func tokenRegistry(password *string) answering {
	return func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		user, given, loggedIn := req.BasicAuth()
		holder, issuedFor, _ := strings.Cut(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), "+")
		project, _, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/v2/"), "/")
		switch valid := issuedFor == *password; {
		case req.URL.Path == "/token" && loggedIn && given != *password:
			w.WriteHeader(http.StatusUnauthorized)
		case req.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": "%s+%s"}`, cmp.Or(user, "stranger"), *password)
		case valid && project == "hidden":
			w.WriteHeader(http.StatusNotFound)
		case valid && (project == "public" || project == holder):
			fmt.Fprint(w, "{}")
		default:
			w.Header().Set("Www-Authenticate", `Bearer realm="https://`+req.URL.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		resp := w.Result()
		resp.Request = req
		return resp, nil
	}
}

// pull reads a manifest as a build does for a base image.
func pull(t *testing.T, client *registry.Client, image string) error {
	ref, err := name.ParseReference(image)
	must(t, err)
	_, err = remote.Get(ref, client.RemoteOptions(t.Context())...)
	return err
}

func clientWith(t *testing.T, logins string, password *string) *registry.Client {
	return newClient(t, registry.Options{
		Transport: tokenRegistry(password), ConfigFile: registrytest.WriteFile(t, "auth.json", []byte(logins)),
	})
}

// auths returns a login file, from "KEY USER PASSWORD" for each entry.
func auths(entries ...string) string {
	for i, entry := range entries {
		f := strings.Fields(entry)
		entries[i] = fmt.Sprintf(`%q: {"username": %q, "password": %q}`, f[0], f[1], f[2])
	}
	return `{"auths": {` + strings.Join(entries, ",") + `}}`
}

func TestPullsAndPullSecretsGetTheSameLogin(t *testing.T) {
	const host = "127.0.0.1:1"
	logins := auths(host+"/a a right", host+"/b b right", host+"/c c expired", host+" c right")
	puller := clientWith(t, logins, new("right"))
	for _, project := range []string{"a", "b", "c", "a"} {
		must(t, pull(t, puller, host+"/"+project+"/base:1"))
		got, err := clientWith(t, logins, new("right")).PullLogin(t.Context(), host, project+"/base", anyManifest)
		if got != (registry.PullLogin{Username: project, Password: "right", Accepted: true}) {
			t.Errorf("the pull secret for %s has %+v: %v", project, got, err)
		}
	}
	for _, repository := range []string{"me/base", "public/base"} {
		got, err := clientWith(t, auths(host+" me expired"), new("right")).PullLogin(t.Context(), host, repository, anyManifest)
		if got != (registry.PullLogin{Username: "me", Password: "expired", Refused: true}) {
			t.Errorf("the pull secret for %s has %+v: %v", repository, got, err)
		}
	}
}

func TestOnlyWorkThatNeedsALoginFailsForIt(t *testing.T) {
	const host = "127.0.0.1:1"
	for logins, want := range map[string]string{
		`{}`:                                "found no login for " + host + "/me/base in ",
		`{"auths": `:                        "auth.json is damaged",
		`{"credsStore": "absent"}`:          "docker-credential-absent",
		`{"auths": {"` + host + `": "me"}}`: "cannot be read",
		auths(host + " me expired"):         `tried the login for "` + host + `" in `,
		auths(host + "/you me right"):       host + "/you are for other repositories",
	} {
		client := clientWith(t, logins, new("right"))
		if err := pull(t, client, host+"/public/base:1"); err != nil {
			t.Errorf("%s: a public image: %v", logins, err)
		}
		err := pull(t, client, host+"/me/base:1")
		if said := fmt.Sprint(err); !strings.Contains(said, want) || !strings.Contains(said, "docker login "+host) {
			t.Errorf("%s: a private image: got %v, want %q", logins, err, want)
		}
	}
}

func TestRefusedLoginIsNotReportedAsNotFound(t *testing.T) {
	err := pull(t, clientWith(t, auths("127.0.0.1:1 me expired"), new("right")), "127.0.0.1:1/hidden/base:1")
	if said := fmt.Sprint(err); !strings.Contains(said, "401") || strings.Contains(said, "expired") {
		t.Errorf("got %v", err)
	}
}

// passwordRegistry answers for any host, with no socket, and wants a password with each request.
func passwordRegistry(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if _, _, loggedIn := req.BasicAuth(); !loggedIn {
		w.Header().Set("Www-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

func TestIdentityTokenGivesWayWhereAPasswordIsWanted(t *testing.T) {
	const logins = `{"auths": {"r.invalid/me": {"identitytoken": "t"}, "r.invalid": {"username": "me", "password": "right"}}}`
	config := registrytest.WriteFile(t, "auth.json", []byte(logins))
	must(t, pull(t, newClient(t, registry.Options{Transport: answering(passwordRegistry), ConfigFile: config}), "r.invalid/me/base:1"))
}

func TestDockerHubsLoginUnderEachOfItsKeys(t *testing.T) {
	for _, key := range []string{"https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io", "docker.io/me"} {
		hub := answering(passwordRegistry)
		client := newClient(t, registry.Options{Transport: hub, ConfigFile: registrytest.DockerConfig(t, key, "me", "right")})
		if err := pull(t, client, "me/base:1"); err != nil {
			t.Errorf("%s: %v", key, err)
		}
		if got, err := client.PullLogin(t.Context(), "docker.io", "me/base", anyManifest); got.Username != "me" || got.Refused {
			t.Errorf("%s: the pull secret has %+v, %v", key, got, err)
		}
	}
}

func TestHelperIsAskedAgainOnlyWhenItsLoginHasExpired(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the helper is a shell script")
	}
	helper := filepath.Join(t.TempDir(), "docker-credential-test")
	const script = "#!/bin/sh\necho $PASSWORD >>\"$0.calls\"\n" + `echo "{\"Username\": \"me\", \"Secret\": \"$PASSWORD\"}"`
	must(t, os.WriteFile(helper, []byte(script), 0o700))
	t.Setenv("PATH", filepath.Dir(helper))
	var password string
	client := clientWith(t, `{"credsStore": "test"}`, &password)
	for _, password = range []string{"first", "first", "second", "second"} {
		t.Setenv("PASSWORD", password)
		must(t, pull(t, client, "127.0.0.1:1/me/base:1"))
	}
	if calls, _ := os.ReadFile(helper + ".calls"); string(calls) != "first\nsecond\n" {
		t.Errorf("the helper answered %q", calls)
	}
}

func TestPullSecretNeedsAPassword(t *testing.T) {
	for logins, want := range map[string]string{
		`{"auths": {"r.invalid": {"identitytoken": "t"}}}`: "identity token",
		`{"credHelpers": {"r.invalid": "absent"}}`:         "docker-credential-absent",
		`{}`: "docker login r.invalid",
	} {
		_, err := clientWith(t, logins, new("right")).PullLogin(t.Context(), "r.invalid", "x", anyManifest)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", logins, err)
		}
	}
}

func TestWrongPasswordOfAPushIsNamedInWords(t *testing.T) {
	w := httptest.NewRecorder()
	w.WriteHeader(http.StatusUnauthorized)
	fmt.Fprint(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required",
		"detail": [{"Type": "repository", "Class": "", "Name": "accel/amd", "Action": "pull"}]}]}`)
	refusal := registry.ReadStatusError(w.Result())
	said := registry.Access{Host: "r.invalid", Repository: "accel/amd", Push: true}.Explain(refusal).Error()
	if !strings.Contains(said, "(UNAUTHORIZED authentication required); check the user name and the password") {
		t.Errorf("got %s", said)
	}
}
