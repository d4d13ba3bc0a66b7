package runtimestep_test

import (
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func TestCDIIsOnOnlyOnceContainerdRunsWithIt(t *testing.T) {
	simulate(t, containerd17, files{configTOML: ownConfig}, func(n *node) {
		observe := func() protocol.Runtime {
			s := n.step(nil)
			s.Observe(n.t.Context())
			return s.Facts.Runtime
		}
		n.write(files{configTOML: ownConfig + "[" + cri + "]\nenable_cdi = true\n"})
		if r := observe(); r.CDI != protocol.CDIOff || !strings.HasPrefix(r.CDIAdvice, "restart containerd") || r.DefaultProgram != "runc" {
			n.t.Errorf("before the restart, got %+v", r)
		}
		n.expect(n.apply(protocol.RuntimeStep{CDI: true}), changed, `"active":true`)
		n.wantRestarts(1)
		if r := observe(); r.CDI != protocol.CDIOn || r.CDIAdvice != "" {
			n.t.Errorf("after the restart, got %+v", r)
		}
	})
}
