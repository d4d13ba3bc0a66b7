package layer

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"
)

// Limits on following a path, and on the new layer.
const (
	maxLinks   = 40
	maxSteps   = 512
	maxChanges = 500_000
)

// Owner is the mode and ownership of a file.
type Owner struct {
	Mode     int64
	UID, GID int
}

// File is a regular file to be added.
type File struct {
	// Source is what messages call the file.
	Source string
	Size   int64
	Open   func() (io.ReadCloser, error)
	// Capability is what setcap gave the file, if anything.
	Capability string
	// Foreign lets the file be a program for another platform.
	Foreign bool
}

// node is a file, folder or symbolic link of the image.
type node struct {
	kind     byte
	owner    Owner
	link     string
	file     *File
	children map[string]*node
	// changed says that the new layer has the node; depth is the number of the base layer that last had it.
	changed bool
	depth   int
	// emptied is the number of the base layer that last removed all that was below it in the folder.
	emptied int
}

func newDir(owner Owner) *node {
	return &node{kind: tar.TypeDir, owner: owner, children: map[string]*node{}}
}

// Tree is an image's file system: what its base has, and the changes that the new layer makes.
// The base is needed so that the layer does not replace a link such as /bin, or change the mode of a folder such as /tmp.
type Tree struct {
	root *node
	// size counts the entries read and the folders that they implied.
	size int
	// changes counts the folders that the new layer has, and each file that is added.
	changes int
}

// NewTree returns an empty file system.
func NewTree() *Tree { return &Tree{root: newDir(Owner{Mode: 0o755})} }

// resolve returns the real path of p as its parts, following every link in it.
func (t *Tree) resolve(p string) ([]string, error) {
	var parts []string
	nodes := []*node{t.root} // nodes[i] is the folder of parts[i], or nil if that does not exist
	pending := strings.Split(p, "/")
	for links, steps := 0, 0; len(pending) > 0; steps++ {
		if steps > maxSteps || len(p) > maxPath {
			return nil, fmt.Errorf("with its links followed, %.80s exceeds the limit of %d parts or %d bytes in a path",
				p, maxSteps, maxPath)
		}
		part, dir := pending[0], nodes[len(parts)]
		pending = pending[1:]
		var next *node
		switch {
		case part == "" || part == ".":
			continue
		case part == "..":
			parts = parts[:max(len(parts)-1, 0)]
			nodes = nodes[:len(parts)+1]
			continue
		case dir != nil:
			next = dir.children[part]
		}
		if next == nil || next.kind != tar.TypeSymlink {
			parts, nodes = append(parts, part), append(nodes, next)
			continue
		}
		if links++; links > maxLinks {
			return nil, fmt.Errorf("the symbolic links in %s form a loop", p)
		}
		if path.IsAbs(next.link) {
			parts, nodes = nil, nodes[:1]
		}
		pending = append(strings.Split(next.link, "/"), pending...)
	}
	return parts, nil
}

// lookup returns what p leads to, or nil.
func (t *Tree) lookup(p string) *node {
	parts, err := t.resolve(p)
	if err != nil {
		return nil
	}
	n := t.root
	for _, part := range parts {
		n = n.children[part]
		if n == nil {
			return nil
		}
	}
	return n
}

// folder returns the folder that p leads to, makes what is missing of it, and calls visit for each folder on the way.
func (t *Tree) folder(p string, visit func(*node)) (*node, error) {
	parts, err := t.resolve(p)
	if err != nil {
		return nil, err
	}
	n := t.root
	for i, part := range parts {
		if strings.HasPrefix(part, whiteout) {
			return nil, reservedName(p)
		}
		if n.children[part] == nil {
			n.children[strings.Clone(part)] = newDir(Owner{Mode: 0o755})
			t.size++
		}
		n = n.children[part]
		if n.kind != tar.TypeDir {
			return nil, fmt.Errorf("/%s is a file in the image, and cannot also be a folder", path.Join(parts[:i+1]...))
		}
		visit(n)
	}
	if t.changes > maxChanges {
		return nil, fmt.Errorf("the image gains more than the limit of %d files; narrow the paths in its files", maxChanges)
	}
	return n, nil
}

func (t *Tree) markChanged(n *node) {
	if !n.changed {
		n.changed = true
		t.changes++
	}
}

func reservedName(p string) error {
	return fmt.Errorf("%s cannot be in an image, where a name that starts with %s marks a removal", p, whiteout)
}

// SetDir makes a folder, or changes the one that is there. A zero mode is 0755.
func (t *Tree) SetDir(p string, owner Owner) error {
	dir, err := t.folder(p, t.markChanged)
	if err != nil {
		return err
	}
	if dir == t.root {
		return fmt.Errorf("only the container runtime can set the mode and owner of /; remove %s", p)
	}
	owner.Mode = cmp.Or(owner.Mode, 0o755)
	dir.owner = owner
	return nil
}

// AddDir is SetDir, but leaves a folder that is there as it is.
func (t *Tree) AddDir(p string, owner Owner) error {
	if n := t.lookup(p); n != nil && n.kind == tar.TypeDir {
		return nil
	}
	return t.SetDir(p, owner)
}

// AddFile adds or replaces a regular file. A zero mode is 0755 for programs and scripts, and else 0644.
func (t *Tree) AddFile(p string, owner Owner, file File) error {
	return t.add(p, &node{kind: tar.TypeReg, owner: owner, file: &file})
}

// AddText is AddFile for a file whose content is at hand.
func (t *Tree) AddText(p string, owner Owner, text string) error {
	return t.AddFile(p, owner, textFile(p, text))
}

func textFile(name, text string) File {
	open := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
	return File{Source: name, Size: int64(len(text)), Open: open}
}

// AddLink adds or replaces a symbolic link.
func (t *Tree) AddLink(p string, owner Owner, target string) error {
	owner.Mode = 0o777
	return t.add(p, &node{kind: tar.TypeSymlink, owner: owner, link: target})
}

func (t *Tree) add(p string, n *node) error {
	above, name := path.Split(path.Clean(p))
	if strings.HasPrefix(name, whiteout) {
		return reservedName(p)
	}
	old := t.lookup(p)
	if old != nil && old.kind == tar.TypeDir && n.kind == tar.TypeReg || name == "" {
		return fmt.Errorf("%s is a folder in the image; write %s/ to put the file in it", p, strings.TrimSuffix(p, "/"))
	}
	dir, err := t.folder(above, t.markChanged)
	if err != nil {
		return err
	}
	if old := dir.children[name]; old != nil && old.kind == tar.TypeDir {
		return fmt.Errorf("%s is a folder in the image, and cannot also be a link", p)
	}
	t.markChanged(n)
	dir.children[name] = n
	return nil
}
