package registry

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

const maxErrorBytes = 8 << 10

// StatusError is an answer with a failure status, and the reasons that the registry gave.
type StatusError struct {
	Status     int
	method     string
	codes      []string
	message    string
	retryAfter time.Duration
	// logins says which logins were tried, if the answer is about rights.
	logins string
	// noLogin is set if the registry asked for a password, and there was none to give.
	noLogin bool
}

// ReadStatusError turns an unexpected response into an error, and closes it.
func ReadStatusError(resp *http.Response) *StatusError {
	defer discard(resp)
	var body struct{ Errors errcode.Errors }
	// A body that is not JSON, such as a proxy's HTML page, leaves only the status.
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&body)
	refusal := newStatusError(resp.StatusCode, body.Errors)
	if resp.Request != nil {
		refusal.method = resp.Request.Method
	}
	refusal.retryAfter = retryAfter(resp.Header)
	return refusal
}

func newStatusError(status int, reasons errcode.Errors) *StatusError {
	refusal := &StatusError{Status: status}
	var messages []string
	for _, reason := range reasons {
		refusal.codes = append(refusal.codes, reason.Code)
		message := strings.TrimSpace(reason.Code + " " + reason.Message)
		// With this code, distribution lists the request's scopes, which say nothing about the cause.
		_, listed := reason.Detail.([]any)
		scopes := listed && reason.Code == errcode.ErrorCodeUnauthorized
		if detail, err := json.Marshal(reason.Detail); err == nil && len(detail) > len("null") && !scopes {
			message += " " + string(detail)
		}
		messages = append(messages, message)
	}
	refusal.message = text.Line(strings.Join(messages, "; "))
	return refusal
}

// AsStatusError finds a registry's answer in err, whichever library received it.
func AsStatusError(err error) (*StatusError, bool) {
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		refusal := newStatusError(answer.StatusCode, answer.Errors)
		refusal.method = answer.Method
		return refusal, true
	}
	return errors.AsType[*StatusError](err)
}

func (e *StatusError) Error() string {
	said := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status)))
	if e.noLogin {
		said = "the registry wants a login"
	}
	if e.message != "" {
		said += " (" + e.message + ")"
	}
	if e.logins != "" {
		said += "; " + e.logins
	}
	return said
}

// HasCode reports whether the registry gave one of these error codes.
func (e *StatusError) HasCode(codes ...string) bool {
	return slices.ContainsFunc(e.codes, func(code string) bool { return slices.Contains(codes, code) })
}

// Unsupported reports whether the answer to a well-formed request says that the registry has no such endpoint,
// in one of the ways other than the 404 of the specification. Artifactory's is 406 (google/go-containerregistry#1962).
func (e *StatusError) Unsupported() bool {
	switch e.Status {
	case http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUnsupportedMediaType, http.StatusNotImplemented:
		return true
	}
	return e.Status == http.StatusBadRequest && (len(e.codes) == 0 || e.HasCode(errcode.ErrorCodeUnsupported))
}

// Denied reports whether the answer is about rights.
func (e *StatusError) Denied() bool {
	return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
}

// Access names a repository, and says whether the run pushes to it.
type Access struct {
	Host, Repository string
	Push             bool
}

