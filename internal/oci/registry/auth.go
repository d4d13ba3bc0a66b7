package registry

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/login"
)

const probeTimeout = 10 * time.Second

type accessKey struct{}

// accessOf returns the [Access] whose Scope made the request's context. It is empty if none did.
func accessOf(req *http.Request) Access {
	access, _ := req.Context().Value(accessKey{}).(Access)
	return access
}

// Scope returns a context for the requests to the repository. It selects the
// repository's login, and names the rights that the run needs, so that one token serves all requests.
func (a Access) Scope(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, accessKey{}, a)
	ref := orasregistry.Reference{Registry: a.Host, Repository: a.Repository}
	if a.Push {
		return auth.AppendRepositoryScope(ctx, ref, auth.ActionPull, auth.ActionPush)
	}
	return auth.AppendRepositoryScope(ctx, ref, auth.ActionPull)
}

// session is how a client is logged in to one repository. oras-go keeps one login for a host, and
// a host may have one for each project, so each session has an oras-go client of its own.
type session struct {
	files            *login.Files
	host, repository string

	mu     sync.Mutex
	client *auth.Client
	// search is nil until the registry asks for a login.
	search *login.Search
}

func (c *Client) session(host, repository string) *session {
	key := host + "/" + repository
	if known, ok := c.sessions.Load(key); ok {
		return known.(*session)
	}
	s := &session{files: c.logins, host: host, repository: repository}
	s.client = c.authClient(func(ctx context.Context, _ string) (auth.Credential, error) {
		for best := range s.searchAfter(nil).Logins(ctx) {
			return best, nil
		}
		return auth.EmptyCredential, ctx.Err()
	})
	known, _ := c.sessions.LoadOrStore(key, s)
	return known.(*session)
}

func (c *Client) authClient(credential auth.CredentialFunc) *auth.Client {
	return &auth.Client{
		Client: c.anonymous, Header: http.Header{"User-Agent": {userAgent}}, ClientID: userAgent,
		Credential: credential, Cache: tokenCache{auth.NewCache()},
	}
}

// tokenCache reports a login with no password, such as an identity token, as no login where a registry wants a password.
// oras-go's own error for that has no type, and only its cache is told which kind of login is wanted.
type tokenCache struct{ auth.Cache }

func (c tokenCache) Set(ctx context.Context, host string, scheme auth.Scheme, key string,
	fetch func(context.Context) (string, error),
) (string, error) {
	token, err := c.Cache.Set(ctx, host, scheme, key, fetch)
	if err != nil && scheme == auth.SchemeBasic && ctx.Err() == nil {
		err = auth.ErrBasicCredentialNotFound
	}
	return token, err
}

func (s *session) state() (*auth.Client, *login.Search) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client, s.search
}

// searchAfter returns a search that is newer than stale. Requests that are refused together share one, and so one run of a helper.
func (s *session) searchAfter(stale *login.Search) *login.Search {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.search == stale {
		s.search = s.files.Search(s.host, s.repository)
	}
	return s.search
}

// authorize sends a request, and logs in if the registry asks. An answer about rights becomes an error that says what was tried.
func (c *Client) authorize(req *http.Request) (*http.Response, error) {
	// An insecure registry may send an upload on to another host, whose login must not travel that way.
	if c.isStrictWith(req.URL.Host) {
		return c.anonymous.Do(req)
	}
	s := c.session(req.URL.Host, accessOf(req).Repository)
	client, stale := s.state()
	resp, err := client.Do(req.Clone(req.Context()))
	refused := loginRefused(resp, err)
	if !refused && (err != nil || resp.StatusCode != http.StatusForbidden) {
		return resp, err
	}
	denial, answered := AsStatusError(err)
	if err == nil {
		denial = ReadStatusError(resp)
	} else if !answered {
		denial = &StatusError{Status: http.StatusUnauthorized, noLogin: true}
	}
	// ECR answers 403 to a login that has expired. The answer to a HEAD has no words, and to a pusher it may mean "absent".
	expired := stale != nil && (denial.says("expired") || req.Method == http.MethodHead && !accessOf(req).Push)
	if (refused || expired) && rewindable(req) {
		if resp, err := c.logInAgain(req, s, stale, client); resp != nil || err != nil {
			return resp, err
		}
	}
	if _, search := s.state(); search != nil {
		denial.logins = search.String()
	}
	return nil, denial
}

