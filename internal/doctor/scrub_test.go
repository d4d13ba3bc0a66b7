package doctor

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
)

func TestScrubShapes(t *testing.T) {
	for text, want := range map[string]string{
		"GET https://me:p@ss@mirror.example/apt?sig=abc failed": "GET https://REDACTED@mirror.example/apt?REDACTED failed",
		"Authorization: Bearer 0123456789abcdef0123":            "Authorization: Bearer REDACTED",
		`-api-key=abc ansible_ssh_pass="abc" {"token": "abc"}`:  `-api-key=REDACTED ansible_ssh_pass="REDACTED" {"token": "REDACTED"}`,
		"using eyJhbGciOi.eyJzdWIi.c2ln-_ now":                  "using REDACTED now",
		"-----BEGIN EC PRIVATE KEY-----\nMHcC\n-----END":        "-----BEGIN EC PRIVATE KEY-----REDACTED-----END",
		"pull registry.example/a@sha256:0123 with basic auth":   "pull registry.example/a@sha256:0123 with basic auth",
	} {
		if got := newScrubber().scrub(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestABuildValueThatIsAURLIsHiddenThoughTheBundleHasIt(t *testing.T) {
	const mirror, version = "https://mirror.example/hush/amd", "26.1.0"
	given := record.Settings{BuildValues: map[string]string{"mirror": mirror, "version": version}}
	if got := newScrubber().hideSettings(given, mirror+version).BuildValues; got["mirror"] != hidden || got["version"] != version {
		t.Errorf("got %v", got)
	}
}

// Whatever a user gave a bundle is hidden both where it is stored and where a program repeats it.
func TestUsersTextIsHiddenEverywhere(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 1))
	pieces := []string{"a", "Z", "9", `"`, `\`, "<", "&", " ", "=", "密", "token: "}
	for range 300 {
		secret := "hush"
		for range 2 + random.IntN(8) {
			secret += pieces[random.IntN(len(pieces))]
		}
		var pod corev1.PodSpec
		var settings record.Settings
		container := corev1.Container{Command: []string{"/bin/plugin"}, Args: []string{"-logLevel=-1", "-mode=public"}}
		switch random.IntN(8) {
		case 0:
			container.Env = []corev1.EnvVar{{Name: "X", Value: secret}}
		case 1:
			container.Args = append(container.Args, "--x="+secret)
		case 2:
			container.Args = append(container.Args, "--x", secret)
		case 3:
			settings.Values = map[string]string{"x": secret}
		case 4:
			settings.BuildValues = map[string]string{"x": secret}
		case 5:
			settings.Pools = []record.Pool{{Values: map[string]string{"x": secret}}}
		case 6:
			settings.Pools = []record.Pool{{Args: map[string][]string{"plugin": {"-x=" + secret}}}}
		default:
			settings.Overrides.Args = map[string][]string{"plugin": {"-x=" + secret}}
		}
		pod.Containers = []corev1.Container{container}

		s := newScrubber()
		const public = `{"mode":"public"}`
		stored, err := json.Marshal(struct {
			Pod      corev1.PodSpec
			Settings record.Settings
			Message  string
		}{s.hidePod(&pod, public), s.hideSettings(settings, public), "failed with " + secret})
		if err != nil {
			t.Fatal(err)
		}
		got := s.scrub(string(stored))
		if strings.Contains(got+s.scrub("starting with "+secret), "hush") {
			t.Fatalf("%q shows in %s", secret, got)
		}
		if !json.Valid([]byte(got)) || !strings.Contains(got, `"-logLevel=-1","-mode=public"`) {
			t.Fatalf("hiding %q spoilt %s", secret, got)
		}
	}
}

func TestTheSitesObjectsDoNotMakeATextPublic(t *testing.T) {
	d := fleet(1, status.Node{}, crashed("Error", ""))
	rev := d.Snapshot.Histories["example"].Latest()
	rev.Settings.Values = map[string]string{"login": "hush-hush"}
	rev.Content = rev.Content.WithSite(record.Site{Objects: "{kind: ConfigMap, data: {login: hush-hush}}"})
	connect(t, d, "cannot log in with hush-hush")
	var packed bytes.Buffer
	if err := d.Collect(t.Context(), &packed, nil); err != nil {
		t.Fatal(err)
	}
	zip, err := gzip.NewReader(&packed)
	if err != nil {
		t.Fatal(err)
	}
	archive, err := io.ReadAll(zip)
	if err != nil || bytes.Contains(archive, []byte("hush")) || !bytes.Contains(archive, []byte("cannot log in with "+hidden)) {
		t.Errorf("got %s, %v", bytes.ReplaceAll(archive, []byte{0}, nil), err)
	}
}
