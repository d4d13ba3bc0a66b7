package front

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// BodyLimit is a proxy that answers 413 to a longer body. With early it does not read the body first, as nginx does not.
func BodyLimit(limit int64, early bool) Front {
	return from(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.ContentLength <= limit {
			return false
		}
		if !early {
			_, _ = io.Copy(io.Discard, r.Body) // the answer is the same if the body breaks
		}
		http.Error(w, "<h1>413 Request Entity Too Large</h1>", http.StatusRequestEntityTooLarge)
		return true
	})
}

// CutAt is a proxy that drops the connection when a body passes the limit. The registry sees nothing of that request.
// It does so the given number of times, or always if that is negative.
func CutAt(limit int64, times int) Front {
	var mu sync.Mutex
	return from(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		mu.Lock()
		cut := r.ContentLength > limit && times != 0
		if cut {
			times--
		}
		mu.Unlock()
		if cut {
			_, _ = io.CopyN(io.Discard, r.Body, limit) // the connection ends either way
			panic(http.ErrAbortHandler)
		}
		return false
	})
}

// LongestChunk refuses a longer chunk as GHCR does (ocx-sh/ocx#237).
func LongestChunk(limit int64) Front {
	return from(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refused := r.Method == http.MethodPatch && r.ContentLength > limit
		if refused {
			_, _ = io.Copy(io.Discard, r.Body) // the answer is the same if the body breaks
			Refuse(w, http.StatusRequestedRangeNotSatisfiable, "REQUESTED_RANGE_NOT_SATISFIABLE", "the request body is too large")
		}
		return refused
	})
}

// ShortestChunk refuses a chunk that follows a shorter one, since only the last may be short. Like ECR it answers a chunk
// with 201 (aws/containers-roadmap#2831). If announced, it names the limit in OCI-Chunk-Min-Length.
func ShortestChunk(limit int64, announced bool) Front {
	var ended sync.Map
	return from(func(w http.ResponseWriter, r *http.Request, registry http.Handler) bool {
		if announced && strings.HasSuffix(r.URL.Path, "/uploads/") {
			w.Header().Set("OCI-Chunk-Min-Length", strconv.FormatInt(limit, 10))
		}
		if r.Method != http.MethodPatch {
			return false
		}
		if short, _ := ended.Swap(r.URL.Path, r.ContentLength < limit); short == true {
			_, _ = io.Copy(io.Discard, r.Body) // the answer is the same if the body breaks
			Refuse(w, http.StatusBadRequest, "BLOB_UPLOAD_INVALID", "a part is too small")
		} else {
			registry.ServeHTTP(createdWriter{w}, r)
		}
		return true
	})
}

type createdWriter struct{ http.ResponseWriter }

func (w createdWriter) WriteHeader(status int) {
	if status == http.StatusAccepted {
		status = http.StatusCreated
	}
	w.ResponseWriter.WriteHeader(status)
}
