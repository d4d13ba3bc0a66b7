//go:build unix

package registries_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

// expiring is a registry whose logins come from a credential helper, and last while a number of bytes move.
type expiring struct {
	t *testing.T
	// bearer exchanges the password for a token, and forbids answers 403 to an old password, as ECR does.
	bearer, forbids bool
	// buffered checks the login when the whole body has arrived, as a registry behind nginx does.
	buffered bool
	// file holds the password that the helper gives.
	file string

	mu       sync.Mutex
	password int
}

// loginLife is the number of bytes of one request during which a login expires.
const loginLife = 200_000

func (e *expiring) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.password++
	err := os.WriteFile(e.file+".new", fmt.Appendf(nil, `{"Username": "me", "Secret": "%d"}`, e.password), 0o600)
	if err := cmp.Or(err, os.Rename(e.file+".new", e.file)); err != nil {
		e.t.Error(err)
	}
}

// admits checks a request's login. The login before the latest is still good, so that none expires on its way from the helper,
// except for a download that resumes. With late, any login has expired.
func (e *expiring) admits(w http.ResponseWriter, r *http.Request, late bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, given, _ := r.BasicAuth()
	if e.bearer && r.URL.Path != "/token" {
		given = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	}
	good := !late && (given == strconv.Itoa(e.password) || given == strconv.Itoa(e.password-1) && r.Header.Get("Range") == "")
	switch {
	case good && r.URL.Path == "/token":
		fmt.Fprintf(w, `{"token": %q}`, given)
	case good:
		return true
	case given != "" && e.forbids:
		front.Refuse(w, http.StatusForbidden, "DENIED", "Your authorization token has expired. Reauthenticate and try again.")
	case e.bearer:
		w.Header().Set("Www-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		w.Header().Set("Www-Authenticate", `Basic realm="registry"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	return false
}

func (e *expiring) front(registry http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !e.admits(w, r, e.buffered && len(body) > loginLife) {
			return
		}
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		if len(body) > loginLife {
			e.expire() // A long upload outlasts the login before the latest too.
		}
		if max(len(body), answer.Body.Len()) > loginLife {
			e.expire()
		}
		for key, values := range answer.Header() {
			w.Header()[key] = values
		}
		w.WriteHeader(answer.Code)
		// A long download ends short of its length, so that it has to go on with the next login.
		_, _ = io.CopyN(w, answer.Body, loginLife)
	})
}

func TestLoginsThatExpireInMidCopy(t *testing.T) {
	helpers := t.TempDir()
	t.Setenv("PATH", helpers+string(filepath.ListSeparator)+os.Getenv("PATH"))
	b := small(t, packtest.Options{LayerSize: 2.5 * loginLife})
	for kind, e := range map[string]*expiring{
		"password": {}, "token": {bearer: true}, "ecr": {forbids: true}, "buffered": {bearer: true, buffered: true},
	} {
		t.Run(kind, func(t *testing.T) {
			helper := filepath.Join(helpers, "docker-credential-"+kind)
			must(t, os.WriteFile(helper, []byte("#!/bin/sh\ncat \"$0.json\"\n"), 0o700))
			e.t, e.file = t, helper+".json"
			e.expire()
			dst := behind(t, e.front)
			login := bundle.RegistryOptions{ConfigFile: registrytest.WriteFile(t, "config.json", []byte(`{"credsStore": "`+kind+`"}`))}

			_, err := mirror.Copy(t.Context(), b, dst, mirror.Options{Registry: login})
			must(t, err)
			src, err := bundle.Open(t.Context(), dst, bundle.OpenOptions{Registry: login})
			must(t, err)
			defer src.Close()
			wantWhole(t, put(t, src, archive(t)).Location, b, nil)
			must(t, pull(t, registry.Options(login), dst.Name(), b.Lock.Images[0].Digest))
			if e.password < 5 {
				t.Errorf("only %d logins were used", e.password)
			}
		})
	}
}
