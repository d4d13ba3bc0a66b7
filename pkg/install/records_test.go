package install_test

import (
	"encoding/pem"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func (w *world) setRecord(node, text string) {
	w.Patch("Node", "", node, fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, record.NodeAnnotation(example), text))
}

func TestADamagedRecordStopsOnlyItsNode(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.setRecord("a", `"{"`)
		cure := "kubectl annotate node a " + record.NodeAnnotation(example) + "-"
		for _, c := range []struct {
			cmd    command
			serves string
		}{
			{w.discover("2.0", install.Options{}), "1.0"},
			{w.install("2.0", install.Options{}), "2.0"},
			{w.rollback(install.RollbackOptions{}), "1.0"},
		} {
			w.run(c.cmd).failsWith(install.ErrPartial).leaves("a", install.StateUnknown, "DamagedRecord").says(cure)
			w.wantServed("1.0", "a")
			w.wantServed(c.serves, "b")
		}
		w.runIdle(w.install("2.0", install.Options{Selector: new("kubernetes.io/hostname=a")})).fails(cure)
		w.run(w.install("2.0", install.Options{Selector: new("kubernetes.io/hostname=b")})).succeeds()

		w.setRecord("a", "null")
		w.run(w.reconcile(install.Options{AllNodes: true})).succeeds()
		w.wantServed("2.0", "a", "b")

		w.setRecord("a", `"[]"`)
		w.run(w.uninstall(purge())).succeeds().leaves("a", install.StateRemoved, "").says("its record was damaged")
		w.wantServed("", "a", "b")
		if steps := w.Machine("a").Steps; len(steps) > 0 {
			w.t.Errorf("the purge left %v", steps)
		}
	})
}

func TestARecordOfALaterReleaseIsKept(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		const newer = `{"formatVersion":99}`
		w.setRecord("a", strconv.Quote(newer))
		for _, r := range []*run{
			w.run(w.install("2.0", install.Options{})).failsWith(install.ErrPartial),
			w.runIdle(w.uninstall(install.UninstallOptions{})).fails("nothing was changed"),
		} {
			r.says("upgrade kubectl accel")
			if strings.Contains(r.String(), "annotate") || w.Get("Node", "", "a").GetAnnotations()[record.NodeAnnotation(example)] != newer {
				w.t.Errorf("the record is not kept\n%s", r)
			}
		}
	})
}

func TestTheHistorySaysWhatIsCurrentAndWhoMadeItWithWhichKey(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		key := w.sign("2.0", "3.0")
		w.given("1.0", install.Options{})
		w.given("2.0", install.Options{PublicKey: key})
		w.given("3.0", install.Options{Selector: new("kubernetes.io/hostname=a")})
		block, _ := pem.Decode(key)
		var got []string
		for _, rev := range w.history() {
			got = append(got, fmt.Sprint("current=", rev.Current, " superseded=", rev.Superseded, " key=", rev.Key == digest.FromBytes(block.Bytes)))
			if !strings.HasPrefix(rev.By, memcluster.User+" (") || !strings.Contains(rev.By, "@") {
				w.t.Errorf("revision %d is by %q", rev.Number, rev.By)
			}
		}
		// Node b still runs revision 2.
		want := []string{
			"current=false superseded=true key=false", "current=false superseded=false key=true", "current=true superseded=false key=true",
		}
		if !slices.Equal(got, want) {
			w.t.Errorf("got %q", got)
		}
	})
}
