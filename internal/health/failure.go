package health

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Failure is why something did not work on a node.
type Failure struct {
	// Reason is a word for scripts.
	Reason  string
	Message string
}

// Reasons that callers tell apart.
const (
	// ReasonAgentFailed is a task that ended with no answer, or with a failure that is not a host step's.
	ReasonAgentFailed = "AgentFailed"
	// ReasonCannotPull is the failure of a node to get an image.
	ReasonCannotPull = "CannotPull"
	// ReasonCannotStart is a container that the runtime or the kubelet could not start.
	ReasonCannotStart = "CannotStart"
	// ReasonCrashLoop is a program that starts, and ends again and again.
	ReasonCrashLoop = "CrashLoop"
	// ReasonNodeNotReady is a node whose kubelet does not report, or cannot run pods.
	ReasonNodeNotReady = "NodeNotReady"
	// ReasonPodDeleted is a task whose pod was deleted before it ended.
	ReasonPodDeleted = "PodDeleted"
	// ReasonRefused is the cluster's refusal of a pod.
	ReasonRefused = "PodRefused"
	// ReasonTimeout is a step that outlasted its time.
	ReasonTimeout = "Timeout"
)

func (f *Failure) Error() string { return f.Message }

// Failf makes a [Failure].
func Failf(reason, format string, args ...any) error {
	return &Failure{Reason: reason, Message: text.Printable(fmt.Sprintf(format, args...))}
}

// AsFailure gives any error a reason.
func AsFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Reason: "Error", Message: err.Error()}
}

// HasReason reports whether err is a failure for one of the reasons.
func HasReason(err error, reasons ...string) bool {
	return err != nil && slices.Contains(reasons, AsFailure(err).Reason)
}

// Refused explains the cluster's refusal of a pod that the user tried to make.
func Refused(namespace string, err error) error { return RefusedAccount(namespace, "", err.Error()) }

// RefusedAccount explains the cluster's refusal of a pod that runs under a service account.
func RefusedAccount(namespace, account, refusal string) error {
	return quoting(ReasonRefused, "the cluster refuses the bundle's pods in namespace "+namespace, "API server", refusal,
		refusalAdvice(namespace, account, refusal))
}

func refusalAdvice(namespace, account, refusal string) string {
	const needHost = "These pods need access to the host. Allow them with: "
	says := func(words string) bool { return strings.Contains(refusal, words) }
	switch {
	case says("PodSecurity"):
		return needHost + fmt.Sprintf("kubectl label namespace %s --overwrite %s=privileged", namespace, record.PodSecurityLabel)
	case says("security context constraint") && account != "":
		return needHost + fmt.Sprintf("oc adm policy add-scc-to-user privileged -n %s -z %s", namespace, account)
	case says("security context constraint"):
		return needHost + "oc adm policy add-scc-to-group privileged system:serviceaccounts:" + namespace
	case says("quota"):
		return fmt.Sprintf("Make room in the quota that 'kubectl describe quota -n %s' shows, and run again", namespace)
	case says("failed calling webhook"):
		return "Make that webhook work again, and run the command again"
	case says("error looking up service account"):
		return "Run 'kubectl accel install' again, which creates the service accounts of the manifests"
	}
	return "Ask for an exception from the policy that refuses it, and run again"
}

// quoting makes a failure of three parts: the cause, a line with what another program said, and the cure.
// The first line is short, so that it serves as a line of progress.
func quoting(reason, cause, speaker, words, cure string) error {
	return Failf(reason, "%s\nThe %s says: %s\n%s", cause, speaker, strings.Join(strings.Fields(words), " "), cure)
}

// Split parts a failure's message into the cause, what was seen and the cure. It takes the form that quotes another
// program, and the usual one: the cause, a semicolon, the cure, and then any lines of evidence.
func Split(message string) (cause, evidence, cure string) {
	cause, evidence, _ = strings.Cut(message, "\n")
	if quote := regexp.MustCompile(`^The [\w ]+ says: (.*)\n`).FindStringSubmatch(evidence); quote != nil {
		return cause, quote[1], strings.TrimPrefix(evidence, quote[0])
	}
	if i := strings.LastIndex(cause, "; "); i >= 0 {
		cause, cure = cause[:i], cause[i+2:]
	}
	return cause, evidence, cure
}
