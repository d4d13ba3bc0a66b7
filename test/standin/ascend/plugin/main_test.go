//go:build linux

package main

import "testing"

func TestVolcanoModeServesOnlyAPodThatTakesEveryChip(t *testing.T) {
	for _, tc := range []struct {
		volcano bool
		chips   int
		served  bool
	}{{false, 8, true}, {true, 8, false}, {true, 2, true}} {
		_, err := (&mode{volcano: tc.volcano}).allocate(t.Context(), "huawei.com/Ascend910", []string{idPrefix + "0", idPrefix + "1"}, tc.chips)
		if (err == nil) != tc.served {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}
