package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

// maxScript bounds the shell script at the head of a makeself file. Real ones have some 20 KiB.
const maxScript = 256 << 10

// IsMakeself reports whether a file is a self-extracting installer, which has to go through [Payload] before [Gunzip].
func IsMakeself(r io.ReaderAt) bool {
	var head [256]byte
	// If the file is shorter than head, the rest stays zero.
	_, _ = r.ReadAt(head[:], 0)
	return bytes.HasPrefix(head[:], []byte("#!")) && bytes.Contains(head[:], []byte("Makeself"))
}

// Payload returns the gzipped tar inside a makeself file of the given size, once it has matched the
// SHA-256 sum that the file's script states. The script is only read, never run.
func Payload(ctx context.Context, r io.ReaderAt, size int64) (*io.SectionReader, error) {
	script, err := io.ReadAll(io.NewSectionReader(r, 0, min(size, maxScript)))
	if err != nil {
		return nil, err
	}
	// The sum and the numbers are lists where more archives were appended, which no vendor's installer has.
	lines, linesErr := strconv.Atoi(setting(script, "skip"))
	length, lengthErr := strconv.ParseInt(setting(script, "filesizes"), 10, 64)
	if linesErr != nil || lengthErr != nil || lines < 1 || length < 1 {
		return nil, errors.New("its script does not say where its one archive is; fetch it again, and copy it as a binary file")
	}
	want := strings.ToLower(setting(script, "SHA"))
	if strings.Trim(want, "0") == "" {
		return nil, errors.New("its script states no SHA-256 sum to check it by; unpack it and name its files instead")
	}
	rest, found := script, true
	for ; lines > 0 && found; lines-- {
		_, rest, found = bytes.Cut(rest, []byte("\n"))
	}
	offset := int64(len(script) - len(rest))
	switch {
	case !found && size > maxScript:
		return nil, fmt.Errorf("its script is damaged, or longer than the limit of %d KiB; fetch it again", maxScript>>10)
	case !found || length > size-offset:
		return nil, errors.New("it is cut short; fetch it again")
	}
	sum, _, err := cache.Sum(ctx, io.NewSectionReader(r, offset, length))
	if err != nil {
		return nil, err
	}
	payload := io.NewSectionReader(r, offset, length)
	switch {
	case sum.Encoded() != want:
		return nil, fmt.Errorf("it is damaged: its archive has the SHA-256 sum %s, and its script states %.64q; fetch it again",
			sum.Encoded(), want)
	case !IsGzip(payload):
		return nil, errors.New("its archive is not a gzipped tar; unpack it and name its files instead")
	}
	return payload, nil
}

// setting returns what the script's first line of the form name="..." assigns.
func setting(script []byte, name string) string {
	if match := regexp.MustCompile(`(?m)^` + name + `="([^"\n]*)"$`).FindSubmatch(script); match != nil {
		return strings.TrimSpace(string(match[1]))
	}
	return ""
}
