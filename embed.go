// Package accel holds the files of this repository that the plugin carries.
// It is no part of the API, which is under pkg; it is here because a package
// can embed only what lies beneath it.
package accel

import "embed"

// Recipes holds the built-in recipes, as bundles/<name> and manifests/<name>.
//
//go:embed bundles manifests
var Recipes embed.FS

// AgentSource holds all that is needed to compile cmd/accel-agent.
//
//go:embed go.mod go.sum cmd/accel-agent internal/agent
var AgentSource embed.FS
