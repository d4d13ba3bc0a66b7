package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// kept stands in a file for what must not be in git: a value, a flag's value, a patch or an object's content.
// It means the one that the installed revision has.
const kept = "<kept>"

// stub names a patch or an object that is kept. Only Target or only the others are set.
type stub struct {
	Target     record.PatchTarget `json:"target,omitzero"`
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
	} `json:"metadata"`
	Data string `json:"data"`
}

// keptPart returns what an entry of patches or objects names, or nil if its content is not kept.
func keptPart(part *yaml.Node) *stub {
	for pair := range slices.Chunk(part.Content, 2) {
		if part.Kind != yaml.MappingNode || pair[1].Value != kept || pair[0].Value != "patch" && pair[0].Value != "data" {
			continue
		}
		s := new(stub)
		text, _ := yaml.Marshal(part)   // The decoder has made it of plain nodes.
		_ = sigsyaml.Unmarshal(text, s) // One that is malformed names nothing that is installed.
		return s
	}
	return nil
}

// keeper fills in what one entry keeps.
type keeper struct {
	file *File
	name string
	// latest returns an empty revision if the bundle is not installed.
	latest func() *record.Revision
}

// fillKept puts what the installed revision has wherever the entry says kept.
func (e *Entry) fillKept(opts *install.Options, name string, installed Installed) (err error) {
	k := keeper{e.file, name, sync.OnceValue(func() *record.Revision {
		var rev *record.Revision
		rev, err = installed(name)
		return cmp.Or(rev, new(record.Revision))
	})}
	own := k.settings(e.Path, install.Pool{Values: opts.Values, Args: opts.Args}, func(rev *record.Revision) record.Pool {
		values := map[string]string{}
		maps.Copy(values, rev.Settings.BuildValues)
		maps.Copy(values, rev.Settings.Values)
		return record.Pool{Values: values, Args: rev.Settings.Overrides.Args}
	})
	opts.Values, opts.Args, opts.Pools = own.Values, own.Args, slices.Clone(opts.Pools)
	for i, pool := range opts.Pools {
		opts.Pools[i] = k.settings(e.Path.Key("pools").Index(i), pool, func(rev *record.Revision) record.Pool {
			if i := slices.IndexFunc(rev.Settings.Pools, func(p record.Pool) bool { return p.Name == pool.Name }); i >= 0 {
				return rev.Settings.Pools[i]
			}
			return record.Pool{}
		})
	}
	seen := map[record.PatchTarget]int{}
	opts.Patches = k.parts(e.Path.Key("patches"), e.written.Patches, opts.Patches, func(s *stub) []byte { return k.patch(s, seen) })
	opts.Objects = k.parts(e.Path.Key("objects"), e.written.Objects, opts.Objects, k.object)
	return err
}

func (k keeper) missing(path strictyaml.Path) {
	k.file.At(path, fmt.Errorf("%s stands for what the installed %s has here, but this cluster has no such data; write the real data, "+
		"which 'kubectl accel export --show-secrets' prints on a cluster that has it", kept, k.name))
}

func (k keeper) settings(path strictyaml.Path, pool install.Pool, recorded func(*record.Revision) record.Pool) install.Pool {
	pool.Values, pool.Args = maps.Clone(pool.Values), maps.Clone(pool.Args)
	for _, name := range slices.Sorted(maps.Keys(pool.Values)) {
		if pool.Values[name] != kept {
			continue
		}
		setting, had := recorded(k.latest()).Values[name]
		if !had {
			k.missing(path.Key("values").Key(name))
		}
		pool.Values[name] = setting
	}
	for _, workload := range slices.Sorted(maps.Keys(pool.Args)) {
		args, seen := slices.Clone(pool.Args[workload]), map[string]int{}
		for i, arg := range args {
			flag := render.FlagName(arg)
			seen[flag]++
			if !strings.HasSuffix(arg, "="+kept) {
				continue
			}
			// A flag may be given several times, and each use keeps its own.
			uses := slices.DeleteFunc(slices.Clone(recorded(k.latest()).Args[workload]), func(old string) bool {
				return render.FlagName(old) != flag
			})
			if seen[flag] > len(uses) {
				k.missing(path.Key("args").Key(workload).Index(i))
				continue
			}
			args[i] = uses[seen[flag]-1]
		}
		pool.Args[workload] = args
	}
	return pool
}

func (k keeper) parts(path strictyaml.Path, written []strictyaml.Raw, files []install.File, find func(*stub) []byte) []install.File {
	files = slices.Clone(files)
	for i, part := range written {
		s := keptPart(part.Node)
		if s == nil {
			continue
		}
		files[i].Data = find(s)
		if files[i].Data == nil {
			k.missing(path.Index(i))
		}
	}
	return files
}

// patch returns the next of the revision's confidential patches that have the stub's target, or nil.
func (k keeper) patch(s *stub, seen map[record.PatchTarget]int) []byte {
	target, rev := s.Target, k.latest()
	confidential := confidentialPatches(rev)
	matches := slices.DeleteFunc(slices.Clone(rev.Settings.Overrides.Patches), func(p record.Patch) bool {
		return p.Target != target || !confidential(&p)
	})
	seen[target]++
	if seen[target] > len(matches) {
		return nil
	}
	data, _ := json.Marshal(writtenPatch{target, matches[seen[target]-1].Body}) // It was read from JSON.
	return textfile.JSONAsYAML(data)
}

// object returns the site's object that the stub names, or nil.
func (k keeper) object(s *stub) []byte {
	objects, _ := siteObjects(k.latest()) // A revision whose objects cannot be read has none to give.
	for _, obj := range objects {
		ref := record.RefTo(obj)
		if ref.Same(record.ObjectRef{APIVersion: s.APIVersion, Kind: s.Kind, Name: s.Metadata.Name, Namespace: s.Metadata.Namespace}) {
			data, _ := json.Marshal(obj.Object) // It was read from JSON.
			return textfile.JSONAsYAML(data)
		}
	}
	return nil
}
