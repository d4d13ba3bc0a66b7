package lab

import (
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

func (d Disk) addL4(i int) {
	d.PCI(Slot(i), Function{Vendor: "10de", Device: "27b8", Class: "030200", Subsystem: "10de:16ca", Driver: "nvidia"})
	d.Mknod(fmt.Sprint("/dev/nvidia", i), 62, i)
}

// NVIDIADriver installs and loads a version of the fake driver, in place of any other.
func (d Disk) NVIDIADriver(version string) {
	d.lab.t.Helper()
	tools.Need(d.lab.t, "gcc")
	library, err := nvidia.Library(d.lab.t.Context(), version)
	d.lab.check(err)
	const name = "libnvidia-ml.so."
	d.removeMatches(nvidia.LibraryDir + "/" + name + "*")
	d.Write(nvidia.LibraryDir+"/"+name+version, string(library), 0o755)
	d.Symlink(name+version, nvidia.LibraryDir+"/"+name+"1")
	d.Write("/usr/bin/nvidia-smi", nvidia.SMI, 0o755)
	d.Write("/sys/module/nvidia/version", version+"\n", 0o444)
	d.Mknod("/dev/nvidiactl", 62, 255)
	d.Mknod("/dev/nvidia-uvm", 63, 0)
}