// Explain adds the next step to a failed request's error, where one is known.
func (a Access) Explain(err error) error {
	if refusal, ok := AsStatusError(err); ok {
		err = refusal
	}
	// A bad certificate or address fails every request alike, so leave out the URL of this one.
	failed, ok := errors.AsType[*url.Error](err)
	if ok && strings.Contains(failed.URL, "//"+a.Host+"/v2/") && CannotConnect(err) {
		err = failed.Err
	}
	if remedy := a.remedy(err); remedy != "" {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}

func (a Access) remedy(err error) string {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return a.statusRemedy(refusal)
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	strict, wasStrict := errors.AsType[strictError](err)
	switch {
	case wasStrict:
		return strict.remedy(a.Host)
	case errors.Is(err, http.ErrSchemeMismatch):
		return "if " + a.Host + " is meant to have no TLS, pass --registry-plain-http"
	case untrusted:
		return "pass the registry's CA with --registry-ca-file, and use a host name that its certificate lists"
	case op != nil && op.Op == "remote error":
		return "if the registry wants a client certificate, pass --registry-cert-file and --registry-key-file"
	case op != nil && op.Op == "proxyconnect":
		return "check --registry-proxy, or HTTPS_PROXY and NO_PROXY"
	case op != nil && op.Op == "dial":
		return "check the address " + a.Host + ", and that the registry is running"
	case errors.Is(err, ErrStalled):
		return "check the link to " + a.Host + " or raise --registry-timeout, then run the command again"
	case temporary(err):
		return "run the command again: what was finished is kept"
	}
	return ""
}

func (a Access) statusRemedy(e *StatusError) string {
	project, _, nested := strings.Cut(a.Repository, "/")
	create := fmt.Sprintf("Harbor, Quay and Nexus need the project %q to be created first, and ECR the repository", project)
	if !nested {
		create = "Harbor needs a name of the form PROJECT/" + a.Repository + ", with a project that exists; " +
			"if " + a.Repository + " is the project, add a slash at the end: " + a.Host + "/" + a.Repository + "/"
	}
	// The specification has no error code for a quota. Matching words is safe here, since it only selects the advice.
	quota := e.says("quota", "upper limit")
	switch {
	case e.noLogin:
		return loginAdvice(a.Host)
	case e.Status == http.StatusTooManyRequests && e.retryAfter > 0:
		return fmt.Sprintf("the registry limits requests and asks for a pause of %s: run the command again then", e.retryAfter)
	case e.Status == http.StatusTooManyRequests:
		return "the registry limits requests: log in, lower --concurrency, or run the command again later"
	case a.Push && (quota || e.Status == http.StatusInsufficientStorage):
		return fmt.Sprintf("raise the storage quota of %q or delete what it no longer needs, then run the command again", project)
	case e.Status == http.StatusRequestEntityTooLarge:
		return "raise the upload limit of the registry or of the proxy in front of it (nginx: client_max_body_size 0)"
	case e.Status == http.StatusProxyAuthRequired:
		return "give the proxy's login in its URL, in --registry-proxy or HTTPS_PROXY"
	case a.Push && e.Immutable():
		return "the registry does not let this tag move, because it is immutable there. For the bundle's own tag, use a new one. " +
			"Exempt sha256-* from the immutability rule, since a new signature or referrer moves such a tag"
	case e.Status == http.StatusPreconditionFailed:
		return e.policyRemedy()
	case a.Push && e.Status == http.StatusUnauthorized:
		return fmt.Sprintf("check the user name and the password, and that the login has push rights to %s: %s. %s",
			a.Repository, loginAdvice(a.Host), create)
	case a.Push && e.Denied():
		return fmt.Sprintf("pushing to %s needs a login with push rights: %s. %s", a.Repository, loginAdvice(a.Host), create)
	case e.Denied():
		return fmt.Sprintf("check the name %s, and the login: %s", a.Repository, loginAdvice(a.Host))
	case a.Push && e.HasCode(errcode.ErrorCodeNameUnknown):
		return fmt.Sprintf("the repository %s does not exist, and the registry does not create it on a push: create it first "+
			"(ECR: aws ecr create-repository --repository-name %[1]s)", a.Repository)
	case a.Push && (e.Status == http.StatusNotFound && !e.HasCode(errcode.ErrorCodeBlobUploadUnknown) ||
		e.HasCode(errcode.ErrorCodeNameInvalid, "BAD_REQUEST")):
		return create
	case a.Push && e.Status == http.StatusMethodNotAllowed:
		return "the registry is read-only or a pull-through cache: push to one that takes uploads"
	case e.Status >= http.StatusInternalServerError:
		return "look at the registry's log and free disk space, then run the command again"
	}
	return ""
}

// CannotConnect reports whether err is about the host's address or its TLS, and so not about one request.
func CannotConnect(err error) bool {
	return isTLSFailure(err) || isUnreachable(err) || errors.Is(err, http.ErrSchemeMismatch)
}

// isTLSFailure reports whether the two ends do not trust or understand each other, which no retry mends.
func isTLSFailure(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || op != nil && op.Op == "remote error"
}
