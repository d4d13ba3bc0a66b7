package self

import (
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
)

func TestOnlyAPortablePluginIsFitForAnImage(t *testing.T) {
	for setting, want := range map[string]string{
		"CGO_ENABLED=0": "<nil>", "GOARCH=arm64": "<nil>", "CGO_ENABLED=1": "needs 0", "GOOS=darwin": "needs linux", "GOAMD64=v3": "needs v1",
	} {
		key, value, _ := strings.Cut(setting, "=")
		info := &debug.BuildInfo{Path: "example.com/fork/cmd/kubectl-accel", Settings: []debug.BuildSetting{{Key: key, Value: value}}}
		if got := fmt.Sprint(unfit(info)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", setting, got, want)
		}
	}
	if Running().Unfit == nil {
		t.Error("a program that only imports the builder passes for the plugin")
	}
}