// logInAgain is [Client.tryLogins] with logins that were read after the request was sent. It first shares the search that
// another request has made in the meantime. That one may have expired too during a long upload, so a new search follows it.
func (c *Client) logInAgain(req *http.Request, s *session, stale *login.Search, refused *auth.Client) (*http.Response, error) {
	if _, newer := s.state(); newer != stale && stale != nil {
		if resp, err := c.tryLogins(req, s, newer, refused); resp != nil || err != nil {
			return resp, err
		}
		stale = newer
	}
	return c.tryLogins(req, s, s.searchAfter(stale), refused)
}

// tryLogins repeats a refused request with each login that fits, and then with none, which is enough for a public
// repository. The refused login is among them, since only its token may have expired. The session keeps the first that
// is accepted. If none is, tryLogins returns no response and no error.
func (c *Client) tryLogins(req *http.Request, s *session, search *login.Search, refused *auth.Client) (*http.Response, error) {
	try := func(credential auth.Credential, notFoundRefuses bool) (*http.Response, error) {
		again, err := rewind(req)
		if err != nil {
			return nil, err
		}
		client := c.authClient(func(context.Context, string) (auth.Credential, error) { return credential, nil })
		resp, err := client.Do(again)
		switch {
		case err != nil && loginRefused(nil, err):
			return nil, nil
		case err != nil:
			return nil, err
		case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden,
			resp.StatusCode == http.StatusNotFound && notFoundRefuses:
			discard(resp)
			return nil, nil
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.client = client
		return resp, nil
	}
	for credential := range search.Logins(req.Context()) {
		if resp, err := try(credential, false); resp != nil || err != nil { //nolint:bodyclose // the response is returned
			return resp, err
		}
	}
	// Some registries answer a stranger with 404 for what is private. That must not hide that a login was refused.
	used, err := refused.Credential(req.Context(), s.host)
	if err != nil {
		return nil, err
	}
	return try(auth.EmptyCredential, used != auth.EmptyCredential)
}

// loginRefused reports whether the outcome of an oras-go request means that another login might do better.
func loginRefused(resp *http.Response, err error) bool {
	if fromTokenService, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return !temporaryStatus(fromTokenService.StatusCode)
	}
	return errors.Is(err, auth.ErrBasicCredentialNotFound) || err == nil && resp.StatusCode == http.StatusUnauthorized
}

// PullLogin is a login that nodes can pull with.
type PullLogin struct {
	Username, Password string
	// Accepted is set if the registry served the bundle with it, and Refused if it did not take it.
	// Neither is set if the registry could not be asked.
	Accepted, Refused bool
}

// PullLogin returns the login that the client itself uses for a repository. It learns which one that is by asking for a bundle.
func (c *Client) PullLogin(ctx context.Context, host, repository, digest string) (PullLogin, error) {
	host = orasregistry.Reference{Registry: host}.Host()
	s := c.session(host, repository)
	search := s.searchAfter(nil)
	best, ok := firstWithPassword(search.Logins(ctx))
	switch {
	case best == auth.EmptyCredential:
		return PullLogin{}, fmt.Errorf("%s; %s", search, loginAdvice(host))
	case !ok:
		return PullLogin{}, fmt.Errorf("%s; that is an identity token, which nodes cannot use: "+
			"log in with a user name and a password or robot token", search)
	}

	// An install must work while the registry is down, so the request is brief and its failure is no error.
	brief, cancel := context.WithTimeout(WithoutRetry(Access{Host: host, Repository: repository}.Scope(ctx)), probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(brief, http.MethodHead, "https://"+host+"/v2/"+repository+"/manifests/"+digest, nil)
	if err != nil {
		return PullLogin{}, err
	}
	req.Header.Set("Accept", ocispec.MediaTypeImageIndex)
	resp, err := c.Do(req)
	if err != nil {
		denial, answered := AsStatusError(err)
		return PullLogin{Username: best.Username, Password: best.Password, Refused: answered && denial.Denied()}, ctx.Err()
	}
	discard(resp)
	client, _ := s.state()
	accepted, err := client.Credential(ctx, host)
	if accepted.Password != "" {
		best = accepted
	}
	return PullLogin{
		Username: best.Username, Password: best.Password, Accepted: accepted == best && resp.StatusCode == http.StatusOK,
		Refused: accepted == auth.EmptyCredential, // A public repository answers even though every login was refused.
	}, err
}

// firstWithPassword returns the first login that has a password. If none has, it returns any other login, and false.
func firstWithPassword(logins iter.Seq[auth.Credential]) (found auth.Credential, ok bool) {
	for found = range logins {
		if found.Password != "" {
			return found, true
		}
	}
	return found, false
}

func loginAdvice(host string) string {
	return fmt.Sprintf("run `docker login %s` (or the login of podman, skopeo, oras or helm), or name a login file with --registry-config",
		login.Host(host))
}
