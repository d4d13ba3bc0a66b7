package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// overrideFlags change a bundle's workloads at install.
type overrideFlags struct {
	args, resources, tolerations, patches []string
	reset                                 bool
}

func (f *overrideFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.args, "arg", nil, "Pass a flag to a workload's program, as `WORKLOAD=FLAG`")
	flags.StringArrayVar(&f.resources, "resources", nil, "Set a workload's requests and limits, as `WORKLOAD=limits.memory=1Gi,...`")
	flags.StringArrayVar(&f.tolerations, "toleration", nil, "Add a toleration to every pod of the bundle, as `KEY[=VALUE][:EFFECT]`")
	flags.StringArrayVar(&f.patches, "patch", nil, "Apply the kustomize patches in this `FILE`; "+
		"they replace the patches of earlier installs")
	flags.BoolVar(&f.reset, "reset-overrides", false, "Forget the --arg, --resources, --toleration and --patch of earlier installs")
}

func (f *overrideFlags) addTo(opts *install.Options) error {
	opts.ResetOverrides = f.reset
	opts.Args, opts.Resources = map[string][]string{}, map[string]corev1.ResourceRequirements{}
	for _, text := range f.args {
		workload, arg, _ := strings.Cut(text, "=")
		if workload == "" || strings.HasPrefix(workload, "-") || !strings.HasPrefix(arg, "-") {
			return usagef("--arg %q: write it as WORKLOAD=FLAG, such as device-plugin=-logLevel=1", text)
		}
		opts.Args[workload] = append(opts.Args[workload], arg)
	}
	for _, text := range f.resources {
		workload, list, _ := strings.Cut(text, "=")
		resources := opts.Resources[workload]
		for setting := range strings.SplitSeq(list, ",") {
			if err := setResource(&resources, strings.TrimSpace(setting)); err != nil {
				return usagef("--resources %q: %w", text, err)
			}
		}
		opts.Resources[workload] = resources
	}
	for _, text := range f.tolerations {
		var toleration fleet.Toleration
		if err := toleration.UnmarshalText([]byte(text)); err != nil {
			return usagef("--toleration %q: %w", text, err)
		}
		opts.Tolerations = append(opts.Tolerations, corev1.Toleration(toleration))
	}
	for _, path := range f.patches {
		file, err := readUserFile("--patch", path, fleet.MaxPatchSize)
		if err != nil {
			return err
		}
		opts.Patches = append(opts.Patches, file)
	}
	return nil
}

func setResource(resources *corev1.ResourceRequirements, setting string) error {
	key, amount, _ := strings.Cut(setting, "=")
	side, name, _ := strings.Cut(key, ".")
	list := map[string]*corev1.ResourceList{"requests": &resources.Requests, "limits": &resources.Limits}[side]
	if list == nil || name == "" {
		return errors.New("write it as WORKLOAD=requests.cpu=500m,limits.memory=1Gi")
	}
	quantity, err := fleet.ParseQuantity(amount)
	if err != nil {
		return err
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[corev1.ResourceName(name)] = quantity
	return nil
}
