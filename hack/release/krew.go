package main

import (
	"bytes"
	_ "embed"
	"text/template"
)

// repository is where releases are published. A publisher sets it here, and runs make generate.
const repository = "https://github.com/kubectl-accel/kubectl-accel"

//go:embed krew.yaml.tmpl
var manifestTemplate string

// form is one of the three files that are made from the template.
type form string

const (
	// published is a release's accel.yaml.
	published form = "published"
	// committed is plugin.yaml, which has no sums: they are not known before a release.
	committed form = "committed"
	// forBot is .krew.yaml, itself a template, which krew-release-bot fills in.
	forBot form = "bot"
)

func githubDownloads(version string) string { return repository + "/releases/download/" + version }

func (r release) manifest(f form) ([]byte, error) {
	// The bot's own actions are written with the usual braces.
	parsed, err := template.New("krew").Delims("[[", "]]").Parse(manifestTemplate)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, struct {
		Release    release
		Repository string
		Form       form
	}{r, repository, f})
	return text.Bytes(), err
}
