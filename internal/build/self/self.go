// Package self describes the running plugin, which a build can put into an image.
package self

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// releaseVersion is set by the linker in a release, and never changes after.
var releaseVersion string

// FromSource stands for the version of a plugin that is no release.
const FromSource = "source"

// Plugin is a build of the plugin.
type Plugin struct {
	// Version is the release's tag, or [FromSource].
	Version  string
	Platform string
	// Path is its program. Unfit, if not nil, says why that would not run alone in an image.
	Path  string
	Unfit error
}

// Running returns the plugin that runs.
func Running() Plugin {
	info, _ := debug.ReadBuildInfo() // unfit takes nil.
	return Plugin{
		Version: cmp.Or(releaseVersion, FromSource), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		// This link stays with the program that runs, even if an upgrade has replaced its file.
		Path: "/proc/self/exe", Unfit: unfit(info),
	}
}

func unfit(info *debug.BuildInfo) error {
	if info == nil || !strings.HasSuffix(info.Path, "/cmd/kubectl-accel") {
		return errors.New("it is not kubectl-accel itself")
	}
	// Any other setting needs a C library, or a processor that some nodes may lack.
	portable := map[string]string{"GOOS": "linux", "CGO_ENABLED": "0", "GOAMD64": "v1", "GOARM64": "v8.0", "-buildmode": "exe"}
	for _, setting := range info.Settings {
		if want, matters := portable[setting.Key]; matters && setting.Value != want {
			return fmt.Errorf("it was built with %s=%s, and an image needs %s", setting.Key, setting.Value, want)
		}
	}
	return nil
}

// Version words the running plugin's version as exactly as it is known.
func Version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
