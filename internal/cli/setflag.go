package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// setFlag is --set. Each use gives one value, since commas belong to lists and maps. The last use of a name wins.
type setFlag struct{ values map[string]string }

func (s *setFlag) register(cmd *cobra.Command, usage string) { cmd.Flags().Var(s, "set", usage) }

func (s *setFlag) String() string { return "" }
func (s *setFlag) Type() string   { return "name=value" }

func (s *setFlag) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return errors.New("write it as name=value")
	}
	if s.values == nil {
		s.values = map[string]string{}
	}
	s.values[name] = value
	return nil
}
