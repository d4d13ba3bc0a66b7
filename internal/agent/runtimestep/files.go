package runtimestep

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// originalsDir holds copies of the programs that were there before, under their checksums.
const originalsDir = journal.Dir + "/originals"

// validate refuses names that could be read as something else in a unit, a script or a runtime's file.
func validate(s protocol.RuntimeStep) error {
	if s.Handler == nil {
		if !s.CDI {
			return errors.New("the runtime step asks for neither CDI nor a handler: correct the recipe")
		}
		return nil
	}
	if !regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`).MatchString(s.Handler.Name) {
		return fmt.Errorf("the handler's name %q may hold only lower-case letters, digits and -: correct the recipe", s.Handler.Name)
	}
	paths := []string{s.Handler.Program}
	for _, f := range s.Files {
		paths = append(paths, f.Path)
	}
	for _, name := range paths {
		if !protocol.IsCleanPath(name) || !plainPath(name) {
			return fmt.Errorf("%q must be an absolute path of letters, digits and ._/+-: correct the recipe", name)
		}
	}
	return nil
}

func plainPath(name string) bool { return regexp.MustCompile(`^[\w./+-]+$`).MatchString(name) }

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// sumOf returns the checksum of a file on the node, or "" if there is none.
func sumOf(h *host.Host, name string) (string, error) {
	info, err := h.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is in the way: it is not a file; move it away and run again", name)
	}
	f, err := open(h, name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func open(h *host.Host, name string) (*os.File, error) {
	local, err := h.Local(name)
	if err != nil {
		return nil, err
	}
	return os.Open(local)
}

// planFiles adds the handler's files to a plan.
func (n *Node) planFiles(p *plan, files []protocol.RuntimeFile) error {
	own := slices.DeleteFunc(slices.Clone(files), func(f protocol.RuntimeFile) bool { return f.Arch != "" && f.Arch != runtime.GOARCH })
	forAnother := func(f protocol.RuntimeFile) bool {
		return !slices.ContainsFunc(own, func(o protocol.RuntimeFile) bool { return o.Path == f.Path })
	}
	if i := slices.IndexFunc(files, forAnother); i >= 0 {
		return fmt.Errorf("the bundle has no %s for %s: build it with that platform", files[i].Path, runtime.GOARCH)
	}
	var swaps, followers []swap
	for _, f := range own {
		name, err := n.Host.Resolve(f.Path)
		if err != nil {
			return err
		}
		have, err := sumOf(n.Host, name)
		if err != nil {
			return err
		}
		s := swap{Path: name, Was: have, SHA256: f.SHA256, source: f.Source, perm: host.Perm{Mode: f.Mode}}
		switch {
		case have == f.SHA256 || have != "" && f.Keep:
		case have != "" && f.Follows:
			followers = append(followers, s)
		default:
			swaps = append(swaps, s)
		}
	}
	if slices.ContainsFunc(swaps, func(s swap) bool { return s.Was != "" }) {
		swaps = append(swaps, followers...)
	}
	for _, s := range swaps {
		replaces := s.Was != "" && !n.isForwarder(s.Path)
		switch reason := n.unwritable(s.Path); {
		case reason != "":
			p.refuse(byHand(reason, "make it writable, then install again"))
			return nil
		case replaces && p.Manual != "" && !p.Active:
			continue // no proof would pass through it
		case replaces && (!n.supported() || !n.Host.HasSystemd()):
			p.Manual = byHand(s.Path+" is not the bundle's, and no other version could be tested on this node", "replace it by using the "+
				"vendor's installer")
			continue
		case replaces && !p.Work.NeedsConsent():
			p.Work, p.reason = protocol.WorkPrograms, s.Path+" is not the bundle's"
		case p.Work == "":
			p.Work, p.reason = protocol.WorkFiles, s.Path+" is missing"
		}
		p.change.addFile(n, s, replaces)
	}
	for _, f := range own {
		if name, perm := n.exposed(f.Path); name != "" && p.Work != "" {
			p.refuse(byHand(fmt.Sprintf("%s has %s, so users other than root could change the program that starts containers", name, perm),
				fmt.Sprintf("run 'chown root %s' and 'chmod go-w %[1]s', then install again", name)))
		}
	}
	return nil
}

// refuse leaves the whole step to a person.
func (p *plan) refuse(manual string) {
	p.Work, p.Manual = "", manual
}

// addFile adds a file to the change, and to the record of what will be ours.
func (c *change) addFile(n *Node, s swap, replaces bool) {
	entry := journal.RuntimeFile{Path: s.Path}
	i := slices.IndexFunc(c.After.Files, func(f journal.RuntimeFile) bool { return f.Path == s.Path })
	if i >= 0 {
		entry = c.After.Files[i]
		c.After.Files = slices.Delete(c.After.Files, i, i+1)
	}
	if info, err := n.Host.Stat(s.Path); err == nil && replaces && s.Was != entry.SHA256 {
		entry.Original, entry.OriginalPerm = s.Was, host.PermOf(info)
	}
	entry.SHA256 = s.SHA256
	c.After.Files, c.Files = append(c.After.Files, entry), append(c.Files, s)
	c.needFolder(n.Host, path.Dir(s.Path))
}

// needFolder adds a folder and those above it to the change, if they are missing.
func (c *change) needFolder(h *host.Host, dir string) {
	if h.Exists(dir) || slices.Contains(c.Folders, dir) {
		return
	}
	c.needFolder(h, path.Dir(dir))
	c.Folders = append(c.Folders, dir)
	if !slices.Contains(c.After.Folders, dir) {
		c.After.Folders = append(c.After.Folders, dir)
	}
}

// copyIn writes a file of the agent's own to the node, and checks what arrived.
func (n *Node) copyIn(source, name, checksum string, perm host.Perm) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := n.Host.WriteFile(name, f, perm); err != nil {
		return err
	}
	if have, err := sumOf(n.Host, name); err != nil || checksum == "" || have == checksum {
		return err
	}
	return fmt.Errorf("%s is damaged: it lacks the checksum %s", source, checksum)
}

// keepOriginals copies the files that a change replaces and that a purge must bring back.
func (n *Node) keepOriginals(files []journal.RuntimeFile) error {
	for _, f := range files {
		copied := path.Join(originalsDir, f.Original)
		if f.Original == "" || n.Host.Exists(copied) {
			continue
		}
		source, err := n.Host.Local(f.Path)
		if err == nil && !n.Host.Exists(originalsDir) {
			err = n.Host.Mkdir(originalsDir, host.Perm{Mode: 0o700})
		}
		if err == nil {
			err = n.copyIn(source, copied, f.Original, host.Perm{Mode: 0o600})
		}
		if err != nil {
			return fmt.Errorf("keeping a copy of %s: %w", f.Path, err)
		}
	}
	return nil
}

// dropOriginals removes the copies that the journal does not name.
func (n *Node) dropOriginals() error {
	for _, name := range n.Host.Glob(originalsDir + "/*") {
		names := func(r journal.Runtime) bool {
			return slices.ContainsFunc(r.Files, func(f journal.RuntimeFile) bool { return f.Original == path.Base(name) })
		}
		if slices.ContainsFunc(n.Journal.Runtimes, names) {
			continue
		}
		if err := n.Host.Remove(name); err != nil {
			return err
		}
	}
	n.removeEmpty(originalsDir)
	return nil
}

// removeEmpty removes those of the folders that hold nothing, innermost first.
func (n *Node) removeEmpty(folders ...string) {
	for _, dir := range slices.Backward(folders) {
		if info, err := n.Host.Lstat(dir); err == nil && info.IsDir() {
			_ = n.Host.Remove(dir) // fails unless it is empty
		}
	}
}
