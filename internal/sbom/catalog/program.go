package catalog

import (
	"cmp"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"runtime/debug"
	"strings"
)

// Stdlib is the name of the module that stands for Go's standard library.
const Stdlib = "stdlib"

// Limits on a program, since debug/elf has none.
const (
	maxSections     = 1024
	maxSectionNames = 64 << 10
	maxProgramRead  = 64 << 20
)

// goModules returns what the Go linker has recorded in a program, or nil.
func goModules(program *io.SectionReader) (modules []Package) {
	defer func() {
		if recover() != nil { // debug/elf says that it may panic on malformed input.
			modules = nil
		}
	}()
	if !hasModestSections(program) {
		return nil
	}
	info, err := buildinfo.Read(&meteredFile{program, maxProgramRead})
	if err != nil {
		return nil
	}
	// The version may be followed by experiments, as in "go1.22.1 X:boringcrypto".
	version, _, _ := strings.Cut(strings.Replace(info.GoVersion, "-X:", " ", 1), " ")
	// A program that was built outside a module, as Debian builds them, records only the path of its main package.
	info.Main.Path = cmp.Or(info.Main.Path, info.Path)
	var list packageList
	list.add(Package{Type: Module, Name: Stdlib, Version: version})
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		// A module that is replaced by a folder keeps its own name and version, so that scanners still match it.
		if m.Replace != nil && m.Replace.Version != "" && m.Replace.Version != "(devel)" {
			m = m.Replace
		}
		// The library's strings are parts of one large string, which the copies do not keep in memory.
		p := Package{Type: Module, Name: strings.Clone(m.Path), Version: strings.Clone(cmp.Or(m.Version, "(devel)")), Sum: strings.Clone(m.Sum)}
		if m.Path != "" && !list.add(p) {
			return nil
		}
	}
	return list.packages
}

// hasModestSections reports whether debug/elf can read the names of the sections in little memory.
// It takes only the 64-bit, little-endian programs that the nodes' platforms have.
func hasModestSections(program *io.SectionReader) bool {
	var header elf.Header64
	var names elf.Section64
	read := func(offset uint64, into any) bool {
		return binary.Read(io.NewSectionReader(program, int64(offset), program.Size()), binary.LittleEndian, into) == nil
	}
	if !read(0, &header) || elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return false
	}
	if header.Shoff == 0 && header.Shnum == 0 {
		return true
	}
	return header.Shstrndx < header.Shnum && header.Shnum <= maxSections &&
		read(header.Shoff+uint64(header.Shstrndx)*uint64(header.Shentsize), &names) &&
		names.Size <= maxSectionNames && elf.SectionFlag(names.Flags)&elf.SHF_COMPRESSED == 0
}

// meteredFile fails once more than left bytes have been asked for.
type meteredFile struct {
	file io.ReaderAt
	left int
}

func (m *meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	if m.left -= len(p); m.left < 0 {
		return 0, errors.New("the program's module list passes the limit")
	}
	return m.file.ReadAt(p, offset)
}
