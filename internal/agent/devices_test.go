package agent

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

func TestGrantedDevices(t *testing.T) {
	char := &fstest.MapFile{Mode: fs.ModeDevice | fs.ModeCharDevice}
	got, err := grantedDevices(fstest.MapFS{"null": char, "pts/0": char, "kfd": char, "dri/renderD128": char, "termination-log": {}})
	if want := []string{"/dev/dri/renderD128", "/dev/kfd"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
