package build

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// recipeLayer returns the layer that adds spec's users, folders and files to base, and what to warn of.
func (b *builder) recipeLayer(ctx context.Context, spec recipe.Image, files []foundFile, base *draft) (layer.Layer, []string, error) {
	below, platform := slices.Clone(base.layers), base.platform
	key, err := json.Marshal(recipe.Image{Users: spec.Users, Directories: spec.Directories, Files: spec.Files})
	if err != nil {
		return layer.Layer{}, nil, err
	}
	key = fmt.Appendln(key, platform)
	for _, l := range below {
		key = fmt.Appendln(key, l.Descriptor.Digest)
	}
	var packed int64
	counted := map[*inputs.File]bool{}
	for i, file := range files {
		for _, input := range file.inputs {
			key = fmt.Appendf(key, "%d %q %s %s\n", i, input.Name, input.Entries[0].Type, input.Digest)
			if !counted[input] {
				counted[input] = true
				packed += input.Size
				key = appendCapabilities(key, input)
			}
		}
	}

	return b.layers.Make(ctx, string(key), func(ctx context.Context, w io.Writer) ([]string, error) {
		b.progress(fmt.Sprintf("assembling %s for %s", spec.Name, platform))
		tree, err := layer.ReadBase(ctx, below)
		if err != nil {
			return nil, fmt.Errorf("base %s: %w", spec.Base[0].Image, err)
		}
		fill := &filler{tree: tree, finder: b.inputs, archives: map[*inputs.File]*archive.Archive{}}
		fill.limit = expansion.NewLimit(packed, expansion.Large)
		defer fill.close()
		if err := fill.all(ctx, spec, files); err != nil {
			return nil, err
		}
		warnings, err := tree.Write(ctx, w, path.Base(platform))
		for _, file := range files {
			for _, input := range file.inputs {
				if err := input.Unchanged(); err != nil {
					return nil, err
				}
			}
		}
		return warnings, err
	})
}

// appendCapabilities adds the files' capabilities to a layer's key, since an input's checksum does not cover them.
func appendCapabilities(key []byte, input *inputs.File) []byte {
	for _, entry := range input.Entries {
		if entry.Capability != "" {
			key = fmt.Appendf(key, "%q %x\n", entry.Name, entry.Capability)
		}
	}
	return key
}

// filler puts what a recipe lists into an image's tree.
type filler struct {
	tree     *layer.Tree
	finder   *inputs.Finder
	archives map[*inputs.File]*archive.Archive
	// limit bounds the layer, which has a whole copy of a file for each hard link and each entry that names it.
	limit *expansion.Limit
}

func (f *filler) close() {
	for _, a := range f.archives {
		a.Close()
	}
}

func (f *filler) all(ctx context.Context, spec recipe.Image, files []foundFile) error {
	for _, file := range files {
		if err := f.file(ctx, file); err != nil {
			return err
		}
	}
	for _, u := range spec.Users {
		if err := f.tree.AddUser(layer.User{Name: u.Name, UID: u.UID, GID: u.GID, Home: u.Home, Shell: u.Shell}); err != nil {
			return err
		}
	}
	for _, d := range spec.Directories {
		if err := checkTarget(d.Path); err != nil {
			return err
		}
		if err := f.tree.SetDir(d.Path, layer.Owner{Mode: int64(d.Mode), UID: d.UID, GID: d.GID}); err != nil {
			return err
		}
	}
	return nil
}

// checkTarget repeats the parser's check, now that values have been put in.
func checkTarget(p string) error {
	if !path.IsAbs(p) || slices.Contains(strings.Split(p, "/"), "..") {
		return fmt.Errorf("%q is not a path in an image, which starts with / and has no ..; check the values that went into it", p)
	}
	return nil
}

