package server

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/distribution/distribution/v3/registry/api/errcode"
	"golang.org/x/crypto/bcrypt"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

const maxHtpasswdSize = 4 << 20

// gate asks every request for a login from an htpasswd file. It replaces
// distribution's own, which runs bcrypt on each request, silently accepts a file of
// MD5 hashes that it cannot check, and invents a login when the file is missing.
type gate struct {
	next   http.Handler
	hashes map[string][]byte
	// decoy is checked for unknown users, so that timing does not tell them from known ones.
	decoy []byte
	// accepted holds, for each user, the SHA-256 of the password that bcrypt last accepted.
	accepted sync.Map
}

func newGate(path string, next http.Handler) (*gate, error) {
	data, err := textfile.Read(path, maxHtpasswdSize)
	if err != nil {
		return nil, fmt.Errorf("reading the logins: %w", err)
	}
	g := &gate{next: next, hashes: map[string][]byte{}}
	// bcrypt itself takes a hash that is cut short, or that runs on into the next login. A comment may follow, as nginx allows.
	login := regexp.MustCompile(`^([^:]+?)\s*:\s*(\$2[a-z]?\$\d\d\$[./A-Za-z0-9]{53})(:|\s+#|$)`)
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := textfile.Check(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		var user, hash string
		if m := login.FindStringSubmatch(line); m != nil {
			user, hash = m[1], m[2]
		}
		if _, err := bcrypt.Cost([]byte(hash)); err != nil {
			return nil, fmt.Errorf("%s:%d: not one user with a whole bcrypt hash: write the file with `htpasswd -B`", path, i+1)
		}
		// Apache takes the first, and distribution the last.
		if earlier, listed := g.hashes[user]; listed && string(earlier) != hash {
			return nil, fmt.Errorf("%s:%d: the user %q is on an earlier line too; keep the line with the right password", path, i+1, user)
		}
		g.hashes[user], g.decoy = []byte(hash), []byte(hash)
	}
	if len(g.hashes) == 0 {
		return nil, fmt.Errorf("%s holds no login: add one with `htpasswd -B`", path)
	}
	return g, nil
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if user, password, ok := r.BasicAuth(); ok && g.admits(user, password) {
		g.next.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.Header().Set("Www-Authenticate", `Basic realm="kubectl-accel"`)
	_ = errcode.ServeJSON(w, errcode.ErrorCodeUnauthorized) // fails only if the client has gone
}

func (g *gate) admits(user, password string) bool {
	hash, known := g.hashes[user]
	if !known {
		hash = g.decoy
	}
	sum := sha256.Sum256([]byte(string(hash) + password))
	if last, ok := g.accepted.Load(user); ok && last == sum {
		return true
	}
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil || !known {
		return false
	}
	g.accepted.Store(user, sum)
	return true
}
