package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// auths holds logins by repository, or by host.
type auths map[string]account

type account struct {
	// Auth is user:password. JSON writes the bytes in base64, as Docker does.
	Auth []byte `json:"auth,omitempty"`
	// GivenBy is the user whose run put the login in the cluster. The kubelet skips it, and the first release did not write it.
	GivenBy string `json:"givenBy,omitempty"`
}

// fromLogin puts the user's own login in the pull secret. It does not need the registry to accept the login,
// since a repository that is yet to be made may refuse a good one.
func (s *Supplier) fromLogin(ctx context.Context, history record.History, rev *record.Revision,
	opts bundle.RegistryOptions,
) (Login, error) {
	src := rev.Settings.Source
	local, err := localLogin(ctx, rev, opts)
	if err != nil {
		return nil, fmt.Errorf("creating a pull secret from the local login: %w", err)
	}
	copied, err := s.readLogin(ctx, record.Namespace+"/"+render.PullSecret(rev))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	s.warnOfPushRights(src)
	own, latest := s.account(ctx, local), history.Latest()
	if latest != nil && latest.Settings.Source.FromLogin && bytes.Equal(copied.find(src.Repository).Auth, own.Auth) {
		return copied, nil
	}
	return copied.with(history, src.Repository, own)
}

// refreshed puts the local login in the copy that was made from one, if it is the same account's and the registry
// accepts it. Another account's login must not reach the cluster unasked, and a stale one must not replace a good one.
func (s *Supplier) refreshed(ctx context.Context, history record.History, rev *record.Revision, copied Login,
	opts bundle.RegistryOptions,
) (Login, error) {
	src, last := rev.Settings.Source, cmp.Or(history.Latest(), rev).Settings.Source
	held, kept := copied.find(src.Repository), copied
	// A repository that is new to the pull secret starts with the login of the one that the bundle leaves.
	moved := held.Auth == nil && last.Repository != src.Repository
	if moved {
		held = copied.find(last.Repository)
		var err error
		if kept, err = copied.with(history, src.Repository, held); err != nil {
			return nil, err
		}
	}
	local, err := localLogin(ctx, rev, opts)
	if err != nil {
		return kept, ctx.Err() // Looking after a bundle takes no login of one's own.
	}
	host, own := hostOf(src.PushRepository), s.account(ctx, local)
	switch {
	case bytes.Equal(own.Auth, held.Auth):
	case !own.renews(held) && (!moved || own.GivenBy != held.GivenBy):
		s.Warn("the pull secret may have been made from another account's login to " + host +
			", and stays as it is; --registry-pull-secret-from-login replaces it with your login")
	case local.Refused:
		s.Warn(host + " refuses your login, so the pull secret stays as it is; log in again to refresh it")
	case !local.Accepted:
		s.Warn(host + " could not confirm your login, so the pull secret stays as it is; " +
			"to refresh it, run install with the flags that reach that registry, such as --registry-ca-file")
	default:
		if moved {
			s.warnOfPushRights(src)
		}
		return copied.with(history, src.Repository, own)
	}
	return kept, nil
}

func (s *Supplier) warnOfPushRights(src record.Source) {
	s.Warn("the pull secret is made from your login to " + hostOf(src.PushRepository) + ", which may carry push rights; " +
		"anyone who can read Secrets in the bundle's namespaces gets those rights. If the login expires, " +
		"nodes cannot pull until the next install. Prefer a pull-only account, with --registry-pull-secret")
}

// localLogin returns the user's own login for the revision's repository.
func localLogin(ctx context.Context, rev *record.Revision, opts bundle.RegistryOptions) (registry.PullLogin, error) {
	client, err := registry.New(registry.Options(opts))
	if err != nil {
		return registry.PullLogin{}, err
	}
	defer client.Close()
	host, repository, _ := strings.Cut(rev.Settings.Source.PushRepository, "/")
	return client.PullLogin(ctx, host, repository, rev.Content.Digest)
}

func (s *Supplier) account(ctx context.Context, local registry.PullLogin) account {
	return account{Auth: []byte(local.Username + ":" + local.Password), GivenBy: cmp.Or(s.Cluster.User(ctx), s.LocalUser)}
}

func (a account) user() string {
	user, _, _ := strings.Cut(string(a.Auth), ":")
	return user
}

// renews reports whether a is a newer login of old's account. A user name alone does not show that, since many registries share one.
func (a account) renews(old account) bool {
	if a.user() != old.user() {
		return false
	}
	switch a.user() {
	case "_json_key", "_json_key_base64", "iamapikey", "$oauthtoken":
		return false // A cloud takes every account's lasting key under these names, and one person may have several.
	case "AWS", "oauth2accesstoken", "_dcgcloud_token", "00000000-0000-0000-0000-000000000000":
		return a.GivenBy == old.GivenBy // A cloud takes every account's token under these.
	}
	return a.GivenBy == old.GivenBy || old.GivenBy == ""
}

// find returns the login for a repository or else for its host. It is empty if there is none.
func (l Login) find(repository string) account {
	var config dockerConfig[auths]
	_ = json.Unmarshal(l, &config) // A login of another form names no account.
	if found, ok := config.Auths[authKey(repository)]; ok {
		return found
	}
	return config.Auths[hostOf(repository)]
}

// with returns a pull secret that has own for the repository. It keeps the logins for the
// host's other repositories in the history, which nodes that have not moved yet and a rollback pull from.
func (l Login) with(history record.History, repository string, own account) (Login, error) {
	all := auths{}
	for _, rev := range history {
		src := rev.Settings.Source
		held := l.find(src.Repository)
		if src.NeedsLogin() && hostOf(src.Repository) == hostOf(repository) && held.Auth != nil {
			all[authKey(src.Repository)] = held
		}
	}
	all[authKey(repository)] = own
	return json.Marshal(dockerConfig[auths]{all})
}

// authKey returns the key under which the kubelet finds a repository's login. The kubelet matches the start of an
// image's name, in which it calls Docker Hub docker.io. It takes a first v1 or v2 in a key's path for the API's version.
func authKey(repository string) string {
	host, path, _ := strings.Cut(repository, "/")
	switch {
	case strings.HasPrefix(path, "v1/"), strings.HasPrefix(path, "v2/"):
		return host + "/v2/" + path
	case host == "index.docker.io":
		return "docker.io/" + path
	}
	return repository
}
