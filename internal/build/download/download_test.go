package download

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestARedirectDoesNotPassTheQueryOn(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "headers ", r.Header) }))
	defer mirror.Close()
	vendor := httptest.NewServer(http.RedirectHandler(mirror.URL, http.StatusFound))
	defer vendor.Close()
	var seen strings.Builder
	err := Request{URL: vendor.URL + "/a.zip?token=secret", Limit: 1 << 10}.To(t.Context(), vendor.Client(), &seen)
	if got := seen.String(); err != nil || !strings.HasPrefix(got, "headers ") || strings.Contains(got, "secret") {
		t.Errorf("the second host got %s (%v)", got, err)
	}
}
