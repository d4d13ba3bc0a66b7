package login

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/cli/cli/config"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

const (
	dockerHub = "docker.io"
	// dockerHubKey is the key under which Docker keeps the login for Docker Hub.
	dockerHubKey = "https://index.docker.io/v1/"
)

// Host returns the name under which a user logs in to a registry. Docker Hub has three.
func Host(host string) string {
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}

// Search is the logins that fit one repository. It asks each helper at most once, and is safe for concurrent use.
type Search struct {
	files      *Files
	host, name string
	candidates []*candidate
	// unfit lists the keys that are for other repositories of the same host.
	unfit []string
}

// candidate is an entry of a file, or a question to a credential helper.
type candidate struct {
	path, key string
	// rank is the length of the repository path in the key.
	rank   int
	helper string
	entry  []byte

	mu    sync.Mutex
	asked bool
	login auth.Credential
	err   error
}

// Search lists the entries that fit a repository. The key with the longest path comes first, then the earlier file.
func (f *Files) Search(host, repository string) *Search {
	s := &Search{files: f, host: Host(host)}
	s.name = s.host + "/" + repository
	for _, file := range f.read() {
		s.add(file)
	}
	slices.SortStableFunc(s.candidates, func(a, b *candidate) int { return cmp.Compare(b.rank, a.rank) })
	return s
}

func (s *Search) add(f file) {
	// A helper that is named for the registry takes the place of the file's other logins for it.
	before := len(s.candidates)
	for _, key := range s.inOrder(maps.Keys(f.CredHelpers)) {
		if rank, fits := s.match(key); fits && f.CredHelpers[key] != "" {
			s.candidates = append(s.candidates, &candidate{path: f.path, key: key, rank: rank, helper: f.CredHelpers[key]})
		}
	}
	if len(s.candidates) > before {
		return
	}
	if f.CredsStore != "" {
		s.candidates = append(s.candidates, &candidate{path: f.path, key: s.dockerKey(), helper: f.CredsStore})
	}
	for _, key := range s.inOrder(maps.Keys(f.Auths)) {
		rank, fits := s.match(key)
		if !fits {
			if strings.HasPrefix(key, s.host+"/") {
				s.unfit = append(s.unfit, key)
			}
			continue
		}
		// With a credsStore, Docker leaves an empty entry under the key that the helper knows. Podman fills the entry in.
		if f.CredsStore != "" && key != s.dockerKey() {
			s.candidates = append(s.candidates, &candidate{path: f.path, key: key, rank: rank, helper: f.CredsStore})
		}
		s.candidates = append(s.candidates, &candidate{path: f.path, key: key, rank: rank, entry: f.Auths[key]})
	}
}

// dockerKey returns the key under which Docker saves a login for the host.
func (s *Search) dockerKey() string {
	if s.host == dockerHub {
		return dockerHubKey
	}
	return s.host
}

// inOrder sorts keys, with Docker's own first.
func (s *Search) inOrder(keys iter.Seq[string]) []string {
	sorted := slices.Sorted(keys)
	if at := slices.Index(sorted, s.dockerKey()); at > 0 {
		sorted = slices.Insert(slices.Delete(sorted, at, at+1), 0, s.dockerKey())
	}
	return sorted
}

// match reports whether a key is for the repository, and the length of its path. That path must end at a slash of the
// repository's. A key that is a URL, such as https://HOST/v1/, serves the whole host, as it does for Docker and Podman.
func (s *Search) match(key string) (rank int, fits bool) {
	scheme, address, isURL := strings.Cut(key, "://")
	if !isURL {
		address = key
	}
	host, path, _ := strings.Cut(strings.TrimRight(address, "/"), "/")
	switch {
	case Host(host) != s.host:
		return 0, false
	case path != "" && strings.HasPrefix(s.name+"/", s.host+"/"+path+"/"):
		return len(path), true
	}
	return 0, path == "" || path == "v1" || path == "v2" || isURL && scheme != "oci"
}

// Logins yields each login once, the best first. It runs a helper only when its turn comes, and skips an entry that is broken.
func (s *Search) Logins(ctx context.Context) iter.Seq[auth.Credential] {
	return func(yield func(auth.Credential) bool) {
		seen := map[auth.Credential]bool{auth.EmptyCredential: true}
		for _, c := range s.candidates {
			login := c.get(ctx, s.files.helperTimeout)
			if !seen[login] && !yield(login) {
				return
			}
			seen[login] = true
		}
	}
}

func (c *candidate) get(ctx context.Context, timeout time.Duration) auth.Credential {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.asked:
	case c.helper != "":
		c.login, c.err = askHelper(ctx, c.helper, c.key, timeout)
		c.asked = ctx.Err() == nil // a request that was cancelled says nothing about the helper
	default:
		c.login, c.err = decode(c.entry)
		c.asked = true
	}
	return c.login
}

// decode reads one entry with Docker's own reader. oras-go's would quote a malformed password in its error.
func decode(entry []byte) (auth.Credential, error) {
	if err := textfile.Check(string(entry)); err != nil {
		return auth.EmptyCredential, err
	}
	parsed, err := config.LoadFromReader(bytes.NewReader(fmt.Appendf(nil, `{"auths": {"only": %s}}`, entry)))
	if err != nil {
		return auth.EmptyCredential, err
	}
	a := parsed.AuthConfigs["only"]
	// `echo USER:PASSWORD | base64` encodes the line ending too.
	password := strings.TrimRight(a.Password, "\r\n")
	return auth.Credential{Username: a.Username, Password: password, RefreshToken: a.IdentityToken, AccessToken: a.RegistryToken}, nil
}

func askHelper(ctx context.Context, helper, key string, timeout time.Duration) (auth.Credential, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s; unlock it, or raise --registry-timeout", timeout))
	defer cancel()
	// Get kills the helper when ctx ends, but does not return while a child of the helper keeps its output open.
	var login auth.Credential
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		login, err = credentials.NewNativeStore(helper).Get(ctx, key)
	}()
	select {
	case <-done:
		return login, cmp.Or(context.Cause(ctx), err)
	case <-ctx.Done():
	}
	// Give the kill a moment to land, or the helper could outlive this program.
	select {
	case <-done:
	case <-time.After(time.Second):
	}
	return auth.EmptyCredential, context.Cause(ctx)
}

// String says what the search has tried so far, for an error message. It holds no password.
func (s *Search) String() string {
	var used, notes []string
	for _, c := range s.candidates {
		c.mu.Lock()
		what := fmt.Sprintf("%q in %s", c.key, c.path)
		if c.helper != "" {
			what = fmt.Sprintf("%q from docker-credential-%s, which %s names", c.key, text.Line(c.helper), c.path)
		}
		switch {
		case c.err != nil:
			notes = append(notes, fmt.Sprintf("the login for %s cannot be read (%s)", what, text.Line(c.err.Error())))
		case c.login != auth.EmptyCredential:
			used = append(used, "the login for "+what)
		case c.asked && c.helper != "":
			notes = append(notes, "there is no login for "+what)
		}
		c.mu.Unlock()
	}
	for _, f := range s.files.read() {
		if f.err != nil {
			notes = append(notes, f.err.Error())
		}
	}
	if len(s.unfit) > 0 {
		notes = append(notes, "the logins for "+text.Line(strings.Join(s.unfit, ", "))+" are for other repositories")
	}
	summary := "tried " + strings.Join(used, ", and ")
	if len(used) == 0 {
		summary = fmt.Sprintf("found no login for %s in %s", s.name, strings.Join(s.files.paths, ", "))
	}
	return strings.Join(append([]string{summary}, notes...), "; ")
}
