package protocol

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// MaxSummarySize is the length at which the kubelet silently cuts a termination message.
const MaxSummarySize = 4096

const (
	// maxSummaryJSON bounds a summary once it is unpacked.
	maxSummaryJSON = 64 << 10
	// packedPrefix starts a summary that is deflated and in base64.
	packedPrefix = "z:"
	// cutMark stands in a message for the part that did not fit.
	cutMark = " [cut: see the pod's log] "
)

// EncodeSummary returns s in at most [MaxSummarySize] bytes, with the version
// filled in. That is plain JSON if it fits, and else compressed. If that is
// still too long, the longest messages lose their middle to a mark that says
// so. Facts are never shortened: if they do not fit, the summary is an error.
func EncodeSummary(s Summary) []byte {
	s.Version = Version
	for limit := 4096; limit >= 0; limit = limit*3/4 - 1 {
		if data := pack(s.shortened(limit)); data != nil {
			return data
		}
	}
	return pack(Summary{Version: Version, Error: fmt.Sprintf(
		"the node's facts and %d step results do not fit in a termination message: "+
			"match fewer kinds of device, or use fewer host steps", len(s.Steps))})
}

// pack encodes s, compressed if it has to be. It returns nil if s does not fit.
func pack(s Summary) []byte {
	// The errors can be ignored: every Summary can be marshalled, and writing to a Buffer never fails.
	data, _ := json.Marshal(s)
	if len(data) <= MaxSummarySize {
		return data
	}
	if len(data) > maxSummaryJSON {
		return nil
	}
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, flate.BestCompression)
	_, _ = w.Write(data)
	_ = w.Close()
	data = base64.RawStdEncoding.AppendEncode([]byte(packedPrefix), deflated.Bytes())
	if len(data) > MaxSummarySize {
		return nil
	}
	return data
}

func (s Summary) shortened(limit int) Summary {
	s.Error = shorten(oneLine(s.Error), limit)
	s.Steps = slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].Message = shorten(oneLine(s.Steps[i].Message), limit)
		s.Steps[i].Runtime = s.Steps[i].Runtime.shortened(limit)
	}
	return s
}

// shorten keeps both ends of a message: the start names the thing, the end the cause.
func shorten(message string, limit int) string {
	runes := []rune(message)
	if len(runes) <= limit+len(cutMark) {
		return message
	}
	return string(runes[:limit/2]) + cutMark + string(runes[len(runes)-limit/2:])
}

// oneLine makes text safe to print: each run of spaces, control characters and
// invisible formatting becomes one space. The agent cannot import internal/text for this.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return r == ' ' || !unicode.IsPrint(r)
	}), " ")
}
