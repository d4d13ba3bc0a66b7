package textfile

import (
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"
)

// PEM returns the PEM blocks in a text, also if they are indented, have lost their line breaks, or follow each other on one line.
// It passes over lines that start with #. A damaged block is an error, where encoding/pem would silently skip it.
func PEM(text []byte) ([]*pem.Block, error) {
	const begin = "-----BEGIN "
	var tidy strings.Builder
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			tidy.WriteString(strings.Join(words, " "))
		}
		tidy.WriteByte('\n')
	}
	whole := regexp.MustCompile(`(?s)^([^\n]+?-----)\n?(.*?)\n?(-----END [^\n]+?-----)`)
	parts := strings.Split(tidy.String(), begin)
	var blocks []*pem.Block
	line := 1
	for i, part := range parts[1:] {
		line += strings.Count(parts[i], "\n")
		var block *pem.Block
		if m := whole.FindStringSubmatch(part); m != nil {
			block, _ = pem.Decode([]byte(begin + strings.Join(m[1:], "\n") + "\n"))
		}
		if block == nil {
			return nil, fmt.Errorf("line %d: the PEM block that starts here is damaged or cut short; "+
				"copy it again, from its BEGIN line to its END line", line)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

// IsEncrypted reports whether the block is a key that needs a password. OpenSSL's older form says so in a header.
func IsEncrypted(block *pem.Block) bool {
	return strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != ""
}
