package record

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Pool gives the nodes that it selects settings of their own, which are laid over the revision's.
type Pool struct {
	Name      string                                 `json:"name" since:"2"`
	Selector  string                                 `json:"selector" since:"2"`
	Values    map[string]string                      `json:"values,omitempty" since:"2"`
	Args      map[string][]string                    `json:"args,omitempty" since:"2"`
	Resources map[string]corev1.ResourceRequirements `json:"resources,omitempty" since:"2"`
}

// Pool returns the pool of that name. It is the zero pool, which changes nothing, if there is none.
func (s *Settings) Pool(name string) Pool {
	if i := slices.IndexFunc(s.Pools, func(pool Pool) bool { return pool.Name == name }); i >= 0 {
		return s.Pools[i]
	}
	return Pool{}
}

// ValuesOf returns what the user set for the nodes of a pool: its own values, laid over those for all nodes.
func (s *Settings) ValuesOf(pool string) map[string]string {
	values := map[string]string{}
	maps.Copy(values, s.Values)
	maps.Copy(values, s.Pool(pool).Values)
	return values
}

// Texts lists the setting of every value, those of the pools included. Any of them may be confidential.
func (s *Settings) Texts() []string {
	texts := slices.Collect(maps.Values(s.Values))
	for _, pool := range s.Pools {
		texts = slices.AppendSeq(texts, maps.Values(pool.Values))
	}
	return texts
}

// PoolWords names a pool in a sentence, or says that there is none.
func PoolWords(name string) string {
	if name == "" {
		return "no pool"
	}
	return "pool " + name
}
