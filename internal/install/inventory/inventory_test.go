package inventory

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustParse(t *testing.T, text string) *Inventory {
	t.Helper()
	inv, err := Parse("hosts", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return inv
}

func addressesOf(hosts []Host) []string {
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, host.Address)
	}
	return addresses
}

func TestParseAsPeopleSaveIt(t *testing.T) {
	want := []Host{
		{"10.10.10.1", "master-1", Master, 3},
		{"10.10.10.1", "", Worker, 7},
		{"10.10.10.11", "", Worker, 8},
		{"10.10.10.14", "", Worker, 8},
		{"10.10.10.17", "", Worker, 8},
		{"10.10.10.19", "", Worker, 8},
	}
	clean := sample(t, "inventory_file")
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"tabs":             strings.ReplaceAll(clean, " ", "\t"),
		"no-break spaces":  strings.ReplaceAll(clean, " ", "\u00a0"),
		"indented":         strings.ReplaceAll(clean, "\n", " \n  "),
		"capitals":         strings.ReplaceAll(clean, "[worker]", "[ Worker ] ; all of them"),
		"zero width":       strings.NewReplacer("[master]", "\u200b[master]", "[worker]", "[worker\u2060]").Replace(clean),
		"a padded name":    strings.Replace(clean, `"master-1"`, `"master-1 "`, 1),
		"a similar group":  clean + "[workers]\n10.0.0.1\n",
		"a comment in GBK": strings.Replace(clean, "room 3", "\xbb\xfa\xb7\xbf", 1),
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustParse(t, text).Hosts; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestParseLargeScale(t *testing.T) {
	hosts := mustParse(t, sample(t, "large_scale_inventory.ini")).Hosts
	if len(hosts) != 5003 {
		t.Fatalf("got %d hosts, want 3 masters and 5000 workers", len(hosts))
	}
	if got, want := addressesOf(hosts[257:260]), []string{"10.2.0.255", "10.2.1.0", "10.2.1.1"}; !slices.Equal(got, want) {
		t.Errorf("across an octet: got %v, want %v", got, want)
	}
}

func TestParseHostForms(t *testing.T) {
	for line, want := range map[string]string{
		"localhost ansible_connection='local'":       "localhost",
		"NPU-01.example.com":                         "npu-01.example.com",
		"10.0.0.1:2222":                              "10.0.0.1",
		"alias ansible_host=10.0.0.1":                "10.0.0.1",
		"FD00:0::1":                                  "fd00::1",
		"fd00::ffff-fd00::1:1":                       "fd00::ffff fd00::1:0 fd00::1:1",
		`10.0.0.1-10.0.0.5 step_len="2"`:             "10.0.0.1 10.0.0.3 10.0.0.5",
		"255.255.255.250-255.255.255.255 step_len=9": "255.255.255.250 255.255.255.255",
		`10.0.0.1-10.0.0.2 p="a step_len=0"`:         "10.0.0.1 10.0.0.2",
		`10.0.0.1 p="a\"b" q=c\ d`:                   "10.0.0.1",
	} {
		if got := strings.Join(addressesOf(mustParse(t, "[worker]\n"+line).Hosts), " "); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestParseRefusesWithoutShowingPasswords(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "hosts: no host is listed",
		"[workers]\n10.0.0.1": "hosts: no host is listed",
		"[worker\n10.0.0.1":   "hosts:1: malformed group heading",
		"[worker] 10.0.0.1 ansible_ssh_pass=s3cret":             "hosts:1: malformed group heading",
		"[master]\na\n[workers]\nb":                             "hosts:3: the file has no [worker]",
		"[mastre]\na\n[worker]\nb":                              "hosts:1: the file has no [master]",
		"# a\na ansible_ssh_pass=s3cret\n[worker]\nb":           "hosts:2: the file has no [master]",
		"worker:\n  hosts:\n    a: {ansible_ssh_pass: s3cret}":  "not in YAML",
		"[worker:children]\nrack":                               "hosts:2: [worker:children] nests groups",
		"[worker]\n10.0.0.1 ansible_ssh_pass=\"a\ns3cret\"":     "hosts:2: a quote is not closed",
		"[worker]\n10.0.0.1 \\\n ansible_ssh_pass=s3cret":       "hosts:2: a quote is not closed",
		"[worker]\n10.0.0.1 ansible_ssh_pass= s3cret":           "hosts:2: field 3 is not key=value",
		"[worker]\n10.0.0.1\nansible_ssh_pass=s3cret":           "hosts:3: the host is not",
		"[worker]\n10.0.0.1,ansible_ssh_pass=s3cret":            "hosts:2: the host is not",
		"[worker]\nfe80::1%s3cret":                              "hosts:2: the host is not",
		"[worker]\n10.0.0.256":                                  "hosts:2: the host is not",
		"[worker]\n10.0.0.[1:9]":                                "hosts:2: the host is not",
		"[worker]\n10.0.0.1 - 10.0.0.9":                         "hosts:2: field 2 is not key=value",
		"[worker]\n10.0.0.1-9":                                  "does not end in a full address",
		"[worker]\n10.0.0.1-10.0.0.9ansible_ssh_pass=s3cret":    "does not end in a full address",
		"[worker]\n10.0.0.1-fd00::1":                            "does not end in a full address",
		"[worker]\n10.0.0.9-10.0.0.9":                           "must start below its end",
		"[worker]\n10.0.0.1-10.0.0.9 step_len=0":                "step_len must be",
		"[worker]\n10.0.0.1-10.0.0.9 step_len={1+1}":            "step_len must be",
		"[worker]\n10.0.0.1-10.0.0.9 step_len=2,ssh_pas=s3cret": "step_len must be",
		"[worker]\n::1-ffff::1":                                 "hosts:2: more than 100000 hosts",
		strings.Repeat("#", MaxSize+1):                          "larger than 8 MiB",
	} {
		_, err := Parse("hosts", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: got error %v, want %q and no password", text, err, want)
		}
	}
}

// A range holds what counting up by the stride gives, whatever stands beside it on the line.
func TestRangesAgainstCounting(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 1))
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for range 500 {
		first := netip.AddrFrom4([4]byte{10, byte(random.UintN(256)), 255, byte(random.UintN(256))})
		span, step := 1+random.IntN(600), 1+random.IntN(300)
		var want []string
		last := first
		for i := range span {
			if i%step == 0 {
				want = append(want, last.String())
			}
			last = last.Next()
		}
		want = append(want, last.String())

		password := "s3cret"
		for range random.IntN(8) {
			pieces := []string{" ", `"`, "'", `\`, "#", ";", "-", "=", "{ip}", "$(id)", " step_len=7 ", "密"}
			password += pieces[random.IntN(len(pieces))]
		}
		fields := []string{fmt.Sprintf("step_len=%d", step), `ansible_ssh_pass="` + quote.Replace(password) + `"`, "npu_num=8"}
		random.Shuffle(len(fields), reflect.Swapper(fields))
		text := fmt.Sprintf("[worker]\n%s-%s %s\n", first, last, strings.Join(fields, " "))

		inv := mustParse(t, text)
		if got := addressesOf(inv.Hosts); !slices.Equal(got, want) {
			t.Fatalf("%s: got %v, want %v", text, got, want)
		}
		if strings.Contains(fmt.Sprintf("%#v", inv), "s3cret") {
			t.Fatalf("%s: the password was kept", text)
		}
	}
}

func TestMatch(t *testing.T) {
	nodes := []Node{
		{"a", []string{"10.0.0.1", "203.0.113.1", "a"}},
		{"b", []string{"10.0.0.2", "203.0.113.1", "B.example.com"}},
		{"c", []string{"fd00:0:0::3"}},
	}
	type roles = map[string][]string
	for _, tc := range []struct {
		name, text string
		local      []string
		want       roles
		unmatched  []string
	}{
		{"both roles", "[worker]\n10.0.0.1-10.0.0.3\n10.0.0.1\n[master]\n10.0.0.1", nil,
			roles{"a": {Master, Worker}, "b": {Worker}}, []string{"10.0.0.3"}},
		{"names and IPv6", "[worker]\nb.example.com\nfd00::3\nA", nil, roles{"a": {Worker}, "b": {Worker}, "c": {Worker}}, nil},
		{"a management address", "[worker]\n192.168.0.2 set_hostname=b", nil, roles{"b": {Worker}}, nil},
		{"the address wins", "[worker]\n10.0.0.1 set_hostname=b", nil, roles{"a": {Worker}}, nil},
		{"a shared address", "[worker]\n203.0.113.1", nil, roles{}, []string{"203.0.113.1"}},
		{"localhost on a node", "[master]\nlocalhost", []string{"172.17.0.1", "10.0.0.2"}, roles{"b": {Master}}, nil},
		{"localhost elsewhere", "[master]\nlocalhost", []string{"172.17.0.1"}, roles{}, []string{"localhost"}},
		{"RUNNER_IP", "[master]\n127.0.0.1\n[all:vars]\nRUNNER_IP = \"10.0.0.1\"", []string{"10.0.0.2"}, roles{"a": {Master}}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := mustParse(t, tc.text).Match(nodes, tc.local...)
			if !reflect.DeepEqual(got.Roles, tc.want) || !slices.Equal(addressesOf(got.Unmatched), tc.unmatched) {
				t.Errorf("got %v and unmatched %v, want %v and %v", got.Roles, got.Unmatched, tc.want, tc.unmatched)
			}
		})
	}
}

// Whatever parses can be written out plainly and read back as the same hosts.
func FuzzParse(f *testing.F) {
	f.Add(sample(f, "inventory_file"))
	f.Add("[master]\nlocalhost\n[worker]\nfd00::1-fd00::9 step_len=4 a='b c'\n10.0.0.1:22\n[all:vars]\nRUNNER_IP=10.0.0.1")
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := Parse("hosts", []byte(text))
		if err != nil {
			return
		}
		var plain strings.Builder
		for _, host := range inv.Hosts {
			fmt.Fprintf(&plain, "[%s]\n%s\n", host.Role, host.Address)
		}
		if got, want := addressesOf(mustParse(t, plain.String()).Hosts), addressesOf(inv.Hosts); !slices.Equal(got, want) {
			t.Errorf("read back as %v, want %v", got, want)
		}
	})
}

func TestAnotherEncodingOutsideCommentsIsRefused(t *testing.T) {
	for _, line := range []string{"10.0.0.2 set_hostname='a # \xbb\xfa'", "[work\xe9r]"} {
		_, err := Parse("hosts", []byte("[worker]\n10.0.0.1\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "hosts:3: the text is not valid UTF-8") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestLookAlikesOfQuotesAndBracketsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"【master】\na\n[worker]\nb\n":         "hosts:1: malformed group heading",
		"[worker]\na set_hostname=“npu-1”\n": "hosts:2: set_hostname has curly quotes",
	} {
		if _, err := Parse("hosts", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
