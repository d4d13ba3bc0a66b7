package cli

import (
	"fmt"
	"os"
	"testing"
)

func TestSummaryThatExpandsWithoutBoundIsRefused(t *testing.T) {
	d := newDesk(t)
	d.pack("a.tar", d.contents("1.0"))
	text := "a0: &a0 [x, x]\n"
	for i := range 40 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	d.write("site.yaml", []byte(text))
	d.run("mirror a.tar b.tar --since site.yaml", exitFailed, "site.yaml:", "limit")
}

func TestMirrorIntoTheCurrentFolder(t *testing.T) {
	d := newDesk(t)
	d.pack("a.tar", d.contents("1.0"))
	d.must(os.Mkdir("empty", 0o700))
	t.Chdir("empty")
	d.run("mirror ../a.tar .", exitDone)
	d.run("verify .", exitDone, "is complete")
}
