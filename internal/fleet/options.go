package fleet

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// Installed returns the latest revision of a bundle, or nil if the cluster lacks it. It is called only when a file needs it.
type Installed func(name string) (*record.Revision, error)

// Key returns the public key that must have signed the bundle, or nil.
func (e *Entry) Key() []byte { return e.opts.PublicKey }

// Options returns the options that install the bundle, which has this name, as the file says. run holds what stays a flag.
// It adds its mistakes to the file's, and returns an error only if the cluster cannot be read.
func (e *Entry) Options(run install.Options, name string, installed Installed) (install.Options, error) {
	opts, fleet := e.opts, &e.file.fleet
	opts.RunOptions, opts.Registry, opts.Complete = run.RunOptions, run.Registry, true
	opts.DropKey, opts.Adopt, opts.OverwriteLabels, opts.Atomic = run.DropKey, run.Adopt, run.OverwriteLabels, run.Atomic
	opts.Repository, opts.Store.Image = e.repository(name), fleet.StoreImage
	pull := e.written.Pull
	host := cmp.Or(hostOf(opts.Repository), e.sourceHost())
	if _, _, stays := e.Pinned(); host == "" && stays {
		latest, err := installed(name)
		if err != nil {
			return opts, err
		}
		src := latest.Settings.Source
		host = hostOf(src.PushRepository)
		if address := cmp.Or(pull.NodeAddress, fleet.NodeAddress); host != "" && address != "" && address != hostOf(src.Repository) {
			e.at("source", errors.New("to change the address that nodes pull from, name the bundle by its reference"))
		}
	}
	if host == "" {
		opts.Store.Node, opts.Store.Port = fleet.StoreNode, fleet.StorePort
		if pull != (Pull{}) || fleet.Pull != (Pull{}) && !e.file.namesRegistry() {
			e.file.At(e.Path, errors.New("a node address and a pull secret belong to a registry; add registry, or leave them out"))
		}
		return opts, e.fillKept(&opts, name, installed)
	}
	if !e.file.Has(e.Path.Key("registryPullSecret")) && !e.file.Has(e.Path.Key("registryPullSecretFromLogin")) {
		pull.PullSecret, pull.FromLogin = fleet.PullSecret, fleet.FromLogin
	}
	opts.NodeAddress, opts.PullSecret = cmp.Or(pull.NodeAddress, fleet.NodeAddress), &pull.PullSecret
	if pull.FromLogin || run.PullSecretFromLogin && pull.PullSecret == "" {
		opts.PullSecret, opts.PullSecretFromLogin = nil, true
	}
	if pull.FromLogin && !run.PullSecretFromLogin {
		// Only the flag puts another account's login in the place of the one that the cluster has.
		latest, err := installed(name)
		if err != nil {
			return opts, err
		}
		held := latest != nil && latest.Settings.Source.FromLogin && hostOf(latest.Settings.Source.Repository) == cmp.Or(opts.NodeAddress, host)
		opts.PullSecretFromLogin = !held
	}
	return opts, e.fillKept(&opts, name, installed)
}

// repository returns where a bundle of that name is copied to, or "".
func (e *Entry) repository(name string) string {
	repository := e.written.Repository
	if prefix := e.file.fleet.Registry; repository == "" && prefix != "" {
		repository = prefix + "/" + name
	}
	if repository == "" {
		return ""
	}
	return "oci://" + strings.TrimPrefix(repository, "oci://")
}

func (f *File) namesRegistry() bool {
	return slices.ContainsFunc(f.Entries, func(e *Entry) bool { return e.repository("name")+e.sourceHost() != "" })
}

func (e *Entry) sourceHost() string {
	loc, _ := bundle.ParseLocation(e.Source) // What is wrong with a source is reported when it is opened.
	return loc.Registry
}

func hostOf(repository string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(repository, "oci://"), "/")
	return host
}

// Pinned reads a source of the form NAME@DIGEST, which stands for the bundle that the cluster has.
func (e *Entry) Pinned() (name, digest string, ok bool) {
	name, digest, ok = strings.Cut(e.Source, "@")
	_, err := bundle.ParseLocation(e.Source)
	return name, digest, ok && errors.Is(err, bundle.ErrBareName)
}

// InsecureHost returns the host that the insecure flags are meant for: the one that the bundle
// goes to. If it goes to none, they serve its source, as they do on the command line.
func (e *Entry) InsecureHost() string {
	return registry.InsecureHost([]string{e.repository("name")}, []string{e.sourceHost()})
}

// KeyOf returns the key of the file that takes a flag's place. It reports false for a flag that stays one.
func KeyOf(flag string) (string, bool) {
	key, ok := map[string]string{
		"registry": "registry", "registry-node-address": "registryNodeAddress", "registry-pull-secret": "registryPullSecret",
		"store-node": "storeNode", "store-port": "storePort", "store-image": "storeImage",
		"key": "key", "selector": "selector", "inventory": "inventory", "set": "values",
		"arg": "args", "resources": "resources", "toleration": "tolerations", "patch": "patches",
	}[flag]
	return key, ok
}

// HasInputs reports whether the file names a folder of inputs for some bundle.
func (f *File) HasInputs() bool {
	return slices.ContainsFunc(f.Entries, func(e *Entry) bool { return e.Inputs != "" })
}

// Reword makes an error's advice fit a run from a file, which takes keys where the command line takes flags.
func Reword(err error) error {
	if err == nil {
		return nil
	}
	return reworded{err}
}

type reworded struct{ error }

func (r reworded) Unwrap() error { return r.error }

func (r reworded) Error() string {
	text := regexp.MustCompile(` \(--reset-\w+ [^)]*\)|--set: `).ReplaceAllString(r.error.Error(), "")
	// Text in quotes is another command, or the user's own.
	return regexp.MustCompile(`'kubectl [^']*'|"[^"\n]*"|--[a-z-]+`).ReplaceAllStringFunc(text, func(word string) string {
		// A bare --key or --set is also a flag of the commands that build and sign.
		if key, ok := KeyOf(strings.TrimPrefix(word, "--")); ok && word != "--key" && word != "--set" {
			return "the key " + key
		}
		return word
	})
}
