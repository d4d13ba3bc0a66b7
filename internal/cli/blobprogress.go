package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const (
	// notableBlobSize keeps configs and other crumbs from getting a line or a bar of their own.
	notableBlobSize = 1 << 20
	// heartbeat is the longest silence in a log while bytes move.
	heartbeat = 10 * time.Second
	// nameWidth leaves room for a bar and two sizes in 80 columns.
	nameWidth = 38
	maxBars   = 12
)

// blobProgress shows blobs as they move: bars on a terminal, plain lines elsewhere. It uses no colour.
type blobProgress struct {
	out io.Writer
	// verb starts the first line.
	verb     string
	terminal bool

	blobs, finished int
	size, done      int64
	offsets         map[digest.Digest]int64
	lastLine        time.Time

	display *mpb.Progress
	total   *mpb.Bar
	bars    map[digest.Digest]*mpb.Bar
}

func newBlobProgress(out io.Writer) *blobProgress {
	return &blobProgress{out: out, verb: "Copying", terminal: isTerminal(out)}
}

// isTerminal reports whether w can redraw its lines.
func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// update takes the events of one transfer after another, from one goroutine at a time.
func (v *blobProgress) update(e bundle.Event) {
	switch e.Kind {
	case bundle.EventPlanned:
		v.start(e)
	case bundle.EventWaiting:
		v.printf("%s\n", e.Reason)
	case bundle.EventMoving, bundle.EventDone, bundle.EventSkipped:
		v.done += e.Offset - v.offsets[e.Digest]
		v.offsets[e.Digest] = e.Offset
		if e.Kind != bundle.EventMoving {
			v.finished++
		}
		if v.display != nil {
			v.draw(e)
		} else {
			v.log(e)
		}
	}
}

func (v *blobProgress) start(e bundle.Event) {
	v.close()
	v.blobs, v.size, v.finished, v.done = e.Blobs, e.Size, 0, 0
	v.offsets, v.bars = map[digest.Digest]int64{}, map[digest.Digest]*mpb.Bar{}
	if e.Blobs == 0 {
		return
	}
	v.printf("%s %s, %s\n", v.verb, countOf(e.Blobs, "blob"), formatSize(e.Size))
	if v.terminal {
		v.display = mpb.New(mpb.WithOutput(v.out), mpb.WithAutoRefresh())
		v.total = v.addBar("total", e.Size, mpb.BarPriority(e.Blobs+1))
	}
}

func (v *blobProgress) printf(format string, args ...any) {
	out := v.out
	if v.display != nil {
		out = v.display // prints above the bars
	}
	fmt.Fprintf(out, format, args...)
	v.lastLine = time.Now()
}

func (v *blobProgress) log(e bundle.Event) {
	switch {
	case e.Kind == bundle.EventDone && e.Size >= notableBlobSize:
		v.printf("  [%d/%d] %s, %s\n", v.finished, v.blobs, e.Name, formatSize(e.Size))
	case time.Since(v.lastLine) >= heartbeat:
		v.printf("  %s of %s\n", formatSize(v.done), formatSize(v.size))
	}
}

func (v *blobProgress) draw(e bundle.Event) {
	v.total.SetCurrent(v.done)
	bar := v.bars[e.Digest]
	if bar == nil && e.Kind == bundle.EventMoving && e.Size >= notableBlobSize && len(v.bars) < maxBars {
		bar = v.addBar(e.Name, e.Size)
		v.bars[e.Digest] = bar
	}
	if bar == nil {
		return
	}
	if bar.SetCurrent(e.Offset); e.Kind != bundle.EventMoving {
		bar.Abort(true)
		delete(v.bars, e.Digest)
	}
}

// addBar makes a bar that does not end by itself, since a blob that is all sent may yet start over.
func (v *blobProgress) addBar(name string, size int64, options ...mpb.BarOption) *mpb.Bar {
	if runes := []rune(name); len(runes) > nameWidth {
		name = "..." + string(runes[len(runes)-nameWidth+3:]) // the end tells layers apart
	}
	bar := v.display.AddBar(0, append(options,
		mpb.PrependDecorators(decor.Name(name, decor.WC{W: nameWidth, C: decor.DindentRight})),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
			return fmt.Sprintf("%8s / %8s", formatSize(s.Current), formatSize(size))
		})),
	)...)
	bar.SetTotal(size, false)
	return bar
}

// close takes the bars down. Call it before printing anything else.
func (v *blobProgress) close() {
	if v.display == nil {
		return
	}
	for _, bar := range v.bars {
		bar.Abort(true)
	}
	v.total.Abort(true)
	v.display.Wait()
	v.display = nil
}
