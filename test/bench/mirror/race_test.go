package mirror_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/bench/ratio"
)

var rounds = flag.Int("rounds", 0, "how often each tool does each piece of work (default: as each benchmark chooses)")

// class groups the contestants of which only the fastest counts.
type class string

const (
	own         class = "kubectl accel"
	floor       class = "the floor"
	hashedFloor class = "the floor with SHA-256"
	peers       class = "the fastest peer"
	raisedPeers class = "the fastest peer at concurrency 16"
)

// contestant is one way to do a piece of work.
type contestant struct {
	name  string
	class class
	run   func(context.Context, *track, lap) (cpu time.Duration, err error)
	// writes names the file or folder that it makes, unless it writes to the registry.
	writes           string
	copiesSignatures bool
	// stays keeps it in the race when it is behind.
	stays bool
	// aside limits it to two rounds, because no target rests on it.
	aside bool
	// isBare marks one that runs inside the benchmark's process, and copies only blobs.
	isBare bool

	wall, cpu []time.Duration
}

// command returns a contestant that runs command lines, one after the other.
func command(name string, class class, lines ...string) *contestant {
	return &contestant{name: name, class: class, run: func(ctx context.Context, t *track, l lap) (total time.Duration, err error) {
		for _, line := range lines {
			cpu, err := t.execute(ctx, l, line)
			if err != nil {
				return 0, err
			}
			total += cpu
		}
		return total, nil
	}}
}

func (c *contestant) median() float64 { return ratio.Seconds(c.wall).Median }

// row is one figure of a race.
type row struct {
	name   string
	figure ratio.Estimate
	// target is 0 for a figure that has none.
	target float64
}

// race is the contestants at one piece of work. The first is kubectl accel.
type race struct {
	*track
	all, running []*contestant
}

// race has the contestants take turns, each with an empty destination. To save time, one that
// is clearly behind the fastest of its class drops out: by 30% after one round, by 15% after two, and so on down to 5%.
func (t *track) race(defaultRounds int, all ...*contestant) *race {
	r := &race{track: t, all: all, running: slices.Clone(all)}
	for round := range cmp.Or(*rounds, defaultRounds) {
		for turn := range r.running {
			c := r.running[(turn+round)%len(r.running)] // no one always goes first
			dest, stop := t.emptyRegistry()
			spent, err := t.copy(c, dest)
			stop()
			t.must(err)
			c.wall, c.cpu = append(c.wall, spent.wall), append(c.cpu, spent.cpu)
		}
		margin := 1 + max(0.05, 0.3/float64(round+1))
		r.running = slices.DeleteFunc(slices.Clone(r.running), func(c *contestant) bool {
			return c.aside && round > 0 && *rounds == 0 || !c.stays && c.median() > margin*r.fastest(c.class).median()
		})
	}
	return r
}

func (r *race) fastest(of class) *contestant {
	members := slices.DeleteFunc(slices.Clone(r.running), func(c *contestant) bool { return c.class != of })
	return slices.MinFunc(members, func(a, b *contestant) int { return cmp.Compare(a.median(), b.median()) })
}

// against compares our time with that of the fastest of a class.
func (r *race) against(of class, target float64) row {
	best := r.fastest(of)
	name := "against " + string(of)
	if best.name != string(of) {
		name += " (" + best.name + ")"
	}
	return row{name, ratio.Paired(r.all[0].wall, best.wall), target}
}

// bounds compares our time with each floor, and each floor with the fastest of a class. No tool gets below the latter.
func (r *race) bounds(of class) (rows []row) {
	for _, c := range r.all {
		if c.isBare {
			rows = append(rows, r.against(c.class, 0),
				row{"  that floor itself, against " + r.fastest(of).name, ratio.Paired(c.wall, r.fastest(of).wall), 0})
		}
	}
	return rows
}

// report prints each contestant's times, then the rows, and then how the floors bound a lead over the rival.
func (r *race) report(rival class, rows ...row) {
	rows = append(rows, r.bounds(rival)...)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%s: medians, with their confidence intervals of 95%%\nTOOL\tROUNDS\tSECONDS\tCPU SECONDS\n", r.b.Name())
	for _, c := range r.all {
		cpu := ratio.Seconds(c.cpu).String()
		if c.isBare {
			cpu = ""
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", c.name, len(c.wall), ratio.Seconds(c.wall), cpu)
	}
	fmt.Fprint(table, "\nKUBECTL ACCEL\tRATIO\tTARGET\n")
	for _, row := range rows {
		verdict := ""
		if row.target > 0 {
			verdict = fmt.Sprintf("%.2f, %s", row.target, row.figure.Against(row.target))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", row.name, row.figure, verdict)
	}
	r.must(table.Flush())
	r.b.ReportMetric(0, "ns/op")
	rows[0].figure.Report(r.b, "of-peer")
}
