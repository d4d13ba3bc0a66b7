package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// File is a Fleet file that has been read, with the files that it names. It takes the mistakes that later checks find.
type File struct {
	*strictyaml.Mistakes
	Entries []*Entry

	fleet Fleet
	// dir is where its paths start.
	dir string
}

// Entry is one of a file's bundles.
type Entry struct {
	// Path is its place in the file.
	Path strictyaml.Path
	// Source and Inputs are as the command line would have them, seen from the working directory.
	Source, Inputs string

	file    *File
	written *Bundle
	// opts holds all that can be known without the bundle and the cluster.
	opts install.Options
}

// Read reads the file at path, or stdin for "-". The paths in it start at its folder, or in a pipe at the working directory.
func Read(path string, stdin io.Reader) (*File, error) {
	name, dir := "standard input", "."
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("reading the Fleet file: %w", err)
		}
		defer f.Close()
		info, err := f.Stat()
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading the Fleet file: %w", err)
		case info.IsDir():
			return nil, fmt.Errorf("%s is a folder; give the Fleet file in it", path)
		case info.Mode().IsRegular() && path != "/dev/stdin":
			dir = filepath.Dir(path)
		}
		name, stdin = path, f
	}
	data, err := io.ReadAll(io.LimitReader(stdin, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return Parse(name, dir, data)
}

// Parse checks a Fleet file, and reads the keys, patches, objects and inventories that it names from dir.
// Each line of its error reports one mistake, as "name:line: key: cause".
func Parse(name, dir string, data []byte) (*File, error) {
	f, err := decode(name, dir, data)
	if err != nil {
		return nil, err
	}
	for _, e := range f.Entries {
		e.readFiles()
	}
	f.checkSharedObjects()
	if !f.None() {
		return nil, f.Err()
	}
	return f, nil
}

// decode is the part of Parse that reads no other file. It returns an error only if the mistakes hide what the file means.
func decode(name, dir string, data []byte) (*File, error) {
	f := &File{dir: dir}
	d, err := strictyaml.Decode(fileFormat(), name, data, &f.fleet)
	if err != nil {
		return nil, err
	}
	f.Mistakes = d.Mistakes
	if !f.None() {
		return nil, f.Err()
	}
	if count := len(f.fleet.Bundles); count == 0 || count > MaxBundles {
		f.At("bundles", fmt.Errorf("list from 1 to %d bundles; to remove a bundle, use 'kubectl accel uninstall'", MaxBundles))
		return nil, f.Err()
	}
	f.checkFilled("", map[string]string{"registry": f.fleet.Registry})
	f.fleet.Registry = strings.TrimSuffix(f.fleet.Registry, "/")
	if f.fleet.Registry != "" {
		f.At("registry", checkRepository(f.fleet.Registry, "/name"))
	}
	// The store does not run as root, so it cannot listen on a port below 1024.
	if port := f.fleet.StorePort; f.Has("storePort") && (port < 1024 || port > 65535) {
		f.At("storePort", errors.New("give a port from 1024 to 65535"))
	}
	f.checkPull("", f.fleet.Pull)
	for i := range f.fleet.Bundles {
		e := &Entry{Path: strictyaml.Path("bundles").Index(i), file: f, written: &f.fleet.Bundles[i]}
		e.convert()
		f.Entries = append(f.Entries, e)
	}
	return f, nil
}

// checkFilled refuses keys that are there with nothing after them. A variable that a template left
// empty must not turn a canary into the whole cluster, or the check of a signature off.
func (f *File) checkFilled(path strictyaml.Path, settings map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if f.Has(path.Key(key)) && strings.TrimSpace(settings[key]) == "" {
			f.At(path.Key(key), errors.New("it is empty; fill it in, or remove the key"))
		}
	}
}

func (f *File) checkPull(path strictyaml.Path, pull Pull) {
	namespace, name, _ := strings.Cut(pull.PullSecret, "/")
	switch {
	case pull.PullSecret == "":
	case pull.FromLogin:
		f.At(path.Key("registryPullSecret"), errors.New("give this key or registryPullSecretFromLogin, not both"))
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
		f.At(path.Key("registryPullSecret"), errors.New("write it as NAMESPACE/NAME; it names a Secret, and holds no login"))
	}
	if address := pull.NodeAddress; address != "" && (strings.Contains(address, "/") || checkRepository(address, "/name") != nil) {
		f.At(path.Key("registryNodeAddress"), errors.New("write it as HOST or HOST:PORT"))
	}
}

// checkRepository refuses a text that, with the suffix, is not a repository. It does not repeat the text, which may hold a login.
func checkRepository(text, suffix string) error {
	loc, err := bundle.ParseLocation("oci://" + strings.TrimPrefix(text, "oci://") + suffix)
	if err != nil || loc.Tag != "" || loc.Digest != "" {
		return errors.New("write it as HOST[:PORT]/PATH, in lower case and with no https://, login or tag")
	}
	return nil
}

