package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/install/inventory"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// sourceFlags say how a bundle gets to the nodes, and to which. discover and install share them.
type sourceFlags struct {
	flags    *pflag.FlagSet
	registry registryFlags
	key      keyFlag
	set      setFlag
	opts     install.Options

	pullSecret, selector, inventory string
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.registry.register(cmd)
	f.key.register(cmd)
	f.set.register(cmd, recipe.StageInstall, &f.registry, "Set one of the bundle's install values; 'inspect' lists them")
	f.flags.StringVar(&f.opts.Repository, "registry", "",
		"Mirror the bundle to this `REPOSITORY` first, and let the nodes pull from there; HOST alone means HOST/NAME, "+
			"and HOST/PROJECT/ with a slash at its end means HOST/PROJECT/NAME for each bundle")
	f.flags.StringVar(&f.opts.NodeAddress, "registry-node-address", "", "`HOST:PORT` that the nodes use for the registry, "+
		"if it differs from the address that you use")
	f.flags.StringVar(&f.pullSecret, "registry-pull-secret", "",
		"`NAMESPACE/NAME` of the pull secret to copy to each namespace that the bundle uses")
	f.flags.BoolVar(&f.opts.PullSecretFromLogin, "registry-pull-secret-from-login", false,
		"Create the pull secret from your own login; note that this login may also be allowed to push")
	f.flags.StringVar(&f.opts.Store.Node, "store-node", "",
		"With no registry, run the store on this `NODE` (default: the worker with the largest disk)")
	f.flags.IntVar(&f.opts.Store.Port, "store-port", 0,
		fmt.Sprintf("With no registry, let the store listen on this `PORT` (default %d)", install.DefaultStorePort))
	f.flags.StringVar(&f.opts.Store.Image, "store-image", "",
		"With no registry, start the agent from this `IMAGE`, which every node must have (default: the node's pause image)")
	f.flags.BoolVar(&f.opts.DropKey, "drop-key", false, "Forget the key that the installed bundle was verified with")
	f.flags.StringVarP(&f.selector, "selector", "l", "", "Work only on the nodes with these `LABELS`")
	f.flags.StringVar(&f.inventory, "inventory", "", "Work only on the nodes in this ascend-deployer inventory `FILE`, and use its roles")
	f.flags.BoolVar(&f.opts.AllNodes, "all-nodes", false, "Forget the selector and the inventory of the last install")
}

func (f *sourceFlags) options() (install.Options, error) {
	opts := f.opts
	opts.Registry, opts.Values = f.registry.options(), f.set.values
	if f.flags.Changed("registry-pull-secret") {
		opts.PullSecret = &f.pullSecret
		if opts.PullSecretFromLogin {
			return opts, usagef("give --registry-pull-secret or --registry-pull-secret-from-login, not both")
		}
		if namespace, name, _ := strings.Cut(f.pullSecret, "/"); f.pullSecret != "" && (namespace == "" || name == "") {
			return opts, usagef("--registry-pull-secret %q: write it as NAMESPACE/NAME", f.pullSecret)
		}
	}
	// The store does not run as root, so it cannot listen on a port below 1024.
	if port := opts.Store.Port; f.flags.Changed("store-port") && (port < 1024 || port > 65535) {
		return opts, usagef("--store-port %d is not between 1024 and 65535", port)
	}
	if f.flags.Changed("selector") {
		// An unset shell variable must not turn a canary into the whole cluster.
		if strings.TrimSpace(f.selector) == "" {
			return opts, usagef("-l is empty; to work on every node, use --all-nodes")
		}
		if _, err := labels.Parse(f.selector); err != nil {
			return opts, usagef("-l %q: %w", f.selector, err)
		}
		opts.Selector = &f.selector
	}
	if f.flags.Changed("inventory") {
		file, err := readUserFile("--inventory", f.inventory, inventory.MaxSize)
		if err != nil {
			return opts, err
		}
		opts.Inventory = &file
	}
	var err error
	opts.PublicKey, err = f.key.read()
	return opts, err
}

// readUserFile names the file without its folder, since the name may be recorded in the cluster.
func readUserFile(flag, path string, limit int64) (install.File, error) {
	data, err := textfile.Read(path, limit)
	if err != nil {
		return install.File{}, fmt.Errorf("reading %s: %w", flag, err)
	}
	return install.File{Name: filepath.Base(path), Data: data}, nil
}
