package ratio_test

import (
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
)

// The ranks are those of the sign test's tables.
func TestIntervalOfTheMedian(t *testing.T) {
	for _, want := range []ratio.Estimate{
		{},
		{Rounds: 1, Low: 1, Median: 1, High: 1},
		{Rounds: 8, Low: 1, Median: 4.5, High: 8},
		{Rounds: 9, Low: 2, Median: 5, High: 8},
		{Rounds: 12, Low: 3, Median: 6.5, High: 10},
		{Rounds: 20, Low: 6, Median: 10.5, High: 15},
	} {
		var values []float64
		for v := want.Rounds; v > 0; v-- {
			values = append(values, float64(v))
		}
		if got := ratio.Of(values); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestPairedCancelsTheLoadOfARound(t *testing.T) {
	got := ratio.Paired([]time.Duration{40, 500, 6000}, []time.Duration{100, 1000, 10000})
	if got.String() != "0.50 (0.40-0.60)" {
		t.Errorf("got %s", got)
	}
	for target, want := range map[float64]string{0.3: "missed", 0.55: "unclear", 0.6: "met"} {
		if verdict := got.Against(target); verdict != want {
			t.Errorf("against %v: got %s, want %s", target, verdict, want)
		}
	}
}
