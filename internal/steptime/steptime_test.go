package steptime_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

func TestStepsThatOverlapEachGetOneLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steptime.Begin(t.Context(), "not asked for")()
		var out bytes.Buffer
		ctx := steptime.With(t.Context(), &out)
		endOuter := steptime.Begin(ctx, "outer")
		time.Sleep(250 * time.Millisecond)
		endInner := steptime.Begin(ctx, "inner")
		time.Sleep(2 * time.Second)
		endInner()
		endOuter()
		endOuter()
		want := "time: inner                              2.000s (from 0.250s)\n" +
			"time: outer                              2.250s (from 0.000s)\n"
		if out.String() != want {
			t.Errorf("got:\n%swant:\n%s", &out, want)
		}
	})
}
