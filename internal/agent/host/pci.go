package host

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

const pciDevices = "/sys/bus/pci/devices"

// PCIFunction is one function on the node's PCI buses. Its ids are lower-case hex without 0x.
type PCIFunction struct {
	// Address is domain:bus:device.function, such as 0000:03:00.0.
	Address string
	Vendor  string
	Device  string
	// Class has six digits.
	Class string
	// Subsystem is vendor:device, or empty.
	Subsystem string
	// Driver is the kernel driver that is bound, if any.
	Driver string
	// Virtual marks a virtual function, which is a share of another card.
	Virtual bool
}

// Dir is the function's folder in sysfs.
func (f PCIFunction) Dir() string { return path.Join(pciDevices, f.Address) }

// PCIFunctions lists the functions of the vendors that wanted accepts, in address order.
// What it cannot read is an error, so that a card is never reported as absent by mistake.
func (h *Host) PCIFunctions(wanted func(vendor string) bool) ([]PCIFunction, error) {
	entries, err := h.ReadDir(pciDevices)
	if errors.Is(err, fs.ErrNotExist) && h.Exists("/sys/bus") {
		return nil, nil // a machine without PCI, such as a micro-VM
	}
	if err != nil {
		return nil, fmt.Errorf("reading the node's PCI devices: %w", err)
	}
	var functions []PCIFunction
	for _, entry := range entries {
		f := PCIFunction{Address: entry.Name()}
		err := h.readPCIFunction(&f, wanted)
		switch {
		case err != nil && !h.Exists(f.Dir()): // unplugged since the listing
		case err != nil:
			return nil, fmt.Errorf("reading PCI device %s: %w", f.Address, err)
		case wanted(f.Vendor):
			functions = append(functions, f)
		}
	}
	return functions, nil
}

func (h *Host) readPCIFunction(f *PCIFunction, wanted func(vendor string) bool) (err error) {
	id := func(name string) (string, error) {
		data, err := h.ReadFile(path.Join(f.Dir(), name))
		return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(data))), "0x"), err
	}
	f.Vendor, err = id("vendor")
	if err != nil || !wanted(f.Vendor) {
		return err
	}
	if f.Device, err = id("device"); err != nil {
		return err
	}
	if f.Class, err = id("class"); err != nil {
		return err
	}
	if vendor, err := id("subsystem_vendor"); err == nil {
		if device, err := id("subsystem_device"); err == nil {
			f.Subsystem = vendor + ":" + device
		}
	}
	if driver, err := h.Readlink(path.Join(f.Dir(), "driver")); err == nil {
		f.Driver = path.Base(driver)
	}
	_, err = h.Lstat(path.Join(f.Dir(), "physfn"))
	f.Virtual = err == nil
	return nil
}
