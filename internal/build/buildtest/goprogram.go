package buildtest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"
)

// GoProgram returns an amd64 ELF file that holds only what the Go linker records about a program. It cannot be run.
// modules has lines as `go version -m` prints them, such as "dep\texample.com/a\tv1.0.0\th1:...\n".
func GoProgram(t testing.TB, version, modules string) string {
	t.Helper()
	const start, sentinel = 128, "0123456789abcdef"
	info := append([]byte("\xff Go buildinf:\x08\x02"), make([]byte, 16)...)
	for _, text := range []string{version, sentinel + modules + sentinel} {
		info = append(binary.AppendUvarint(info, uint64(len(text))), text...)
	}
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT), Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+string([]byte{byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}))
	header.Phoff, header.Phentsize = uint64(binary.Size(header)), uint16(binary.Size(elf.Prog64{}))
	size := uint64(len(info))
	segment := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Off: start, Vaddr: start, Filesz: size, Memsz: size}
	var out bytes.Buffer
	Must(t, binary.Write(&out, binary.LittleEndian, header))
	Must(t, binary.Write(&out, binary.LittleEndian, segment))
	out.Write(make([]byte, start-out.Len()))
	return out.String() + string(info)
}
