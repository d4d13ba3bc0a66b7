package lab

import (
	"fmt"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/nvidia"
)

// Card is a kind of made-up accelerator.
type Card string

// The cards. The zero value is none.
const (
	Ascend910B Card = "910B"
	Ascend910  Card = "910"
	Ascend310P Card = "310P"
	MI300X     Card = "MI300X"
	L4         Card = "L4"
	// ExampleX1 is the card of the made-up vendor in test/standin/example.
	ExampleX1 Card = "X1"
)

const (
	pciDevices  = "/sys/bus/pci/devices"
	kfdTopology = "/sys/class/kfd/kfd/topology/nodes"
	firstBus    = 3
)

// Function is a PCI function. Ids are hex digits, with no 0x.
type Function struct {
	Vendor, Device, Class string
	// Subsystem is vendor:device.
	Subsystem string
	// Driver is the kernel driver that is bound, if any.
	Driver string
}

// Slot returns the PCI address of a node's card, counted from 0.
func Slot(card int) string { return fmt.Sprintf("0000:%02x:00.0", firstBus+card) }

// PCI adds or replaces the function at an address such as 0000:81:00.0.
func (d Disk) PCI(slot string, f Function) {
	d.lab.t.Helper()
	dir := pciDevices + "/" + slot
	d.Remove(dir)
	if f.Subsystem == "" {
		f.Subsystem = "0000:0000"
	}
	subsystemVendor, subsystemDevice, _ := strings.Cut(f.Subsystem, ":")
	for name, id := range map[string]string{
		"vendor": f.Vendor, "device": f.Device, "class": f.Class,
		"subsystem_vendor": subsystemVendor, "subsystem_device": subsystemDevice,
	} {
		d.Write(dir+"/"+name, "0x"+id+"\n", 0o444)
	}
	if f.Driver != "" {
		d.Mkdir("/sys/bus/pci/drivers/" + f.Driver)
		d.Symlink("../../drivers/"+f.Driver, dir+"/driver")
	}
}

// Cards replaces all of the node's PCI functions by count cards, with their driver's files and device nodes.
func (d Disk) Cards(card Card, count int) {
	d.lab.t.Helper()
	d.removeCards()
	for i := range count {
		switch card {
		case Ascend910B:
			d.addAscend(i, "d802", "19e5:3000")
		case Ascend910:
			d.addAscend(i, "d801", "0200:0100")
		case Ascend310P:
			d.addAscend(i, "d500", "0200:0100")
		case MI300X:
			d.addMI300X(i)
		case L4:
			d.addL4(i)
		case ExampleX1:
			d.PCI(Slot(i), Function{Vendor: "1234", Device: "00a1", Class: "120000", Driver: "example"})
			d.Mknod(fmt.Sprint("/dev/example", i), 62, i)
		default:
			d.lab.t.Fatalf("lab: there is no card %q", card)
		}
	}
	switch card {
	case Ascend910B, Ascend910, Ascend310P:
		d.addAscendDriver(card)
	case L4:
		d.NVIDIADriver(nvidia.DriverVersion)
	case MI300X:
		d.Mknod("/dev/kfd", 60, 0)
		d.Write(kfdTopology+"/0/properties",
			"cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\n", 0o444)
		d.Write("/opt/rocm/.info/version", "7.1.1\n", 0o644)
	}
}

func (d Disk) removeCards() {
	for _, pattern := range []string{
		pciDevices + "/*", "/sys/module/amdgpu", "/sys/class/kfd", "/sys/class/drm", "/sys/devices/platform/*",
		"/dev/kfd", "/dev/dri", "/dev/davinci*", "/dev/devmm_svm", "/dev/hisi_hdc", "/dev/example*", "/dev/nvidia*", "/sys/module/nvidia",
	} {
		d.removeMatches(pattern)
	}
}

func (d Disk) addAscend(i int, device, subsystem string) {
	d.PCI(Slot(i), Function{Vendor: "19e5", Device: device, Class: "120000", Subsystem: subsystem, Driver: "devdrv_device_driver"})
	d.Mknod(fmt.Sprint("/dev/davinci", i), 62, i)
}

func (d Disk) addAscendDriver(card Card) {
	for minor, name := range []string{"davinci_manager", "devmm_svm", "hisi_hdc"} {
		d.Mknod("/dev/"+name, 63, minor)
	}
	for _, file := range ascend.DriverFiles(string(card)) {
		d.Write(file.Path, string(file.Data), file.Mode)
	}
}

func (d Disk) addMI300X(i int) {
	d.PCI(Slot(i), Function{Vendor: "1002", Device: "74a1", Class: "120000", Subsystem: "1002:74a1", Driver: "amdgpu"})
	bound, renderMinor := "/sys/module/amdgpu/drivers/pci:amdgpu/"+Slot(i), 128+i
	d.Write(bound+"/numa_node", "0\n", 0o444)
	for minor, name := range map[int]string{i: fmt.Sprint("card", i), renderMinor: fmt.Sprint("renderD", renderMinor)} {
		d.Mkdir(bound + "/drm/" + name)
		d.Mknod("/dev/dri/"+name, 61, minor)
	}
	d.Symlink("../../../bus/pci/devices/"+Slot(i), fmt.Sprintf("/sys/class/drm/card%d/device", i))
	d.Write(fmt.Sprintf("%s/%d/properties", kfdTopology, i+1), fmt.Sprintf(`cpu_cores_count 0
simd_count 1216
simd_per_cu 4
gfx_target_version 90402
vendor_id 4098
device_id 29857
location_id %d
domain 0
drm_render_minor %d
unique_id %d
`, (firstBus+i)<<8, renderMinor, 1000+i), 0o444)
}
