package manifests

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

func (l *Loader) kustomize(ctx context.Context, dir string) ([]Object, error) {
	g := &gatherer{Loader: l, files: map[string][]byte{}}
	if err := g.folder(dir, nil); err != nil {
		return nil, err
	}
	where := l.Folder.Display(dir)
	text, err := job{Dir: dir, Files: g.files, Memory: maxMemory}.runApart(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: kustomize: %w", where, err)
	}
	objects, err := parse(&l.rendered, where, text)
	for i := range objects {
		objects[i].File = where
		objects[i].parts = g.parts
	}
	return objects, err
}

// part is a file that went into a kustomization.
type part struct {
	name string
	text []byte
}

// FileWith returns the file that gave the object this text, as far as that can be told.
func (o Object) FileWith(text string) string {
	for _, p := range o.parts {
		if before, _, found := bytes.Cut(p.text, []byte(text)); found {
			return fmt.Sprintf("%s:%d", p.name, 1+bytes.Count(before, []byte("\n")))
		}
	}
	return o.File
}

// role is what a kustomization uses a file for, which the file's name does not show.
type role int

const (
	roleResource role = iota // objects, or a folder with a kustomization
	roleYAML                 // a patch or settings
	roleSchema               // a description of types, of which no text reaches an object
	roleEnv                  // lines of NAME=value
	roleData                 // the content of a key in a ConfigMap or a Secret
)

// gatherer reads and checks all that a kustomization names. Kustomize is shown
// nothing else. A file counts against the limits each time that it is named.
type gatherer struct {
	*Loader
	files          map[string][]byte
	parts          []part
	objects, bytes int
}

// folder gathers the kustomization in dir. above lists the kustomizations that led to it, to find a cycle.
func (g *gatherer) folder(dir string, above []string) error {
	if slices.Contains(above, dir) {
		return fmt.Errorf("the kustomization in %s includes itself; remove that entry", g.Folder.Display(dir))
	}
	found := false
	for _, file := range konfig.RecognizedKustomizationFileNames() {
		name := path.Join(dir, file)
		if _, err := fs.Lstat(g.Folder.FS, name); err != nil {
			continue
		}
		found = true
		if err := g.file(name, roleYAML); err != nil {
			return err
		}
		named, err := g.namedBy(name)
		if err != nil {
			return fmt.Errorf("%s: %w", g.Folder.Display(name), err)
		}
		for _, n := range named {
			if n.isDir && n.role == roleResource {
				err = g.folder(n.name, append(above, dir))
			} else {
				err = g.file(n.name, n.role)
			}
			if err != nil {
				return err
			}
		}
	}
	if !found {
		return fmt.Errorf("%s has no kustomization.yaml; add one, or list the folder's files", g.Folder.Display(dir))
	}
	return nil
}

func (g *gatherer) file(name string, kind role) error {
	where := g.Folder.Display(name)
	text, err := g.content(name, kind)
	if err != nil {
		return err
	}
	g.files[name] = text
	g.parts = append(g.parts, part{where, text})
	g.bytes += len(text)
	if len(g.parts) > maxFiles || g.bytes > maxGathered {
		return fmt.Errorf("%s: the kustomization reads more than the limit of %d files or %d MiB; include fewer files",
			where, maxFiles, maxGathered>>20)
	}
	if kind != roleResource && kind != roleYAML {
		return nil
	}
	g.files[name] = textfile.EndLine(text)
	roots, err := ownDocuments(&g.read, where, text)
	if kind == roleResource {
		for _, root := range roots {
			g.objects++
			if items := kyaml.NewRNode(root).Field("items"); items != nil {
				g.objects += len(items.Value.Content()) - 1
			}
		}
	}
	if g.objects > maxObjects {
		return tooManyObjects("with " + where + ", the kustomization")
	}
	return err
}

// maxGathered bounds the bytes of all the files that a kustomization reads.
const maxGathered = 16 << 20

func (g *gatherer) content(name string, kind role) ([]byte, error) {
	if kind == roleData && !slices.Contains([]string{".yaml", ".yml", ".json", ".env"}, path.Ext(name)) {
		// It may be binary, and kustomize keeps its bytes whatever they are.
		if info, err := fs.Stat(g.Folder.FS, name); err == nil && info.Size() > maxFile {
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB", g.Folder.Display(name), maxFile>>20)
		}
		return fs.ReadFile(g.Folder.FS, name)
	}
	text, err := textfile.ReadFS(g.Folder.FS, name, maxFile)
	if kind != roleEnv && kind != roleData {
		return text, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		if kind == roleEnv && strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		if err := textfile.Check(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", g.Folder.Display(name), i+1, err)
		}
	}
	return text, err
}

// reference is a file or a folder that a kustomization names.
type reference struct {
	name  string
	role  role
	isDir bool
}

// namedBy returns what a kustomization names, by paths from the recipe's folder. It
// refuses what would make kustomize run a program or use the network, which it has no option to forbid.
func (g *gatherer) namedBy(kustomization string) ([]reference, error) {
	dir := path.Dir(kustomization)
	var c types.Kustomization
	if err := c.Unmarshal(g.files[kustomization]); err != nil {
		return nil, err
	}
	c.FixKustomization()
	if len(c.HelmCharts)+len(c.Generators)+len(c.Transformers)+len(c.Validators) > 0 {
		return nil, fmt.Errorf("a build runs no Helm and no plugins (helmCharts, generators, transformers, validators); "+
			"render them beforehand, with 'kubectl kustomize %s'", g.Folder.Display(dir))
	}
	g.objects += len(c.ConfigMapGenerator) + len(c.SecretGenerator)
	named := references(&c)
	for i, n := range named {
		joined := path.Join(dir, n.name)
		switch {
		case strings.ContainsAny(n.name, ":@") || strings.HasPrefix(strings.ToLower(n.name), "github.com"):
			return nil, fmt.Errorf("%s is remote, and a build reads only the recipe's folder; put a copy there", n.name)
		case path.IsAbs(n.name) || !fs.ValidPath(joined):
			return nil, fmt.Errorf("%s is outside the recipe's folder; put a copy there", n.name)
		}
		info, err := fs.Stat(g.Folder.FS, joined)
		if err != nil {
			return nil, err
		}
		named[i] = reference{joined, n.role, info.IsDir()}
	}
	return named, nil
}

func references(c *types.Kustomization) []reference {
	var named []reference
	add := func(kind role, names ...string) {
		for _, name := range names {
			if name != "" {
				named = append(named, reference{name: name, role: kind})
			}
		}
	}
	add(roleResource, slices.Concat(c.Resources, c.Components)...)
	add(roleSchema, c.OpenAPI["path"])
	add(roleYAML, slices.Concat(c.Crds, c.Configurations)...)
	for _, p := range slices.Concat(c.Patches, c.PatchesJson6902) { //nolint:staticcheck // kustomize still follows it
		add(roleYAML, p.Path)
	}
	for _, p := range c.PatchesStrategicMerge { //nolint:staticcheck // kustomize still follows it
		// An entry may be the patch itself. That has a line break or starts with a brace, which no path or URL does.
		if text := string(p); !strings.Contains(text, "\n") && !strings.HasPrefix(text, "{") {
			add(roleYAML, text)
		}
	}
	for _, r := range c.Replacements {
		add(roleYAML, r.Path)
	}
	var generators []types.GeneratorArgs
	for _, g := range c.ConfigMapGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range c.SecretGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range generators {
		add(roleEnv, g.EnvSources...)
		for _, source := range g.FileSources {
			add(roleData, source[strings.Index(source, "=")+1:])
		}
	}
	return named
}
