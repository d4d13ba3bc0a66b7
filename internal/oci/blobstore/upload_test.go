package blobstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// scriptedRegistry takes one blob. Each request with a body meets the next of its faults.
type scriptedRegistry struct {
	// A fault is "keep" or "drop", for a connection that breaks halfway and what becomes of the session;
	// "mute", for an answer that is lost; or a status with an error code.
	faults []string
	held   []byte
	open   bool
	landed digest.Digest
	// requests holds each method, and the MiB of its body.
	requests []string
}

func (s *scriptedRegistry) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests = append(s.requests, req.Method+strings.TrimPrefix(fmt.Sprint(req.ContentLength>>20), "0"))
	var body []byte
	var fault string
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		if len(s.faults) > 0 {
			fault, s.faults = s.faults[0], s.faults[1:]
		}
	}
	w := httptest.NewRecorder()
	w.Header().Set("Location", "https://registry.invalid/session")
	var status int
	var code string
	_, _ = fmt.Sscan(fault, &status, &code) // other faults have no status
	switch {
	case status != 0:
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"errors": [{"code": %q}]}`, code)
	case fault == "keep" || fault == "drop":
		s.held, s.open = append(s.held, body[:len(body)/2]...), fault == "keep"
		return nil, errors.New("connection reset")
	case req.Method == http.MethodPost:
		s.held, s.open = nil, true
	case req.Method == http.MethodHead && s.landed != "":
	case req.Method == http.MethodHead || !s.open:
		w.WriteHeader(http.StatusNotFound)
	case req.Method == http.MethodGet:
		w.Header().Set("Range", fmt.Sprintf("0-%d", max(0, len(s.held)-1)))
	case req.Method == http.MethodPatch:
		s.held = append(s.held, body...)
	default:
		s.landed, s.open = digest.FromBytes(append(s.held, body...)), false
		w.WriteHeader(http.StatusCreated)
	}
	if fault == "mute" {
		return nil, errors.New("connection reset")
	}
	return w.Result(), nil
}

func TestUploadRecovers(t *testing.T) {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	piece := NewPiece("application/octet-stream", data, "layer")
	const lost, busy = "404 BLOB_UPLOAD_UNKNOWN", "503 UNAVAILABLE"
	const tooLarge, noPatch = "413 SIZE_INVALID", "405 UNSUPPORTED"
	for name, c := range map[string]struct {
		faults      []string
		want, fails string
	}{
		"no fault":                     {want: "POST PUT4"},
		"more breaks than retries":     {faults: []string{"keep", "keep", "keep"}, want: "POST PUT4 GET PATCH2 GET PATCH1 GET PATCH PUT"},
		"a break that keeps nothing":   {faults: []string{"drop"}, want: "POST PUT4 GET HEAD POST PUT4"},
		"two such breaks bring chunks": {faults: []string{"drop", "drop"}, want: "POST PUT4 GET HEAD POST PUT4 GET HEAD POST PATCH2 PATCH2 PUT"},
		"refusals bring no chunks":     {faults: []string{busy, busy}, want: "POST PUT4 GET HEAD POST PUT4 GET HEAD POST PUT4"},
		"a lost answer":                {faults: []string{"mute"}, want: "POST PUT4 GET HEAD"},
		"a lost session":               {faults: []string{lost}, want: "POST PUT4 POST PUT4"},
		"a bad resumed upload":         {faults: []string{"keep", "400 DIGEST_INVALID"}, want: "POST PUT4 GET PATCH2 POST PUT4"},
		"sessions that are all lost": {
			faults: []string{lost, lost, lost, lost}, want: "POST PUT4 POST PUT4 POST PUT4 POST PUT4", fails: "BLOB_UPLOAD_UNKNOWN",
		},
		"no retry left": {
			faults: []string{busy, busy, busy}, want: "POST PUT4 GET HEAD POST PUT4 GET HEAD POST PUT4", fails: "503",
		},
		"a final refusal":     {faults: []string{"403 DENIED"}, want: "POST PUT4", fails: "403"},
		"a limit on the body": {faults: []string{tooLarge, tooLarge}, want: "POST PUT4 GET POST PATCH2 GET POST PATCH1 PATCH1 PATCH1 PATCH1 PUT"},
		"a limit on the blob": {faults: []string{tooLarge, "", tooLarge}, want: "POST PUT4 GET POST PATCH2 PATCH2", fails: "upload limit"},
		"a limit, and no chunks": {
			faults: []string{tooLarge, noPatch, tooLarge}, want: "POST PUT4 GET POST PATCH2 POST PUT4", fails: "does not accept chunks",
		},
		"chunks that are refused": {
			faults: []string{"drop", "drop", noPatch}, want: "POST PUT4 GET HEAD POST PUT4 GET HEAD POST PATCH2 POST PUT4",
		},
		"a resumed upload that is refused": {faults: []string{"keep", noPatch, "keep"}, want: "POST PUT4 GET PATCH2 POST PUT4 HEAD POST PUT4"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &scriptedRegistry{faults: c.faults}
				sink, err := OpenSink(t.Context(), Location{Registry: "registry.invalid", Repository: "example"},
					SinkOptions{Registry: registry.Options{Transport: server, Retries: 2}})
				must(t, err)
				_, err = sink.Put(t.Context(), piece, bytes.NewReader(data))
				if got := strings.Join(server.requests, " "); got != c.want {
					t.Errorf("got the requests %s, want %s", got, c.want)
				}
				switch {
				case c.fails == "" && (err != nil || server.landed != piece.Digest):
					t.Errorf("got %v, and the registry holds %q", err, server.landed)
				case c.fails != "" && (err == nil || !strings.Contains(err.Error(), c.fails)):
					t.Errorf("got %v, want an error with %q", err, c.fails)
				}
			})
		})
	}
}
