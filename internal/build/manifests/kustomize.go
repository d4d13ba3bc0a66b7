package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/textfile"
)

// mountPoint is where kustomize sees the recipe's folder. It is not /, above which a path could not be seen to climb.
const mountPoint = "/recipe"

func kustomize(folder inputs.Folder, dir string) ([]Object, error) {
	files := &kustomizeFS{FileSystem: filesys.MakeFsInMemory(), folder: folder}
	resources, err := runKustomize(files, path.Join(mountPoint, dir))
	if files.refusal != nil {
		return nil, files.refusal // kustomize rewords or swallows the errors of its file system
	}
	if err != nil {
		return nil, fmt.Errorf("%s: kustomize: %s", folder.Display(dir), strings.ReplaceAll(err.Error(), mountPoint+"/", ""))
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	objects, err := parse(folder.Display(dir), text)
	for i := range objects {
		objects[i].File = folder.Display(dir)
		objects[i].parts = files.read
	}
	return objects, err
}

func runKustomize(files filesys.FileSystem, dir string) (resources resmap.ResMap, err error) {
	// The library follows a null in a list without looking.
	defer func() {
		if recover() != nil {
			resources, err = nil, errors.New("it cannot build this; look for an empty entry in a list")
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // the file system is the restriction
	return krusty.MakeKustomizer(options).Run(files, dir)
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

// kustomizeFS shows kustomize the recipe's folder and nothing else. The
// methods that a build does not use go to an empty file system in memory.
type kustomizeFS struct {
	filesys.FileSystem
	folder  inputs.Folder
	read    []part
	refusal error
}

func (k *kustomizeFS) stat(name string) (string, fs.FileInfo, error) {
	inner, ok := strings.CutPrefix(path.Clean(filepath.ToSlash(name))+"/", mountPoint+"/")
	if !ok {
		return "", nil, fs.ErrNotExist
	}
	inner = path.Clean(inner)
	info, err := fs.Stat(k.folder.FS, inner)
	return inner, info, err
}

func (k *kustomizeFS) Exists(name string) bool {
	_, _, err := k.stat(name)
	return err == nil
}

func (k *kustomizeFS) IsDir(name string) bool {
	_, info, err := k.stat(name)
	return err == nil && info.IsDir()
}

func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	_, info, err := k.stat(name)
	switch name = filepath.Clean(name); {
	case err != nil:
		return "", "", err
	case info.IsDir():
		return filesys.ConfirmedDir(name), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
}

func (k *kustomizeFS) ReadFile(name string) ([]byte, error) {
	inner, info, err := k.stat(name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", inner)
	}
	var text []byte
	switch {
	case len(k.read) == maxFiles:
		err = fmt.Errorf("%s: the kustomization reads more than the limit of %d files", k.folder.Display(inner), maxFiles)
	case isKustomization(inner) || slices.Contains([]string{".yaml", ".yml", ".json", ".env"}, path.Ext(inner)):
		text, err = textfile.ReadFS(k.folder.FS, inner, maxFile)
	case info.Size() > maxFile:
		err = fmt.Errorf("%s is larger than the limit of %d MiB", k.folder.Display(inner), maxFile>>20)
	default:
		text, err = fs.ReadFile(k.folder.FS, inner) // a generator's file may be binary
	}
	if err == nil && isKustomization(inner) {
		if err = k.checkLocal(path.Dir(inner), text); err != nil {
			err = fmt.Errorf("%s: %w", k.folder.Display(inner), err)
		}
	}
	if err != nil {
		k.refusal = err
		return nil, err
	}
	k.read = append(k.read, part{k.folder.Display(inner), text})
	return text, nil
}

// checkLocal refuses what would make kustomize run a program or use the network, which it has no option to forbid.
func (k *kustomizeFS) checkLocal(dir string, text []byte) error {
	var c types.Kustomization
	if err := c.Unmarshal(text); err != nil {
		return err
	}
	c.FixKustomization()
	if len(c.HelmCharts)+len(c.Generators)+len(c.Transformers)+len(c.Validators) > 0 {
		return fmt.Errorf("a build runs no Helm and no plugins (helmCharts, generators, transformers, validators); render them beforehand, with 'kubectl kustomize %s'", k.folder.Display(dir))
	}
	for _, name := range namedFiles(&c) {
		lower := strings.ToLower(name)
		switch joined := path.Join(dir, name); {
		case strings.ContainsAny(name, ":@") || strings.HasPrefix(lower, "github.com"):
			return fmt.Errorf("%s is remote, and a build reads only the recipe's folder; put a copy there", name)
		case path.IsAbs(name) || !fs.ValidPath(joined):
			return fmt.Errorf("%s is outside the recipe's folder; put a copy there", name)
		default:
			if _, err := fs.Stat(k.folder.FS, joined); err != nil {
				return err
			}
		}
	}
	return nil
}

func namedFiles(c *types.Kustomization) []string {
	names := slices.Concat(c.Resources, c.Components, c.Crds, c.Configurations, []string{c.OpenAPI["path"]})
	for _, p := range slices.Concat(c.Patches, c.PatchesJson6902) { //nolint:staticcheck // kustomize still follows it
		names = append(names, p.Path)
	}
	for _, p := range c.PatchesStrategicMerge { //nolint:staticcheck // kustomize still follows it
		// A patch may also be written in place, and then is no URL, which has no line break and starts with no brace.
		if text := string(p); !strings.Contains(text, "\n") && !strings.HasPrefix(text, "{") {
			names = append(names, text)
		}
	}
	for _, r := range c.Replacements {
		names = append(names, r.Path)
	}
	var generators []types.GeneratorArgs
	for _, g := range c.ConfigMapGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range c.SecretGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range generators {
		names = append(names, g.EnvSources...)
		for _, source := range g.FileSources {
			names = append(names, source[strings.Index(source, "=")+1:])
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
