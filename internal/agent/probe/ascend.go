package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// ascend reports Huawei's driver, board and container runtime. docs/ascend.md lists the facts.
func ascend(ctx context.Context, h *host.Host, _ []host.PCIFunction) (map[string]string, error) {
	const defaultRoot = "/usr/local/Ascend"
	root := path.Join("/", cmp.Or(infoValue(h, "/etc/ascend_install.info", "Driver_Install_Path_Param"), defaultRoot))
	loaded := h.Exists("/dev/davinci_manager") || h.Exists("/dev/davinci_manager_docker")
	firmware := infoValue(h, root+"/firmware/version.info", "Version")
	runtime := infoValue(h, defaultRoot+"/Ascend-Docker-Runtime/ascend_docker_runtime_install.info", "version")
	board := h.Text("/sys/class/dmi/id/board_name") + h.Text("/sys/class/dmi/id/board_version")
	facts := map[string]string{
		"ascend.root":            root,
		"ascend.driverVersion":   infoValue(h, root+"/driver/version.info", "Version"),
		"ascend.driverLoaded":    strconv.FormatBool(loaded),
		"ascend.firmwareVersion": firmware,
		"ascend.firmwareFits":    firmwareFits(firmware, infoValue(h, root+"/driver/version.info", "compatible_version_fw")),
		"ascend.runtimeVersion":  strings.TrimPrefix(runtime, "v"),
		// The runtime marks every container that it starts, the agent's own included.
		"ascend.runtimeActive": strconv.FormatBool(os.Getenv("ASCEND_DOCKER_RUNTIME") == "True"),
		"ascend.localtime":     strconv.FormatBool(h.Text("/etc/localtime") != ""),
		"ascend.soc":           strconv.FormatBool(strings.Contains(board, "Atlas 200I SoC A1")),
	}
	if !loaded {
		return facts, nil
	}
	facts["ascend.chips"] = strconv.Itoa(len(h.Glob("/dev/davinci[0-9]*")))
	if _, err := h.LookPath("npu-smi"); err != nil {
		facts["ascend.smi"] = "missing"
		return facts, nil //nolint:nilerr // A missing tool is a fact.
	}
	id, chips, err := npuBoard(ctx, h, root)
	if err != nil {
		facts["ascend.smi"], facts["ascend.smiError"] = "failed", fmt.Sprintf("%.200s", strings.Join(strings.Fields(err.Error()), " "))
		return facts, nil
	}
	facts["ascend.smi"], facts["ascend.boardID"], facts["ascend.chips"] = "ok", id, strconv.Itoa(chips)
	return facts, nil
}

// npuBoard asks npu-smi for the number of chips, and for the board id of the first.
func npuBoard(ctx context.Context, h *host.Host, root string) (id string, chips int, err error) {
	info := func(args ...string) (string, error) {
		return h.Run(ctx, host.Command{
			Args:    append([]string{"npu-smi", "info"}, args...),
			Env:     []string{fmt.Sprintf("LD_LIBRARY_PATH=%[1]s/driver/lib64/common:%[1]s/driver/lib64/driver", root)},
			Timeout: 15 * time.Second,
		})
	}
	table, err := info("-m")
	if err != nil {
		return "", 0, err
	}
	rows := regexp.MustCompile(`(?m)^\s*(\d+)[ \t]+(\d+)[ \t].*Ascend`).FindAllStringSubmatch(table, -1)
	if len(rows) == 0 {
		return "", 0, errors.New("npu-smi lists no chip")
	}
	details, err := info("-t", "board", "-i", rows[0][1], "-c", rows[0][2])
	if err != nil {
		return "", 0, err
	}
	match := regexp.MustCompile(`(?im)^\s*Board ID\s*:\s*0x0*([0-9a-f]+)`).FindStringSubmatch(details)
	if match == nil {
		return "", 0, errors.New("npu-smi shows no board id")
	}
	return fmt.Sprintf("0x%02s", strings.ToLower(match[1])), len(rows), nil
}

// infoValue reads one of the driver's key=value files.
func infoValue(h *host.Host, file, key string) string {
	for line := range strings.Lines(h.Text(file)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), key+"="); ok {
			return strings.Trim(value, `" `)
		}
	}
	return ""
}

// firmwareFits tests a version against ranges such as [7.0.0,7.7.99]. It is empty if either is unknown.
func firmwareFits(version, ranges string) string {
	numbers := func(text string) []int {
		parts := make([]int, 3)
		_, _ = fmt.Sscanf(text, "%d.%d.%d", &parts[0], &parts[1], &parts[2]) // What is missing stays zero.
		return parts
	}
	bounds := regexp.MustCompile(`\[([\d.]+), *([\d.]+)\]`).FindAllStringSubmatch(ranges, -1)
	own := numbers(version)
	if own[0] == 0 || len(bounds) == 0 {
		return ""
	}
	return strconv.FormatBool(slices.ContainsFunc(bounds, func(bound []string) bool {
		return slices.Compare(own, numbers(bound[1])) >= 0 && slices.Compare(own, numbers(bound[2])) <= 0
	}))
}
