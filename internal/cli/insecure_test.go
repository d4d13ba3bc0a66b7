package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/cobra"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func TestOnlyTheDestinationsHostIsAskedByPlainHTTP(t *testing.T) {
	var method atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// mirror logs in to the destination while it opens the source.
		if r.Host != "lab.invalid:5000" {
			method.Store(r.Method)
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	defer proxy.Close()
	t.Setenv("KUBECONFIG", registrytest.WriteFile(t, "kubeconfig", []byte(`{current-context: c, apiVersion: v1, kind: Config,
contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+proxy.URL+`"}}]}`)))
	for _, command := range []string{"mirror SOURCE", "install SOURCE --registry", "discover SOURCE --registry"} {
		for source, want := range map[string]string{"lab.invalid:5001/x:1": http.MethodGet, "public.invalid/x:1": http.MethodConnect} {
			method.Store("")
			line := "kubectl-accel " + strings.Replace(command, "SOURCE", source, 1) +
				" lab.invalid:5000/x --registry-plain-http --registry-retries=0 --registry-proxy " + proxy.URL
			if _, stderr, _ := invoke(t, strings.Fields(line)...); method.Load() != want {
				t.Errorf("%s: the proxy saw %q, want %s: %s", line, method.Load(), want, stderr)
			}
		}
	}
}

func TestMirrorsInsecureFlagsAreForOneHost(t *testing.T) {
	for args, want := range map[string]string{
		"--registry-plain-http":                                  "dest",
		"--registry-plain-http --registry-source-plain-http":     "source",
		"--registry-plain-http --registry-dest-plain-http=false": "source",
	} {
		var f mirrorFlags
		cmd := new(cobra.Command)
		addConnectionFlags(cmd.Flags(), &f.registry.opts, "registry-", "")
		f.source.register(cmd, "source", "")
		f.dest.register(cmd, "dest", "")
		if err := cmd.ParseFlags(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		if got, _ := f.reach(bundle.Location{Registry: "source"}, bundle.Location{Registry: "dest"}); got.InsecureHost != want {
			t.Errorf("%s: the source's flags are for %q, want %q", args, got.InsecureHost, want)
		}
	}
}

func TestInstallsInsecureFlagsAreForTheRememberedDestination(t *testing.T) {
	for _, tc := range []struct {
		source record.Source
		named  []string
		want   string
	}{
		{record.Source{PushRepository: "lab/x", Mirrored: true}, []string{"public"}, "lab"},
		{record.Source{PushRepository: "public/x"}, []string{"lab"}, "lab"},
		{record.Source{PushRepository: "lab/x"}, nil, "lab"},
		{record.Source{PushRepository: "store/x", InCluster: true}, nil, ""},
	} {
		installed := map[string]record.History{"x": {{Number: 1, Settings: record.Settings{Source: tc.source}}}}
		if got := insecureAmong(installed, tc.named); got != tc.want {
			t.Errorf("%+v and %v: got %q, want %q", tc.source, tc.named, got, tc.want)
		}
	}
}
