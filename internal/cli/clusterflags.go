package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// clusterFlags are kubectl's own. There is no --namespace: bundles say where their objects go.
type clusterFlags struct {
	config *genericclioptions.ConfigFlags
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	f.config = genericclioptions.NewConfigFlags(true)
	f.config.Namespace = nil
	f.config.AddFlags(cmd.Flags())
}

func (f *clusterFlags) restConfig() (*rest.Config, error) {
	config, err := f.config.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: set KUBECONFIG or give --kubeconfig: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// Looking through a namespace lists deprecated kinds too, which is no news to the user.
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// client connects to the cluster. progress may be nil.
func (f *clusterFlags) client(progress *nodeProgress) (*install.Client, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	var opts install.ClientOptions
	if progress != nil {
		opts.Progress, opts.MirrorProgress = progress.update, progress.updateBlobs
	}
	return install.New(config, opts)
}

// describe names the cluster for someone who is about to change it.
func (f *clusterFlags) describe() string {
	name := *f.config.Context
	if raw, err := f.config.ToRawKubeConfigLoader().RawConfig(); err == nil && name == "" {
		name = raw.CurrentContext
	}
	server := "unknown server"
	if config, err := f.restConfig(); err == nil {
		server = config.Host
	}
	return fmt.Sprintf("context %q (%s)", name, server)
}
