package cluster

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALeaseIsYieldedOnlyToAnAttendedRun(t *testing.T) {
	for name, test := range map[string]struct {
		// cleanUp is how long the holder takes to let go once it is asked. attended is about the run that asks.
		cleanUp  time.Duration
		attended bool
		want     error
		within   time.Duration
	}{
		"a person waits for the clean-up":     {cleanUp: time.Minute, attended: true, within: time.Minute + 5*time.Second},
		"but not for ever":                    {cleanUp: time.Hour, attended: true, want: ErrBusy, within: yieldPatience + 5*time.Second},
		"another unattended run does not ask": {want: ErrBusy, within: 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, quiet := new(leaseServer), func(string) {}
				held, first, err := connect(t, server.serve).LockUntilWanted(t.Context(), "watcher", quiet)
				if err != nil {
					t.Fatal(err)
				}
				context.AfterFunc(held, func() {
					_ = Sleep(t.Context(), test.cleanUp)
					first.Unlock(context.WithoutCancel(t.Context()))
				})
				second := connect(t, server.serve)
				take := second.LockUntilWanted
				if test.attended {
					take = second.Lock
				}
				began := time.Now()
				_, lease, err := take(t.Context(), "other", quiet)
				if took := time.Since(began); !errors.Is(err, test.want) || took > test.within || err == nil && took < test.cleanUp {
					t.Errorf("after %s: %v, want %v within %s", took, err, test.want, test.within)
				}
				if yielded := errors.Is(context.Cause(held), ErrYielded); yielded != test.attended {
					t.Errorf("the holder's context has ended with %v", context.Cause(held))
				}
				if err == nil {
					lease.Unlock(t.Context())
				}
			})
		})
	}
}
