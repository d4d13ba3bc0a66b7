package mirror_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// rewrite is a command that writes to a file or folder.
type rewrite struct {
	name, path string
	// signs tells sign from a mirror of the next version, which is also how build writes.
	signs bool
	// fresh leaves the place empty beforehand, and delta has a delta there.
	fresh, delta bool
	// before and after are the size of the parts that are there, and the one that is asked for.
	before, after int64
	// thorough marks one rewrite for each kind of output. All fill their unfinished files with the same code, so
	// only these are also interrupted between any two writes to those files.
	thorough bool
}

func rewrites() []rewrite {
	return []rewrite{
		{name: "sign an archive", path: "a.tar", signs: true, thorough: true},
		{name: "sign parts", path: "a.tar", signs: true, before: 4500},
		{name: "sign a delta in parts", path: "a.tar", signs: true, delta: true, before: 4500},
		{name: "sign a folder", path: "a", signs: true},
		{name: "sign a delta in a folder", path: "a", signs: true, delta: true},
		{name: "mirror to new parts", path: "a.tar", fresh: true, after: 4500},
		{name: "mirror onto an archive", path: "a.tar"},
		{name: "mirror onto parts", path: "a.tar", before: 4500, thorough: true},
		{name: "mirror onto more parts", path: "a.tar", before: 3000, after: 7000},
		{name: "mirror parts onto an archive", path: "a.tar", after: 4500},
		{name: "mirror an archive onto one part", path: "a.tar", before: 1 << 20},
		{name: "mirror onto a folder", path: "a", thorough: true},
	}
}

// tiny has one image, since each manifest gets a signature, and each write of one is a point to interrupt at.
func tiny(t *testing.T, version string) *bundle.Bundle {
	contents, err := packtest.Contents(packtest.Options{Version: version, Layers: 1, LayerSize: 600, Platforms: []string{"linux/amd64"}})
	must(t, err)
	contents.Images = contents.Images[:1]
	b, err := pack.Bundle(t.Context(), contents)
	must(t, err)
	return b
}

// scene is a rewrite in a folder.
type scene struct {
	rewrite
	dst             bundle.Location
	old, next       *bundle.Bundle
	private, public []byte
	// earlier is the key that has signed the old bundle.
	earlier []byte
}

func (r rewrite) in(t *testing.T, dir string) *scene {
	s := &scene{rewrite: r, dst: bundle.Location{Path: filepath.Join(dir, r.path)}, old: tiny(t, "1.0"), next: tiny(t, "2.0")}
	s.private, s.public = registrytest.SigningKeys(t)
	return s
}

func (s *scene) prepare(t *testing.T) {
	if s.fresh {
		return
	}
	signed := put(t, s.old, inTemp(t, "signed.tar")).Location
	s.earlier = sign(t, signed)
	opts := mirror.Options{Split: s.before}
	if s.delta {
		opts.Since = summarize(t, tiny(t, "0.9"))
	}
	put(t, open(t, signed), s.dst, opts)
}

func (s *scene) run(t *testing.T) (err error) {
	if s.signs {
		_, err = open(t, s.dst).Sign(t.Context(), bundle.SignOptions{PrivateKey: s.private})
	} else {
		_, err = mirror.Copy(t.Context(), s.next, s.dst, mirror.Options{Split: s.after, Concurrency: 1})
	}
	return err
}

// wantRecovery checks what an interrupted run has left, and runs the command again.
func (s *scene) wantRecovery(t *testing.T, wantFiles []string) {
	t.Helper()
	dir := filepath.Dir(s.dst.Path)
	left := stateOf(t, dir)
	defer func() {
		if t.Failed() {
			t.Fatalf("the interrupted run had left %q", slices.Sorted(maps.Keys(left)))
		}
	}()
	switch report, err := bundle.Verify(t.Context(), s.dst, bundle.VerifyOptions{}); {
	case s.fresh && errors.Is(err, bundle.ErrNotFound):
	case err != nil || len(report.Faults) > 0 || report.Omitted > 0 != s.delta:
		t.Fatalf("got %+v, %v", report, err)
	case report.Digest != s.next.Digest:
		wantSignedBy(t, s.dst, s.earlier)
	}
	if !maps.Equal(left, stateOf(t, dir)) {
		t.Error("reading changed the files")
	}

	must(t, s.run(t))
	if s.signs {
		wantSignedBy(t, s.dst, s.earlier)
		wantTrusted(t, s.dst, s.public)
	} else {
		wantWhole(t, s.dst, s.next.Digest)
	}
	done := stateOf(t, dir)
	if files := fileNames(done); !slices.Equal(files, wantFiles) {
		t.Errorf("the second run leaves %q, want %q", files, wantFiles)
	}
	wantSums(t, s.dst.Path)
}

// wantSignedBy is [wantTrusted] for a bundle whose pieces are checked anyway.
func wantSignedBy(t *testing.T, loc bundle.Location, public []byte) {
	t.Helper()
	b, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{PublicKey: public})
	must(t, err)
	must(t, b.Close())
}

