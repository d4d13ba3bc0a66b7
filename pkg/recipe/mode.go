package recipe

import (
	"fmt"
	"strconv"
	"strings"
)

// MarshalText writes the mode in octal, as a recipe does.
func (m Mode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(m)), nil }

// UnmarshalText reads 550, 0550 and 0o550 alike. It refuses zero, which stands for the default.
func (m *Mode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 12)
	if err != nil || bits == 0 {
		return fmt.Errorf("%q is not a file mode; write it in octal, from 0001 to 7777, such as 0644", text)
	}
	*m = Mode(bits)
	return nil
}
