package archive

import (
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

func payloadOf(t testing.TB, file string) (string, error) {
	payload, err := Payload(t.Context(), strings.NewReader(file), int64(len(file)))
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(payload)
	return string(data), err
}

func TestMakeself(t *testing.T) {
	payload := buildtest.Gzip(t, buildtest.Tar(t, entry{Name: "./program", Content: "x"}))
	good := buildtest.Makeself("example", `skip="1" # Only the first assignment counts.`, payload)
	set := func(name, value string) string {
		return strings.Replace(good, regexp.MustCompile(`(?m)^`+name+`=".*"$`).FindString(good), name+`="`+value+`"`, 1)
	}
	if !IsMakeself(strings.NewReader(good)) || IsMakeself(strings.NewReader("#!/bin/sh\n")) || IsMakeself(strings.NewReader(payload)) {
		t.Error("an installer is not told from a script and an archive")
	}
	for _, file := range []string{good, good + "a signature"} {
		if got, err := payloadOf(t, file); got != payload {
			t.Errorf("the payload is %q, %v", got, err)
		}
	}
	for _, test := range []struct{ name, file, want string }{
		{"a changed byte", good[:len(good)-1] + "\xff", "it is damaged"},
		{"a cut payload", good[:len(good)-1], "cut short"},
		{"a cut script", good[:strings.Index(good, "offset=")], "cut short"},
		{"copied as text", strings.ReplaceAll(good, "\n", "\r\n"), "as a binary file"},
		{"a line added", strings.Replace(good, "umask", "\numask", 1), "it is damaged"},
		{"two parts", set("filesizes", "10 20"), "its one archive"},
		{"a negative size", set("filesizes", "-1"), "its one archive"},
		{"a huge size", set("filesizes", "9223372036854775807"), "cut short"},
		{"a huge script", set("skip", "2000000000"), "cut short"},
		{"an endless script", buildtest.Makeself("example", strings.Repeat("#\n", maxScript), payload), "limit of 256 KiB"},
		{"no sum", set("SHA", strings.Repeat("0", 64)), "no SHA-256 sum"},
		{"another compression", buildtest.Makeself("example", "", "BZh9"), "not a gzipped tar"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := payloadOf(t, test.file)
			buildtest.WantError(t, err, test.want)
		})
	}
}

func FuzzMakeself(f *testing.F) {
	f.Add(buildtest.Makeself("example", "", buildtest.Gzip(f, "content")))
	f.Add("#!/bin/sh\n# Makeself\nSHA=\"1\"\nfilesizes=\"1\"\nskip=\"5\"\nx")
	f.Fuzz(func(t *testing.T, file string) {
		payload, err := payloadOf(t, file)
		if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(payload))); err == nil && !strings.Contains(strings.ToLower(file), sum) {
			t.Errorf("a payload with the sum %s was accepted, which the file does not state", sum)
		}
	})
}
