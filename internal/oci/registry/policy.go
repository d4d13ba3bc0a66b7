package registry

import (
	"net/http"
	"slices"
	"strings"
)

// The specification has no error codes for a registry's own rules, so this file goes by the registry's words.

func (e *StatusError) says(texts ...string) bool {
	message := strings.ToLower(e.message)
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}

// Immutable reports whether the registry refuses to move a tag. Harbor answers 412, ECR and Nexus 400, and Quay 409.
func (e *StatusError) Immutable() bool {
	return e.says("immutable", "cannot be overwritten", "does not allow updating") ||
		e.Status == http.StatusPreconditionFailed && e.method == http.MethodPut && !e.HasCode(codePolicyViolation)
}

// codePolicyViolation is Harbor's code for a pull that a policy of the project forbids.
const codePolicyViolation = "PROJECTPOLICYVIOLATION"

// policyRemedy is the next step after a 412 for a pull. Harbor checks each manifest by itself, for GET and for HEAD.
func (e *StatusError) policyRemedy() string {
	switch {
	case e.says("notation"):
		return "the project serves only manifests with a Notation signature (Harbor: Deployment security), " +
			"and kubectl accel makes cosign signatures: use a project that asks for Cosign, or sign each manifest with notation"
	case e.says("not signed", "cosign"):
		return "the project serves only manifests that have a cosign signature of their own (Harbor: Deployment security). " +
			"For a bundle, run `kubectl accel sign` on its archive, even if it is signed already, and mirror the archive again. " +
			"Sign any other manifest with cosign"
	case e.says("vulnerability scanning"):
		return "the project serves only images that it has scanned (Harbor: Prevent vulnerable images from running): " +
			"scan the repository there or turn on the scan on push, wait until the scan ends, then run the command again"
	case e.says("vulnerab"):
		return "the project does not serve images with known vulnerabilities (Harbor: Prevent vulnerable images from running): " +
			"use newer images, or ask the project's administrator to add the findings to its CVE allowlist"
	}
	return "a policy of the project forbids this pull (Harbor: Deployment security): " +
		"ask its administrator whether it needs a signature or a vulnerability scan"
}
