package registries_test

import (
	"net/http"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

const mib = 1 << 20

type fronts = []front.Front

func TestUploadsFitTheLimitsOnTheWay(t *testing.T) {
	t.Parallel()
	limit, cut, shortest := front.BodyLimit, front.CutAt, front.ShortestChunk
	noChunks := func(status int) front.Front {
		return front.Answering("^PATCH ", status, "UNSUPPORTED", "")
	}
	for name, c := range map[string]struct {
		size   int64
		fronts fronts
		fails  []string
	}{
		"413 after the body":            {size: mib, fronts: fronts{limit(300_000, false)}},
		"413 before the body":           {size: 3 * mib, fronts: fronts{limit(mib, true)}},
		"a cut at the limit":            {size: mib, fronts: fronts{cut(300_000, -1)}},
		"breaks, and 405 for chunks":    {size: mib, fronts: fronts{cut(600_000, 2), noChunks(http.StatusMethodNotAllowed)}},
		"breaks, and 403 for chunks":    {size: mib, fronts: fronts{cut(600_000, 2), noChunks(http.StatusForbidden)}},
		"breaks, and 500 for chunks":    {size: mib, fronts: fronts{cut(600_000, 2), noChunks(http.StatusInternalServerError)}},
		"breaks, and a minimum":         {size: mib, fronts: fronts{cut(900_000, -1), shortest(800_000, true)}},
		"breaks, and a hidden minimum":  {size: mib, fronts: fronts{cut(600_000, 2), shortest(800_000, false)}},
		"413, and a minimum just below": {size: mib, fronts: fronts{limit(700_000, false), shortest(600_000, true)}},
		"413, and GHCR's lower maximum": {size: 9 * mib, fronts: fronts{limit(8*mib, false), front.LongestChunk(4 * mib)}},
		"413, and a minimum that is more": {
			size: mib, fronts: fronts{limit(300_000, false), shortest(600_000, true)}, fails: []string{"client_max_body_size", "600000 bytes"},
		},
		"413, and no chunks": {
			size: mib, fronts: fronts{limit(300_000, false), noChunks(http.StatusNotImplemented)},
			fails: []string{"client_max_body_size", "does not accept chunks"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, dst := small(t, packtest.Options{LayerSize: c.size}), behind(t, c.fronts...)
			if c.fails != nil {
				wantError(t, tryPut(t, b, dst), c.fails...)
				return
			}
			put(t, b, dst)
			wantWhole(t, dst, b, nil)
		})
	}
}
