package build

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAMissingBaseIsReportedOnceAndWithoutTheServersPage(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<html>Blocked</html>", http.StatusNotFound)
	}))
	defer server.Close()
	base := server.Listener.Addr().String() + "/os:1"
	f := newFixture(t, "images: [{name: a, base: '"+base+"'}, {name: b, base: '"+base+"'}]")
	if text := f.fails("1 input is missing", base+" for linux/amd64, linux/arm64", "404"); strings.Contains(text, "<") {
		t.Errorf("got the error %s", text)
	}
}

func TestAWebPageInPlaceOfAnInstaller(t *testing.T) {
	f := newFixture(t, "images: [{name: a, base: scratch, files: [{archive: a.run, path: a, to: /a}]}]")
	f.input("a.run", "<!DOCTYPE html><html>Sign in</html>")
	f.fails("a.run", "web page", "fetch it again")
}
