package agent_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func TestALookoutEndsOnlyWhenTheFactsChange(t *testing.T) {
	n := newNode(t)
	// The plugin has the facts as a termination message gives them.
	surveyed, err := protocol.DecodeSummary(string(protocol.EncodeSummary(n.run(task(protocol.Survey, "example")))))
	must(t, err)
	lookout := task(protocol.Lookout, "example")
	lookout.Known = surveyed.Facts.Digest()
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan protocol.Summary, 1)
		go func() { ended <- node{n.Host, t}.run(lookout) }()
		time.Sleep(15*time.Minute + time.Second)
		if len(ended) > 0 {
			t.Fatalf("it ended with no change: %+v", <-ended)
		}
		must(t, os.Symlink("../../drivers/example", filepath.Join(n.Root, "sys/bus/pci/devices/0000:03:00.0/driver")))
		bound := time.Now()
		summary := <-ended
		if time.Since(bound) > protocol.LookoutPeriod || summary.Error != "" || summary.Facts.Cards[0].Driver != "example" {
			t.Errorf("after %s it ended with %+v", time.Since(bound), summary)
		}
	})
}
