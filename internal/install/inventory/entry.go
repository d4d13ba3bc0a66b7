package inventory

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/shlex"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// maxStep is a stride of one host in each /16 network.
const maxStep = 1 << 16

// entry is what matters of a host line. Any part of a malformed line may be a
// password, so errors quote only what has parsed as an address.
type entry struct {
	host     string
	hostname string
	step     string
}

func parseEntry(line string) (entry, error) {
	words, err := splitWords(line)
	if err != nil {
		return entry{}, err
	}
	if err := textfile.Check(strings.Join(words, " ")); err != nil {
		return entry{}, err
	}
	e := entry{host: words[0], step: "1"}
	for i, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok || key == "" {
			return entry{}, fmt.Errorf("field %d is not key=value; write one host or range on each line, and quote values that hold spaces",
				i+2)
		}
		switch key {
		case "ansible_host", "ansible_ssh_host":
			e.host = value
		case "step_len":
			e.step = value
		case "set_hostname":
			if strings.ContainsAny(value, "“”‘’") {
				return entry{}, errors.New("set_hostname has curly quotes; use straight ones")
			}
			if name := strings.ToLower(strings.TrimSpace(value)); isHostName(name) {
				e.hostname = name
			}
		}
	}
	return e, nil
}

// splitWords parts a line as a shell would, up to a comment, but expands nothing.
func splitWords(line string) ([]string, error) {
	// The library knows only ASCII spaces, and a line that was pasted or typed in Chinese may have others.
	words, err := shlex.Split(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, line))
	if err != nil {
		return nil, errors.New("a quote is not closed, or the line ends in a backslash; keep each host on one line")
	}
	return words, nil
}

// addresses yields the entry's one host, or every host of its range.
func (e entry) addresses() (iter.Seq[string], error) {
	from, to, dashed := strings.Cut(e.host, "-")
	if first, err := netip.ParseAddr(from); dashed && err == nil {
		return expandRange(first.Unmap(), to, e.step)
	}
	host := canonical(e.host)
	if withPort, err := netip.ParseAddrPort(host); err == nil {
		host = withPort.Addr().Unmap().String()
	}
	if addr, err := netip.ParseAddr(host); (err != nil || addr.Zone() != "") && !isHostName(host) {
		return nil, errors.New("the host is not an IP address, a range such as 10.0.0.1-10.0.0.9, or a host name")
	}
	return slices.Values([]string{host}), nil
}

func expandRange(first netip.Addr, to, stepText string) (iter.Seq[string], error) {
	last, err := netip.ParseAddr(to)
	last = last.Unmap()
	if err != nil || last.BitLen() != first.BitLen() || first.Zone()+last.Zone() != "" {
		return nil, fmt.Errorf("the range from %s does not end in a full address of the same kind; write it as in 10.0.0.1-10.0.0.9",
			first.WithZone(""))
	}
	if !first.Less(last) {
		return nil, fmt.Errorf("the range %s-%s must start below its end", first, last)
	}
	step, err := strconv.Atoi(stepText)
	if err != nil || step < 1 || step > maxStep {
		return nil, fmt.Errorf("step_len must be a whole number from 1 to %d", maxStep)
	}
	return func(yield func(string) bool) {
		for addr := first; addr.IsValid() && addr.Less(last); addr = advance(addr, step) {
			if !yield(addr.String()) {
				return
			}
		}
		// The deployer always takes the end, whether or not the stride lands on it.
		yield(last.String())
	}, nil
}

// advance adds n to an address. Past the last address it gives the zero Addr.
func advance(addr netip.Addr, n int) netip.Addr {
	bytes := addr.AsSlice()
	for i := len(bytes) - 1; i >= 0; i-- {
		n += int(bytes[i])
		bytes[i] = byte(n & 0xff)
		n >>= 8
	}
	if n != 0 {
		return netip.Addr{}
	}
	next, _ := netip.AddrFromSlice(bytes)
	return next
}

// canonical gives the one spelling under which an address or a name is compared.
func canonical(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String()
	}
	return strings.ToLower(host)
}

// isHostName refuses names with no letter, which are mistyped addresses.
func isHostName(name string) bool {
	return strings.ContainsFunc(name, unicode.IsLetter) && len(validation.IsDNS1123Subdomain(name)) == 0
}
