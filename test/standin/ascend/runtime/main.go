//go:build linux

// Command runtime stands in for ascend-docker-runtime. It wraps runc for every container, marks its environment,
// and gives it the chips of ASCEND_VISIBLE_DEVICES with the paths of base.list. The real one leaves those paths to a hook.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

const (
	mountList = "/etc/ascend-docker-runtime.d/base.list"
	logFile   = "/var/log/ascend-docker-runtime/runtime-run.log"
	libraries = "/usr/local/Ascend/driver/lib64"
)

func main() { log.Fatal(run()) }

// run returns only if it has failed.
func run() error {
	if err := os.MkdirAll(filepath.Dir(logFile), 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(logFile, []byte(strings.Join(os.Args, " ")+"\n"), 0o640); err != nil {
		return err
	}
	if !regexp.MustCompile(`^[A-Za-z0-9 _./~-]+$`).MatchString(strings.Join(os.Args, " ")) {
		return errors.New("command error")
	}
	if i := slices.Index(os.Args, "--bundle"); slices.Contains(os.Args, "create") && i >= 0 && i+1 < len(os.Args) {
		if err := edit(filepath.Join(os.Args[i+1], "config.json")); err != nil {
			return fmt.Errorf("failed to modify spec file: %w", err)
		}
	}
	runc, err := exec.LookPath("runc")
	if err == nil {
		runc, err = filepath.EvalSymlinks(runc)
	}
	if err == nil {
		err = trusted(runc)
	}
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{runc}, os.Args[1:]...), os.Environ())
}

// trusted fails unless a file and every folder above it are root's alone to write, with no link among them.
func trusted(name string) error {
	if target, err := filepath.EvalSymlinks(name); err != nil || target != name {
		return fmt.Errorf("symlinks or not existed, failed %s", name)
	}
	for ; ; name = filepath.Dir(name) {
		if err := program.RootOwned(name, 0o022); err != nil || name == "/" {
			return err
		}
	}
}

func edit(config string) error {
	stamp, err := program.OwnRelease()
	if err != nil {
		return err
	}
	if strings.HasSuffix(string(stamp), string(program.Broken)) {
		return errors.New("this build starts no container")
	}
	data, err := os.ReadFile(config)
	if err != nil {
		return err
	}
	var spec specs.Spec
	if err := json.Unmarshal(data, &spec); err != nil {
		return err
	}
	if chips := variable(&spec, "ASCEND_VISIBLE_DEVICES"); chips != "" && !strings.HasSuffix(string(stamp), string(program.Inert)) {
		if err := errors.Join(addChips(&spec, chips), addMounts(&spec)); err != nil {
			return err
		}
	}
	// A process with no environment at all gets no mark.
	if spec.Process.Env != nil {
		spec.Process.Env = append(spec.Process.Env, "ASCEND_DOCKER_RUNTIME=True")
		if stamp.From(26, 1) {
			addLibraries(&spec)
		}
	}
	if data, err = json.Marshal(spec); err != nil {
		return err
	}
	return os.WriteFile(config, data, 0o600)
}

func variable(spec *specs.Spec, name string) string {
	for _, setting := range slices.Backward(spec.Process.Env) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}

func addChips(spec *specs.Spec, chips string) error {
	// The real program loads the driver's library on the host, and only for a container that gets chips.
	if err := trusted(libraries + "/driver/libdcmi.so"); err != nil {
		return fmt.Errorf("failed to find a valid manager: %w", err)
	}
	names := []string{"davinci_manager", "devmm_svm", "hisi_hdc"}
	for id := range strings.SplitSeq(chips, ",") {
		names = append(names, "davinci"+id)
	}
	for _, name := range names {
		device := specs.LinuxDevice{Path: "/dev/" + name, Type: "c"}
		var stat unix.Stat_t
		if err := unix.Stat(device.Path, &stat); err != nil {
			return fmt.Errorf("failed to add device %s: %w", device.Path, err)
		}
		device.Major, device.Minor = int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev))
		spec.Linux.Devices = append(spec.Linux.Devices, device)
		spec.Linux.Resources.Devices = append(spec.Linux.Resources.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &device.Major, Minor: &device.Minor, Access: "rwm"})
	}
	return nil
}

// addMounts passes over the paths that the node lacks, as the hook does.
func addMounts(spec *specs.Spec) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir := filepath.Dir(self)
	if err := errors.Join(trusted(dir+"/ascend-docker-hook"), trusted(dir+"/ascend-docker-cli"), trusted(mountList)); err != nil {
		return err
	}
	list, err := os.ReadFile(mountList)
	for name := range strings.FieldsSeq(string(list)) {
		if _, err := os.Stat(name); err == nil {
			spec.Mounts = append(spec.Mounts, specs.Mount{Source: name, Destination: name, Type: "bind", Options: []string{"rbind", "ro"}})
		}
	}
	return err
}

func addLibraries(spec *specs.Spec) {
	const name = "LD_LIBRARY_PATH"
	dirs := filepath.SplitList(variable(spec, name))
	for _, dir := range []string{libraries + "/driver", libraries + "/common"} {
		if _, err := os.Stat(dir); err == nil && !slices.Contains(dirs, dir) {
			dirs = slices.Insert(dirs, 0, dir)
		}
	}
	spec.Process.Env = slices.DeleteFunc(spec.Process.Env, func(setting string) bool { return strings.HasPrefix(setting, name+"=") })
	spec.Process.Env = append(spec.Process.Env, name+"="+strings.Join(dirs, ":"))
}