func (e *Entry) at(key string, err error) { e.file.At(e.Path.Key(key), err) }

// convert checks what the file itself says of a bundle, and turns it into options.
func (e *Entry) convert() {
	b, f := e.written, e.file
	f.checkFilled(e.Path, map[string]string{"key": b.Key, "selector": string(b.Selector), "inputs": b.Inputs, "repository": b.Repository})
	f.checkPull(e.Path, b.Pull)
	if b.Repository != "" {
		e.at("repository", checkRepository(b.Repository, ""))
	}
	if b.Selector != "" {
		_, err := labels.Parse(string(b.Selector))
		e.at("selector", err)
		e.opts.Selector = new(string(b.Selector))
	}
	if f.Has(e.Path.Key("inventory")) {
		e.convertInventory()
	}
	own := f.convertSettings(e.Path, &b.Settings)
	e.opts.Values, e.opts.Args, e.opts.Resources = own.Values, own.Args, own.Resources
	for i := range b.Tolerations {
		f.At(e.Path.Key("tolerations").Index(i), b.Tolerations[i].validate())
		e.opts.Tolerations = append(e.opts.Tolerations, corev1.Toleration(b.Tolerations[i]))
	}
	for i, written := range b.Pools {
		pool := f.convertSettings(e.Path.Key("pools").Index(i), &written.Settings)
		pool.Name, pool.Selector = written.Name, string(written.Selector)
		_, err := labels.Parse(pool.Selector)
		f.At(e.Path.Key("pools").Index(i).Key("selector"), err)
		e.opts.Pools = append(e.opts.Pools, pool)
	}
}

// convertInventory writes lists of hosts in the form of an inventory file.
func (e *Entry) convertInventory() {
	inv, path := e.written.Inventory, e.Path.Key("inventory")
	if inv == nil || inv.path == "" && len(inv.Master)+len(inv.Worker) == 0 {
		e.file.At(path, errors.New("it is empty; give a file, or list nodes under master and worker, or remove the key"))
		return
	}
	var text []byte
	group := func(role string, hosts []string) {
		text = fmt.Appendf(text, "[%s]\n", role)
		for i, host := range hosts {
			if _, err := netip.ParseAddr(host); err != nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 {
				e.file.At(path.Key(role).Index(i), errors.New("give only the name or the address of a node"))
			}
			text = fmt.Appendf(text, "%s\n", host)
		}
	}
	group("master", inv.Master)
	group("worker", inv.Worker)
	e.opts.Inventory = &install.File{Name: string(path), Data: text}
}

func (f *File) convertSettings(path strictyaml.Path, s *Settings) install.Pool {
	pool := install.Pool{Values: map[string]string{}, Args: map[string][]string{}, Resources: map[string]corev1.ResourceRequirements{}}
	for name, setting := range s.Values {
		pool.Values[name] = string(setting)
	}
	for _, workload := range slices.Sorted(maps.Keys(s.Args)) {
		for i, arg := range s.Args[workload] {
			if !strings.HasPrefix(arg, "-") {
				f.At(path.Key("args").Key(workload).Index(i), errors.New("write each flag with its value in one entry, such as -logLevel=1"))
			}
			pool.Args[workload] = append(pool.Args[workload], arg)
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(s.Resources)) {
		at, written := path.Key("resources").Key(workload), s.Resources[workload]
		pool.Resources[workload] = corev1.ResourceRequirements{
			Requests: f.quantities(at.Key("requests"), written.Requests), Limits: f.quantities(at.Key("limits"), written.Limits),
		}
	}
	return pool
}

func (f *File) quantities(path strictyaml.Path, written map[corev1.ResourceName]string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		quantity, err := ParseQuantity(written[name])
		f.At(path.Key(string(name)), cmp.Or(err, checkResource(string(name), quantity)))
		list[name] = quantity
	}
	return list
}

// checkResource refuses what the API server would, which sees a DaemonSet only once its nodes have been surveyed.
func checkResource(name string, amount resource.Quantity) error {
	standard := []string{"cpu", "ephemeral-storage", "memory"}
	switch {
	case !slices.Contains(standard, name) && !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		return fmt.Errorf("a container has no such resource; %s", suggest.Hint(name, standard))
	case amount.Sign() < 0:
		return errors.New("give an amount of 0 or more")
	}
	return nil
}

// ParseQuantity reads the amount of a resource.
func ParseQuantity(amount string) (resource.Quantity, error) {
	// The library works out a power of ten in full, which takes minutes for one such as 1e-99999999.
	if _, exponent, _ := strings.Cut(strings.ToLower(amount), "e"); len(exponent) <= len("-99") {
		if quantity, err := resource.ParseQuantity(amount); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%q is not a Kubernetes quantity, such as 500m, 2G or 2Gi", amount)
}
