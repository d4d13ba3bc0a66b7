package display

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// History prints a bundle's revisions, one in each row.
func History(w io.Writer, revisions []install.Revision) {
	fmt.Fprintln(w, "REVISION\tTIME\tSTATE\tVERSION\tDIGEST\tKEY\tBY\tDETAIL")
	for i := range revisions {
		rev := &revisions[i]
		state, key := string(rev.State), ""
		if rev.Superseded && rev.State == install.RevisionDeployed {
			state = "superseded"
		}
		if rev.Verified {
			key = shortHex(rev.Key.String())
		}
		printRow(w, strconv.Itoa(rev.Number), rev.Time.Format(time.RFC3339), state, rev.Version,
			shortHex(rev.Digest.String()), key, rev.By, describeRevision(rev))
	}
}

func shortHex(digest string) string {
	_, hex, _ := strings.Cut(digest, ":")
	return fmt.Sprintf("%.12s", hex)
}

func describeRevision(rev *install.Revision) string {
	var parts []string
	if rev.Current {
		parts = append(parts, "current")
	}
	if len(rev.Adopted) > 0 {
		parts = append(parts, "adopted "+strings.Join(rev.Adopted, ", "))
	}
	if rev.RollbackTo != nil {
		parts = append(parts, fmt.Sprint("rollback to ", *rev.RollbackTo))
	}
	if rev.Selector != "" {
		parts = append(parts, "-l "+rev.Selector)
	}
	if rev.Inventory {
		parts = append(parts, "an inventory")
	}
	parts = append(parts, describeSettings(rev)...)
	for _, pool := range rev.Pools {
		own := describeSettings(&install.Revision{Values: pool.Values, Args: pool.Args, Resources: pool.Resources})
		parts = append(parts, strings.Join(append([]string{"pool " + pool.Name + " (" + pool.Selector + ")"}, own...), " "))
	}
	return strings.Join(parts, "; ")
}

// describeSettings writes a revision's values, and its overrides as the flags that gave them.
func describeSettings(rev *install.Revision) []string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(rev.Values)) {
		parts = append(parts, name+"="+rev.Values[name])
	}
	for _, workload := range slices.Sorted(maps.Keys(rev.Args)) {
		for _, arg := range rev.Args[workload] {
			parts = append(parts, "--arg "+workload+"="+arg)
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(rev.Resources)) {
		var settings []string
		resources := rev.Resources[workload]
		for side, list := range map[string]corev1.ResourceList{"requests": resources.Requests, "limits": resources.Limits} {
			for name, amount := range list {
				settings = append(settings, fmt.Sprintf("%s.%s=%s", side, name, &amount))
			}
		}
		slices.Sort(settings)
		parts = append(parts, "--resources "+workload+"="+strings.Join(settings, ","))
	}
	for _, t := range rev.Tolerations {
		parts = append(parts, "--toleration "+strings.TrimSuffix(strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+string(t.Effect), ":"))
	}
	for _, origin := range rev.Patches {
		parts = append(parts, "patch "+origin)
	}
	return parts
}
