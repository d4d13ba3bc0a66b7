package cli

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/manual"
)

// invoke runs the plugin under the program name in argv[0].
func invoke(t *testing.T, argv ...string) (stdout, stderr string, status int) {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	status = Run(t.Context(), argv, streams)
	return out.String(), errOut.String(), status
}

func TestMistakesAreUsageErrors(t *testing.T) {
	for line, want := range map[string]string{
		"instal":                  `unknown command "instal": did you mean "install"?`,
		"upgrade":                 `unknown command "upgrade": did you mean "install"?`,
		"instal x.tar --dry-run":  `unknown command "instal": did you mean "install"?`,
		"registry sevre":          `did you mean "serve"?`,
		"help versio":             `did you mean "version"?`,
		"--nonsense":              "unknown flag: --nonsense",
		"version --outptu json":   "did you mean --output?",
		"version -o xml":          "use one of json, yaml",
		"version extra":           `unexpected argument "extra"`,
		"version -v=many":         `invalid argument "many"`,
		"build":                   "missing argument RECIPE",
		"build amd":               "--to",
		"registry serve --nonsen": "See 'kubectl accel registry serve --help'",
	} {
		stdout, stderr, status := invoke(t, strings.Fields("kubectl-accel "+line)...)
		if status != exitUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, output %q and %q; want status 2 and %q", line, status, stdout, stderr, want)
		}
	}
}

func TestRootHelpGroupsTheCommands(t *testing.T) {
	for _, args := range [][]string{{}, {"--help"}, {"-h"}, {"help"}} {
		help, _, status := invoke(t, append([]string{"kubectl-accel"}, args...)...)
		for _, want := range []string{"Build Commands:\n  build ", "Bundle Commands:\n", "Cluster Commands:\n", "kubectl accel COMMAND"} {
			if status != exitDone || !strings.Contains(help, want) {
				t.Errorf("%q: status %d, and the help lacks %q:\n%s", args, status, want, help)
			}
		}
	}
}

func TestHelpReadsLikeKubectl(t *testing.T) {
	for _, cmd := range leafCommands() {
		path := shortPath(cmd)
		help, _, _ := invoke(t, strings.Fields("kubectl-accel "+path+" --help")...)
		if !strings.Contains(help, "Usage:\n  kubectl accel "+path) || !strings.Contains(help, "Examples:\n  ") {
			t.Errorf("the help of %s lacks its usage or examples:\n%s", path, help)
		}
		if strings.Contains(help, "--client-certificate") {
			t.Errorf("the help of %s lists kubectl's own options", path)
		}
		for line := range strings.Lines(description(cmd) + "\n" + commandList(cmd.Parent(), cmd.GroupID)) {
			if len(strings.TrimRight(line, "\n")) > helpWidth {
				t.Errorf("the help of %s has a line wider than %d columns: %s", path, helpWidth, line)
			}
		}
	}
}

func TestExamplesParse(t *testing.T) {
	walk(newRootCommand(genericiooptions.NewTestIOStreamsDiscard()), func(cmd *cobra.Command) {
		parsed := parseCommandLines(t, "the help of "+cmd.CommandPath(), cmd.Example)
		if !cmd.HasSubCommands() && !slices.Contains(parsed, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	})
}

func TestTheManualsCommandsParse(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	top, topErr := filepath.Glob("../../*.md")
	if err != nil || topErr != nil || len(pages) == 0 {
		t.Fatalf("found the pages %q: %v, %v", pages, err, topErr)
	}
	for _, page := range append(pages, top...) {
		parsed, err := manual.Read(page)
		if err != nil {
			t.Fatal(err)
		}
		// Only code blocks count, because a sentence may also begin with "kubectl accel".
		for _, blocks := range parsed.Blocks {
			parseCommandLines(t, page, strings.Join(blocks, "\n"))
		}
	}
}

// parseCommandLines checks each line of text that runs the plugin, and returns the commands that they name.
func parseCommandLines(t *testing.T, source, text string) (commands []string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		rest, ok := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(line), "$ "), "kubectl accel ")
		// A line with brackets is a synopsis.
		if !ok || strings.Contains(rest, " [") {
			continue
		}
		args, err := shlex.Split(rest)
		if end := slices.IndexFunc(args, func(word string) bool { return strings.IndexAny(word, "|<>&;") == 0 }); end >= 0 {
			args = args[:end]
		}
		root := newRootCommand(genericiooptions.NewTestIOStreamsDiscard())
		walk(root, func(cmd *cobra.Command) {
			cmd.PreRunE = nil
			cmd.RunE = func(*cobra.Command, []string) error { return nil }
		})
		root.SetArgs(args)
		cmd, runErr := root.ExecuteC()
		if err != nil || runErr != nil {
			t.Errorf("%s: kubectl accel %s: %v", source, rest, errors.Join(err, runErr))
		}
		commands = append(commands, cmd.CommandPath())
	}
	return commands
}

func TestVersion(t *testing.T) {
	stdout, _, status := invoke(t, "kubectl-accel", "version", "-o", "json")
	var got versionInfo
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || status != exitDone {
		t.Fatalf("status %d: %v", status, err)
	}
	if got.Version == "" || got.Formats.Recipe != recipe.APIVersion || got.Formats.Bundle != bundle.FormatVersion {
		t.Errorf("got %+v", got)
	}
	text, _, _ := invoke(t, "kubectl-accel", "version")
	if !strings.Contains(text, got.Version) || !strings.Contains(text, recipe.APIVersion) {
		t.Errorf("the text lacks the versions:\n%s", text)
	}
}
