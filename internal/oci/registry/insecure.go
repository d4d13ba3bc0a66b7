package registry

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/login"
)

// OnlyLoopback is the InsecureHost of a run in which the user may mean any of several hosts.
const OnlyLoopback = "localhost"

// Insecure reports whether the options let someone on the way read a login, or answer in a registry's place.
func (o Options) Insecure() bool { return o.PlainHTTP || o.InsecureSkipTLSVerify }

// InsecureHost returns the host that insecure options are meant for, from the first list that names any.
// The lists hold hosts or repositories, and may hold empty strings. It returns "" if they name none.
func InsecureHost(lists ...[]string) string {
	for _, list := range lists {
		var machines []string
		for _, repository := range list {
			host, _, _ := strings.Cut(strings.TrimPrefix(repository, "oci://"), "/")
			if host != "" && !slices.Contains(machines, machine(host)) {
				machines = append(machines, machine(host))
			}
		}
		if len(machines) > 1 {
			// Loopback is covered in any case.
			if machines = slices.DeleteFunc(machines, IsLoopback); len(machines) != 1 {
				return OnlyLoopback
			}
		}
		if len(machines) == 1 {
			return machines[0]
		}
	}
	return ""
}

// machine returns one name for a host, whatever its port and spelling.
func machine(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return login.Host(strings.Trim(host, "[]"))
}

// isStrictWith reports whether the client has insecure options that are not for this host.
// Trying TLS first would not protect such a host, since someone on the way can make that fail.
func (c *Client) isStrictWith(host string) bool {
	return c.strict != nil && !IsLoopback(host) && machine(host) != machine(c.opts.InsecureHost)
}

// explainStrictness marks a failure that the insecure options might have spared, had they been for its host.
func (c *Client) explainStrictness(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	noTLS := errors.Is(err, http.ErrSchemeMismatch) || c.opts.PlainHTTP && op != nil && op.Op == "dial"
	if failed, ok := errors.AsType[*url.Error](err); ok && (untrusted || noTLS) {
		failed.Err = strictError{failed.Err, c.opts.InsecureHost}
	}
	return err
}

// strictError is a failure to reach a host by TLS in a run whose insecure options are for another.
type strictError struct {
	error
	insecureHost string
}

func (e strictError) Unwrap() error { return e.error }

func (e strictError) remedy(host string) string {
	scope := e.insecureHost
	if IsLoopback(scope) {
		scope = "loopback"
	}
	return "--registry-plain-http and --registry-insecure-skip-tls-verify apply to only one host, which in this run is " + scope +
		". If " + host + " needs one of them, make it the destination (--registry, --to), or first copy from it to a file; " +
		"mirror also has them as --registry-source-*. For a private CA, pass --registry-ca-file"
}
