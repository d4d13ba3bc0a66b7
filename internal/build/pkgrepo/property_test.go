package pkgrepo

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestClosureIsWholeMinimalAndOrdered(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		// Each package needs only later ones, so there is no cycle and every need can be met.
		const size = 12
		known := &catalog{}
		for i := range size {
			for version := range 1 + random.IntN(3) {
				c := &candidate{format: formatDeb, name: strconv.Itoa(i), version: strconv.Itoa(version)}
				for later := i + 1; later < size; later++ {
					if random.IntN(4) == 0 {
						c.needs = append(c.needs, []relation{{name: "absent"}, {name: strconv.Itoa(later), op: ">=", version: "0"}})
					}
				}
				known.add(c)
			}
		}
		closure, _, err := known.resolve(request{names: []string{"0"}})
		must(t, err)
		needed := map[string]bool{"0": true}
		for i, c := range closure {
			for _, need := range c.needs {
				needed[need[1].name] = true
				if !slices.ContainsFunc(closure[:i], func(earlier *candidate) bool { return earlier.satisfies(need[1]) }) {
					t.Fatalf("%s comes before %s, which it needs", c.name, need[1])
				}
			}
		}
		if len(closure) != len(needed) {
			t.Fatalf("got %d packages, of which %d are needed", len(closure), len(needed))
		}
	}
}

func TestClosureIsBounded(t *testing.T) {
	known := &catalog{}
	for i := range 2 * maxPackages {
		known.add(&candidate{format: formatDeb, name: strconv.Itoa(i), version: "1", needs: [][]relation{{{name: strconv.Itoa(i + 1)}}}})
	}
	_, _, err := known.resolve(request{names: []string{"0"}})
	expectError(t, err, "more than 200 packages", "assume")
}

func FuzzPackage(f *testing.F) {
	f.Add(packed(f, debs()[1]), false)
	f.Add(packed(f, rpms()[1]), true)
	f.Fuzz(func(t *testing.T, data []byte, isRPM bool) {
		kind := formatDeb
		if isRPM {
			kind = formatRPM
		}
		if c, err := parsePackage(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), kind); err == nil {
			checkCandidate(t, c)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("Package: a\nVersion: 1:2-3\nArchitecture: all\nDepends: b (>= 1) | c:any,\n d\nProvides: e (= 1)\n"))
	f.Add([]byte("Codename: noble\nValid-Until: Sat, 02 Jan 2027 08:11:21 UTC\nSHA256:\n ab 1 main/x\n"))
	f.Add([]byte(`<m><package><name>a</name><version ver="1" rel="2"/>` +
		`<format><requires><entry name="b" flags="GE" ver="1"/></requires></format></package></m>`))
	f.Fuzz(func(t *testing.T, data []byte) {
		check := func(c *candidate) error {
			checkCandidate(t, c)
			return nil
		}
		_ = parsePackages(bytes.NewReader(data), check)
		_ = parsePrimary(bytes.NewReader(data), check)
		_, _ = parseRelease(data, "noble", time.Time{})
		_, _ = parseRepomd(data)
		_, _ = parseKeys(data)
	})
}

// checkCandidate holds what the resolver and the build rely on, whatever was parsed.
func checkCandidate(t *testing.T, c *candidate) {
	t.Helper()
	if name := c.fileName(); path.Base(name) != name || path.Ext(name) != string(c.format) {
		t.Errorf("unsafe file name %q", name)
	}
	if c.format.compare(c.version, c.version) != 0 || slices.ContainsFunc(c.needs, func(r []relation) bool { return len(r) == 0 }) {
		t.Errorf("unusable candidate %+v", c)
	}
}

// BenchmarkAptIndex reads an index of the size of Ubuntu's main component.
func BenchmarkAptIndex(b *testing.B) {
	var index []byte
	for i := range 6000 {
		index = fmt.Appendf(index, "Package: p%d\nVersion: 1.%[1]d-1\nArchitecture: amd64\nDepends: libc6 (>= 2.34), p1 | p2\n"+
			"Filename: pool/p%[1]d.deb\nSize: 1\nSHA256: %064[1]d\n\n", i)
	}
	b.SetBytes(int64(len(index)))
	b.ReportAllocs()
	for b.Loop() {
		must(b, parsePackages(bytes.NewReader(index), new(repository).adder(target{platform: "linux/amd64"}, new(catalog))))
	}
}
