package hoststep

import (
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func (r *resolver) runtime(step string, in *recipe.HostRuntime, lock *bundle.Lock) *protocol.RuntimeStep {
	out := &protocol.RuntimeStep{CDI: in.CDI}
	if in.Handler != "" {
		program := r.checkForm("program", r.path("program", in.Program), `[A-Za-z0-9._/+-]+`, "a path of letters, digits and ._/+-")
		out.Handler = &protocol.RuntimeHandler{
			Name:    r.checkForm("handler", in.Handler, `[a-z0-9-]+`, "a name of lower-case letters, digits and -"),
			Program: program, Default: in.Default, Env: in.Env,
		}
	}
	for _, file := range lock.HostFiles {
		if file.Step != step {
			continue
		}
		sum, ok := strings.CutPrefix(file.Digest.String(), "sha256:")
		if !ok {
			r.failf("files", "the bundle's lock has no SHA-256 sum for %s: build the bundle again", file.Path)
		}
		named := func(name string) bool { return path.Clean(name) == file.Path }
		out.Files = append(out.Files, protocol.RuntimeFile{
			Path: r.checkPath("files", file.Path), Arch: path.Base(file.Platform), Source: file.Source(), SHA256: sum, Mode: uint32(file.Mode),
			Keep: slices.ContainsFunc(in.Keep, named), Follows: slices.ContainsFunc(in.Follow, named),
		})
	}
	return out
}