// fileNames lists a state, with one name for all blobs: that of a signature differs from run to run.
func fileNames(state diskState) (names []string) {
	for name := range state {
		if dir, _ := filepath.Split(name); strings.HasSuffix(dir, "/sha256/") {
			name = dir
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func TestKillAtAnyPointLeavesAWholeBundle(t *testing.T) {
	if args, ok := inChild(); ok {
		i, err := strconv.Atoi(args[0])
		must(t, err)
		s := rewrites()[i].in(t, args[1])
		s.private = read(t, args[2])
		must(t, s.run(t))
		return
	}
	t.Parallel()
	for i, r := range rewrites() {
		dir := t.TempDir()
		s := r.in(t, dir)
		cmd := child(t, strconv.Itoa(i), dir, registrytest.WriteFile(t, "key", s.private))
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s.prepare(t)
			states := killPoints(t, cmd, dir)
			t.Logf("%d states", len(states))
			if len(states) < 10 {
				t.Fatal("the trace has missed the changes")
			}
			if !r.thorough {
				states = slices.CompactFunc(states, diskState.sameButForUnfinished)
			}
			for _, state := range states {
				state.restore(t, dir)
				s.wantRecovery(t, fileNames(states[len(states)-1]))
			}
		})
	}
}

func TestFullDiskAtAnyPointLeavesAWholeBundle(t *testing.T) {
	args, ok := inChild()
	if !ok {
		t.Parallel()
		runWithOwnMounts(t)
		return
	}
	dir := args[0]
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,nr_inodes=1000"))
	remount := func(options string) { must(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, options)) }
	// Each returns the option that leaves room for so many more pages, or files.
	limits := []func(used syscall.Statfs_t, room uint64) string{
		func(used syscall.Statfs_t, room uint64) string {
			return fmt.Sprint("nr_blocks=", max(1, used.Blocks-used.Bfree+room))
		},
		func(used syscall.Statfs_t, room uint64) string {
			return fmt.Sprint("nr_inodes=", used.Files-used.Ffree+room)
		},
	}
	for _, r := range rewrites() {
		diskState{}.restore(t, dir)
		s := r.in(t, dir)
		s.prepare(t)
		before := stateOf(t, dir)
		must(t, s.run(t))
		want := fileNames(stateOf(t, dir))
		var last diskState
		for _, limit := range limits {
			for room := uint64(0); ; room++ {
				before.restore(t, dir)
				var used syscall.Statfs_t
				must(t, syscall.Statfs(dir, &used))
				remount(limit(used, room))
				err := s.run(t)
				remount("size=8m,nr_inodes=1000")
				if err == nil && room > 0 {
					break
				}
				t.Log(r.name, limit(used, room))
				wantError(t, err, "no space left", "free some space")
				left := stateOf(t, dir)
				if r.thorough || !left.sameButForUnfinished(last) {
					s.wantRecovery(t, want)
				}
				last = left
			}
		}
	}
}

// The first release took the first part away, wrote the list, and renamed the parts from the last to the first.
func TestPartsThatTheFirstReleaseLeftHalfRenamedAreWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := rewrite{path: "a.tar", signs: true, before: 4500}.in(t, dir)
	s.prepare(t)
	state := stateOf(t, dir)
	must(t, s.run(t))
	signed := stateOf(t, dir)
	names := slices.DeleteFunc(fileNames(signed), func(name string) bool { return name == "./" })
	for _, name := range names {
		state[name+".partial"] = signed[name]
	}
	delete(state, "a.tar.001")
	unlisted := maps.Clone(state)
	delete(unlisted, "a.tar.sha256.partial")
	unlisted.restore(t, dir)
	s.wantRecovery(t, fileNames(signed))
	for _, name := range slices.Backward(names) {
		state.restore(t, dir)
		s.wantRecovery(t, fileNames(signed))
		state[name] = signed[name]
		delete(state, name+".partial")
	}
}

func TestUnfinishedPartsDoNotPassForALostFirstOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := rewrite{path: "a.tar", before: 4500}.in(t, dir)
	s.prepare(t)
	state := stateOf(t, dir)
	must(t, s.run(t))
	for name, content := range stateOf(t, dir) {
		if strings.HasPrefix(name, "a.tar.0") {
			state[name+".partial"] = strings.ReplaceAll(content, "ServiceAccount", strings.Repeat("\x00", len("ServiceAccount")))
		}
	}
	delete(state, "a.tar.001")
	state.restore(t, dir)
	_, err := bundle.Open(t.Context(), s.dst, bundle.OpenOptions{})
	wantError(t, err, "a.tar.001 is missing")
	must(t, s.run(t))
	wantWhole(t, s.dst, s.next.Digest)
}

func TestPartsCopiedOverAnInterruptedRunAreTheArchive(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := rewrite{path: "a.tar", before: 4500}.in(t, dir)
	s.prepare(t)
	state := stateOf(t, dir)
	must(t, s.run(t))
	for name, content := range stateOf(t, dir) {
		if name != "./" {
			state[strings.Replace(name+".partial", "sha256.partial", "sha256.next", 1)] = content
		}
	}
	state.restore(t, dir)
	sign(t, s.dst)
	wantWhole(t, s.dst, s.old.Digest)
	if _, err := os.Stat(s.dst.Path + ".sha256.next"); err == nil {
		t.Error("the interrupted run's list is left")
	}
}
