package hoststep

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func (r *resolver) packages(step string, p *recipe.HostPackages, lock *bundle.Lock) *protocol.Packages {
	packages := &protocol.Packages{Names: r.list("names", p.Names)}
	if len(packages.Names) == 0 {
		r.failf("names", "it lists no package")
	}
	for _, name := range packages.Names {
		// To apt, a trailing dash means "remove".
		r.checkForm("names", name, `[A-Za-z0-9][A-Za-z0-9+._-]*[A-Za-z0-9+]`, "a package name")
	}
	for _, name := range r.list("preserve", p.Preserve) {
		packages.Preserve = append(packages.Preserve, r.checkPath("preserve", name))
	}
	switch source := cmp.Or(r.text("source", p.Source), recipe.PackagesFromBundle); source {
	case recipe.PackagesFromBundle:
		packages.Files = r.packageFiles(step, lock)
	case recipe.PackagesFromRepository:
		packages.Version = r.checkForm("version", r.text("version", p.Version), `|[0-9][A-Za-z0-9+.~_]*`, "an upstream version")
		for _, repository := range p.Online {
			packages.Repositories = append(packages.Repositories, r.repository(repository))
		}
	default:
		r.failf("source", "%q is neither %s nor %s", source, recipe.PackagesFromBundle, recipe.PackagesFromRepository)
	}
	return packages
}

func (r *resolver) packageFiles(step string, lock *bundle.Lock) []protocol.PackageFile {
	var files []protocol.PackageFile
	for _, p := range lock.Packages {
		if p.Step != step {
			continue
		}
		sum, ok := strings.CutPrefix(p.Digest.String(), "sha256:")
		if !ok {
			r.failf("packages", "the bundle's lock has no SHA-256 sum for %s: build the bundle again", p.Name)
		}
		files = append(files, protocol.PackageFile{
			System: p.System, Arch: strings.TrimPrefix(p.Platform, "linux/"), Name: p.Name, Version: p.Version,
			Path: r.checkPath("packages", "/"+p.Path), SHA256: sum,
		})
	}
	return files
}

func (r *resolver) repository(in recipe.PackageRepository) protocol.Repository {
	out := protocol.Repository{
		System: r.text("system", in.System), URL: r.checkURL("url", r.text("url", in.URL)),
		Suites: r.list("suites", in.Suites), Components: r.list("components", in.Components),
		Key: r.text("key", in.Key), SignedIndex: in.SignedIndex,
	}
	sum := strings.TrimPrefix(strings.ToLower(r.text("keySHA256", in.KeySHA256)), "sha256:")
	out.KeySHA256 = r.checkForm("keySHA256", sum, `|[0-9a-f]{64}`, "a SHA-256 sum")
	if len(out.Suites) > 0 && len(out.Components) == 0 {
		out.Components = []string{"main"}
	}
	const word = `[A-Za-z0-9._/+~-]+`
	for _, suite := range out.Suites {
		r.checkForm("suites", suite, word, "a suite")
	}
	for _, component := range out.Components {
		r.checkForm("components", component, word, "a component")
	}
	if strings.HasPrefix(out.Key, "/") {
		out.Key = r.checkPath("key", out.Key)
	} else {
		out.Key = r.checkURL("key", out.Key)
	}
	if strings.HasPrefix(out.Key, "http:") && out.KeySHA256 == "" {
		r.failf("key", "%s is plain HTTP, so anyone on the network could replace it: use HTTPS, or pin its SHA-256 sum", out.Key)
	}
	return out
}

// checkURL returns a URL that is one word in a source list. Its errors leave the URL out, since it may hold a password.
func (r *resolver) checkURL(key, text string) string {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(u.String(), " #"):
		r.failf(key, "it is not an http:// or https:// URL")
	case u.User != nil:
		r.failf(key, "the URL holds a login, which every Job would show: keep the login in the nodes' own apt or dnf settings")
	default:
		return u.String()
	}
	return ""
}
