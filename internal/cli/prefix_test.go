package cli

import (
	"os"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

func TestMirrorAddsTheNameToAPrefixAndWarnsOfSubstitutes(t *testing.T) {
	d, host := newDesk(t), registrytest.Serve(t, server.Options{}, front.Quay())
	contents, err := packtest.Contents(packtest.Options{Docker: true, Layers: 1, Platforms: []string{"linux/amd64"}})
	d.must(err)
	d.pack("a.tar", contents)
	d.run("mirror a.tar "+host+"/accel/", 0, host+"/accel/example:1.0", "Warning: the registry refuses an OCI index")
	d.run("mirror a.tar oci://"+host+"/", 0, host+"/example:1.0")
	d.run("inspect "+host+"/accel/", 2, "is not a registry reference")

	d.run("mirror a.tar out/", 0)
	d.run("verify ./out", 0)
	d.must(os.Mkdir("out.d", 0o700))
	d.run("mirror a.tar out.d/", 2, "both a registry reference and a path")
}
