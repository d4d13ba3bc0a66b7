// Package textfile reads text files as people save them: in UTF-8 or UTF-16,
// with or without a byte-order mark, and with any line ending.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf16"
	"unicode/utf8"
)

// Read returns the text of a file of at most limit bytes, as [Decode] gives it.
// The file may be a pipe, as in --patch <(...).
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(f, path, limit)
}

// ReadFS is [Read] for a regular file in fsys.
func ReadFS(fsys fs.FS, name string, limit int64) ([]byte, error) {
	// Opening a named pipe would block.
	if info, err := fs.Stat(fsys, name); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(f, name, limit)
}

func read(f fs.File, name string, limit int64) ([]byte, error) {
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; give a file", name)
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes; is it the right file?", name, limit)
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// Decode returns data as UTF-8 with no byte-order mark and with \n line
// endings. Bytes of a legacy encoding are tolerated only in # comments, since
// their meaning anywhere else would be a guess.
func Decode(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("the UTF-16 text is cut short; save the file again, as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.ReplaceAll(data, []byte("\r\r\n"), []byte("\n")) // converted twice
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))

	text := make([]byte, 0, len(data))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		// Files joined with cat have a mark at the start of each part.
		line = bytes.TrimLeft(line, "\ufeff")
		if bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d has a NUL byte, so this is not UTF-8 or UTF-16 text; is it the right file?", number)
		}
		if !utf8.Valid(line) {
			if !utf8.Valid(beforeComment(line)) {
				return nil, fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", number)
			}
			line = bytes.ToValidUTF8(line, []byte("?"))
		}
		text = append(text, line...)
	}
	return bytes.TrimRight(text, "\x1a"), nil // DOS tools end a file with Ctrl-Z
}

// utf16Order returns nil for text that is not UTF-16. Without a mark, it goes
// by the first two characters, which are ASCII in the files that we read.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return binary.BigEndian
	case len(data) < 4:
		return nil
	case data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return binary.LittleEndian
	case data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return binary.BigEndian
	}
	return nil
}

func beforeComment(line []byte) []byte {
	for i, c := range line {
		if c == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t') {
			return line[:i]
		}
	}
	return line
}
