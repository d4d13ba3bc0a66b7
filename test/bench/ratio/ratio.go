// Package ratio gives the benchmarks one way to state a figure with its spread.
package ratio

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

// risk is the chance that the true median lies outside an [Estimate]'s interval.
const risk = 0.05

// Estimate is a median with its confidence interval of 95%. The interval comes from the sign test, which assumes nothing
// about how the rounds are distributed. Up to eight rounds, it is their whole range; below six, that gives less than 95%.
type Estimate struct {
	Median, Low, High float64
	Rounds            int
}

// Paired divides each round of ours by the same round of theirs. Runs that follow each other share
// the machine's load, so the ratios of pairs vary less than the times do.
func Paired(ours, theirs []time.Duration) Estimate {
	ratios := make([]float64, min(len(ours), len(theirs)))
	for i := range ratios {
		ratios[i] = float64(ours[i]) / float64(theirs[i])
	}
	return Of(ratios)
}

// Seconds estimates the median of some times.
func Seconds(times []time.Duration) Estimate {
	seconds := make([]float64, len(times))
	for i, t := range times {
		seconds[i] = t.Seconds()
	}
	return Of(seconds)
}

// Of estimates the median of some values.
func Of(values []float64) Estimate {
	n := len(values)
	if n == 0 {
		return Estimate{}
	}
	sorted := slices.Sorted(slices.Values(values))
	out := outliers(n)
	return Estimate{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Low: sorted[out], High: sorted[n-1-out], Rounds: n}
}

// outliers returns how many of n values the interval leaves out at each end. The number of values
// below the true median has a binomial distribution.
func outliers(n int) int {
	term := math.Pow(0.5, float64(n))
	for k, tail := 0, term; ; k++ {
		term *= float64(n-k) / float64(k+1)
		tail += term
		if tail > risk/2 || k >= (n-1)/2 {
			return k
		}
	}
}

// String returns the median and its interval, as in "0.93 (0.91-0.96)".
func (e Estimate) String() string { return fmt.Sprintf("%.2f (%.2f-%.2f)", e.Median, e.Low, e.High) }

// Against says whether the figure is at most the target: "met", "missed", or "unclear" if the interval includes the target.
func (e Estimate) Against(target float64) string {
	switch {
	case e.High <= target:
		return "met"
	case e.Low > target:
		return "missed"
	}
	return "unclear"
}

// Report adds the median and its interval to the benchmark's result line. The unit has no spaces.
func (e Estimate) Report(b *testing.B, unit string) {
	b.ReportMetric(e.Median, unit)
	b.ReportMetric(e.Low, unit+"-low")
	b.ReportMetric(e.High, unit+"-high")
}