func (f *filler) file(ctx context.Context, file foundFile) error {
	if err := checkTarget(file.To); err != nil {
		return err
	}
	switch {
	case file.Link != "":
		return f.tree.AddLink(file.To, ownerOf(file.File), file.Link)
	case file.Path == "":
		return f.tree.AddText(file.To, ownerOf(file.File), file.Content)
	}
	var picks []pick
	if file.Archive == "" {
		for _, input := range file.inputs {
			picks = append(picks, pick{input.Entries, func(name string) string { return input.String() + strings.TrimPrefix(name, input.Name) }})
		}
	} else {
		var err error
		if picks, err = f.pickFromArchive(ctx, file.inputs[0], file.File); err != nil {
			return fmt.Errorf("%s: %w", file.inputs[0], err)
		}
	}
	if len(picks) > 1 && !strings.HasSuffix(file.To, "/") {
		return fmt.Errorf("both %s and %s match %s; write to: %s/ to put them in a folder", picks[0], picks[1], file.Path, file.To)
	}
	taken := map[string]pick{}
	for _, p := range picks {
		target := file.To
		if strings.HasSuffix(target, "/") {
			target = path.Join(target, path.Base(p.entries[0].Name))
		}
		if other, ok := taken[target]; ok {
			return fmt.Errorf("both %s and %s would become %s; narrow the pattern %s", other, p, target, file.Path)
		}
		taken[target] = p
		if err := f.place(p, target, file.File); err != nil {
			return err
		}
	}
	return nil
}

func ownerOf(file recipe.File) layer.Owner {
	return layer.Owner{Mode: int64(file.Mode), UID: file.UID, GID: file.GID}
}

// pick is a file, or a folder followed by all that is in it.
type pick struct {
	entries []archive.Entry
	display func(name string) string
}

func (p pick) String() string { return p.display(p.entries[0].Name) }

func (f *filler) place(p pick, target string, file recipe.File) error {
	for _, entry := range p.entries {
		to := path.Join(target, strings.TrimPrefix(entry.Name+"/", p.entries[0].Name+"/"))
		var err error
		switch entry.Type {
		case fs.ModeDir:
			err = f.tree.AddDir(to, layer.Owner{UID: file.UID, GID: file.GID})
		case fs.ModeSymlink:
			err = f.tree.AddLink(to, ownerOf(file), entry.Link)
		case 0:
			if err := f.limit.Take(entry.Size); err != nil {
				return fmt.Errorf("the image's inputs, at %s: %w; narrow the path %s", p.display(entry.Name), err, file.Path)
			}
			err = f.tree.AddFile(to, ownerOf(file), layer.File{
				Source: p.display(entry.Name), Size: entry.Size, Open: entry.Open, Capability: entry.Capability, Foreign: file.Foreign,
			})
		default:
			return fmt.Errorf("%s is a device, a pipe or a sparse file, which a build does not copy; narrow the path %s",
				p.display(entry.Name), file.Path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.display(entry.Name), err)
		}
	}
	return nil
}

func (f *filler) pickFromArchive(ctx context.Context, input *inputs.File, file recipe.File) ([]pick, error) {
	a, ok := f.archives[input]
	if !ok {
		var err error
		if a, err = f.finder.Archive(ctx, input.Match); err != nil {
			return nil, err
		}
		f.archives[input] = a
	}
	display := func(name string) string { return name + " in " + input.String() }
	pattern := path.Clean(file.Path)
	if pattern == "." {
		return []pick{{slices.Insert(a.Entries(), 0, archive.Entry{Name: ".", Type: fs.ModeDir}), display}}, nil
	}
	// A link that is asked for by name stands for its target, which would otherwise be missing from the image.
	if entry, ok := a.Lookup(pattern); ok && entry.Type == 0 {
		entry.Name = pattern
		return []pick{{[]archive.Entry{entry}, display}}, nil
	}
	var picks []pick
	entries := a.Entries()
	for i, entry := range entries {
		if !inputs.Fits(pattern, entry.Name) {
			continue
		}
		from := func(name string) int {
			at, _ := slices.BinarySearchFunc(entries, name, func(e archive.Entry, name string) int { return strings.Compare(e.Name, name) })
			return at
		}
		inside := entries[from(entry.Name+"/"):from(entry.Name+string('/'+1))]
		picks = append(picks, pick{slices.Concat(entries[i:i+1], inside), display})
	}
	if len(picks) == 0 && !file.Optional {
		return nil, fmt.Errorf("it has no %s; %s", file.Path, describeEntries(entries, pattern))
	}
	return picks, nil
}

func describeEntries(entries []archive.Entry, wanted string) string {
	const shown = 8
	var all, top []string
	for _, entry := range entries {
		if path.Base(entry.Name) == path.Base(wanted) {
			return fmt.Sprintf("did you mean %q?", entry.Name)
		}
		all = append(all, entry.Name)
		if !strings.Contains(entry.Name, "/") {
			top = append(top, entry.Name)
		}
	}
	if nearest, ok := suggest.Nearest(wanted, all); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(top) > shown {
		top = append(top[:shown], "...")
	}
	return fmt.Sprintf("correct the path, or give it optional: true (the archive holds: %s)", strings.Join(top, ", "))
}
