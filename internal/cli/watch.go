package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/watch"
)

// defaultListen is on the loopback, since the endpoints ask for no login.
const defaultListen = "127.0.0.1:9740"

// watchFlags turn install into a watcher.
type watchFlags struct {
	flags         *pflag.FlagSet
	on            bool
	taint, listen string
}

func (f *watchFlags) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.BoolVar(&f.on, "watch", false, "Keep running, and set up each node that joins, returns or gets a driver, "+
		"from the installed bundles")
	f.flags.StringVar(&f.taint, "startup-taint", "",
		"With --watch, remove the taint with this `KEY` from a node when its devices are verified, or if it has no cards")
	f.flags.StringVar(&f.listen, "listen", defaultListen,
		"With --watch, answer /healthz, /readyz and /metrics at this `HOST:PORT`; an empty value turns this off")
}

// check refuses what does not go with --watch, or needs it.
func (f *watchFlags) check(args []string) error {
	if !f.on {
		for _, name := range []string{"startup-taint", "listen"} {
			if f.flags.Changed(name) {
				return usagef("--%s needs --watch", name)
			}
		}
		return nil
	}
	const advice = "the watcher only sets up nodes from the installed bundles. Run install without --watch first"
	if len(args) > 0 {
		return usagef("--watch takes no BUNDLE: %s", advice)
	}
	taken := []string{"watch", "startup-taint", "listen", "timeout", "max-parallel", "allow-runtime-restart", "yes", "v"}
	var refused []string
	f.flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(taken, flag.Name) && !slices.Contains(flag.Annotations[groupAnnotation], kubectlGroup) {
			refused = append(refused, "--"+flag.Name)
		}
	})
	if len(refused) > 0 {
		return usagef("--watch does not take %s: %s", strings.Join(refused, ", "), advice)
	}
	if _, _, err := net.SplitHostPort(f.listen); err != nil && f.listen != "" {
		return usagef("--listen %q: write it as HOST:PORT, or as :PORT to listen on every address", f.listen)
	}
	return checkTaintKey(f.taint)
}

func checkTaintKey(key string) error {
	domain, _, _ := strings.Cut(key, "/")
	switch {
	case key == "":
	case len(validation.IsQualifiedName(key)) > 0:
		return usagef("--startup-taint %q is not a taint key: give it with no value and no effect, such as example.com/accel-not-ready",
			key)
	case key == record.RestartTaint || slices.Contains([]string{"node.kubernetes.io", "node.cloudprovider.kubernetes.io"}, domain):
		return usagef("--startup-taint %s has a meaning of its own, so the watcher must not remove it: choose another key", key)
	}
	return nil
}

// run watches until ctx ends.
func (f *watchFlags) run(ctx context.Context, r *nodeRun) error {
	if err := r.check(); err != nil {
		return err
	}
	config, err := r.cluster.restConfig()
	if err != nil {
		return err
	}
	// Nearly all of a watcher's heap is its view of the nodes, which lasts. By default Go would let garbage double that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	log := slog.New(slog.NewTextHandler(r.streams.ErrOut, nil))
	watcher, err := watch.New(config, watch.Options{Run: r.opts, StartupTaint: f.taint, Log: log})
	if err != nil {
		return err
	}
	if f.listen != "" {
		listener, err := net.Listen("tcp", f.listen)
		if err != nil {
			return fmt.Errorf("%w; give another address with --listen, or --listen= for none", err)
		}
		server := &http.Server{Handler: watcher.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // It ends only with Close.
		log.Info("listening", "address", listener.Addr().String())
	}
	return watcher.Run(ctx)
}
