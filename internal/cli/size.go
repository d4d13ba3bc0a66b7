package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// formatSize prints a number of bytes in decimal units, as disks and registries count.
func formatSize(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d B", n)
	}
	value, units := float64(n)/1000, "kMGTPE"
	for ; value >= 999.95; units = units[1:] {
		value /= 1000
	}
	return fmt.Sprintf("%.1f %cB", value, units[0])
}

// sizeFlag is a number of bytes, written with a unit.
type sizeFlag int64

func (s *sizeFlag) Type() string { return "size" }

func (s *sizeFlag) String() string {
	if *s == 0 {
		return ""
	}
	return formatSize(int64(*s))
}

func (s *sizeFlag) Set(text string) error {
	match := regexp.MustCompile(`^(\d{1,13}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?$`).FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return errors.New("write a size such as 4GB, 700MB or 2GiB")
	}
	value, _ := strconv.ParseFloat(match[1], 64) // the pattern lets only numbers through
	step := 1000.0
	if match[3] != "" {
		step = 1024
	}
	if match[2] != "" {
		for range 1 + strings.Index("kmgt", match[2]) {
			value *= step
		}
	}
	if value < 1 || value > 1e15 {
		return errors.New("the size must be between 1 byte and 1000TB")
	}
	*s = sizeFlag(value + 0.5)
	return nil
}

// countOf returns "1 blob" or "2 blobs".
func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
