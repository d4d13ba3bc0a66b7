// Package inventory reads the inventory file of Huawei's ascend-deployer and
// matches its hosts to the nodes of a cluster.
//
// The file holds SSH passwords in plain text. Only addresses and host names
// are kept, errors cite a line by its number, and nothing is evaluated.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// Limits on an inventory, both far above the 5,000 nodes of the largest cluster.
const (
	MaxSize  = 8 << 20
	MaxHosts = 100_000
)

// The groups that give a host its role. The deployer's other groups name
// machines that build images or run Ansible, and are passed over.
const (
	Master = "master"
	Worker = "worker"
)

// Inventory is the hosts of the master and worker groups.
type Inventory struct {
	// Hosts has an entry for each host and group, in the file's order, with ranges expanded.
	Hosts []Host
	// runner is RUNNER_IP: the machine that the file means by localhost.
	runner netip.Addr
}

// Host is one machine in one group.
type Host struct {
	// Address is an IP address in its canonical form, or a host name in lower case.
	Address string
	// Hostname is the host's set_hostname, unless that is an expression.
	Hostname string
	// Role is [Master] or [Worker].
	Role string
	// Line is where the file lists the host, from 1.
	Line int
}

// String names the host and its place in the file.
func (h Host) String() string { return fmt.Sprintf("%s (%s, line %d)", h.Address, h.Role, h.Line) }

// Parse reads an inventory_file or a large_scale_inventory.ini. The name appears in errors.
func Parse(name string, data []byte) (*Inventory, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: larger than %d MiB; check that this is the inventory", name, MaxSize>>20)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p := parser{headings: map[string]int{}}
	for line := range strings.Lines(string(text)) {
		p.line++
		if err := p.read(strings.TrimSpace(strings.Map(visible, line))); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, p.line, err)
		}
	}
	if len(p.Hosts) == 0 {
		return nil, fmt.Errorf("%s: no host is listed under [master] or [worker]; list the nodes there, in INI form and not in YAML", name)
	}
	for _, role := range []string{Master, Worker} {
		if line := p.slipFor(role); line > 0 {
			return nil, fmt.Errorf("%s:%d: the file has no [%s]; if this line starts that group, write its heading here, "+
				"and otherwise add an empty [%[3]s] at the end", name, line, role)
		}
	}
	return &p.Inventory, nil
}

// visible drops the characters with no width that come with pasted text.
func visible(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}

type parser struct {
	Inventory
	line    int
	section string
	// headings holds the line of each group.
	headings map[string]int
	// ungrouped is the first line of text above all headings.
	ungrouped int
}

// slipFor returns the line where a missing group seems to start, or 0.
// Other groups are passed over, so a slip in a heading would silently leave its hosts out.
func (p *parser) slipFor(role string) int {
	near, found := suggest.Nearest(role, slices.Collect(maps.Keys(p.headings)))
	switch {
	case near == role:
		return 0
	case found:
		return p.headings[near]
	}
	return p.ungrouped
}

func (p *parser) read(line string) error {
	switch {
	case line == "", line[0] == '#', line[0] == ';':
		return nil
	case strings.HasPrefix(line, "【"), strings.HasPrefix(line, "［"):
		return errors.New("malformed group heading; replace its wide brackets with [ and ]")
	case line[0] == '[':
		return p.readHeading(line)
	case len(p.headings) == 0:
		p.ungrouped = cmp.Or(p.ungrouped, p.line)
	case p.section == Master, p.section == Worker:
		return p.readHosts(line)
	case p.section == Master+":children", p.section == Worker+":children":
		return fmt.Errorf("[%s] nests groups, which the deployer does not read; list the hosts under [master] or [worker]", p.section)
	case p.section == "all:vars":
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "RUNNER_IP" {
			// The deployer ships it empty, and needs it only for localhost.
			if words, err := splitWords(value); err == nil && len(words) == 1 {
				p.runner, _ = netip.ParseAddr(words[0])
				return textfile.Check(words[0])
			}
		}
	}
	return nil
}

func (p *parser) readHeading(line string) error {
	name, rest, closed := strings.Cut(line[1:], "]")
	rest = strings.TrimSpace(rest)
	if !closed || rest != "" && rest[0] != '#' && rest[0] != ';' {
		return errors.New("malformed group heading; write it on a line of its own, as in [worker]")
	}
	p.section = strings.ToLower(strings.TrimSpace(name))
	p.headings[p.section] = p.line
	return textfile.Check(name)
}

func (p *parser) readHosts(line string) error {
	entry, err := parseEntry(line)
	if err != nil {
		return err
	}
	addresses, err := entry.addresses()
	if err != nil {
		return err
	}
	for address := range addresses {
		if len(p.Hosts) == MaxHosts {
			return fmt.Errorf("more than %d hosts; check the ends of the ranges", MaxHosts)
		}
		p.Hosts = append(p.Hosts, Host{Address: address, Hostname: entry.hostname, Role: p.section, Line: p.line})
	}
	return nil
}
