package lab

import (
	"fmt"
	"strings"
)

// OS is what a node's os-release claims, as ID-VERSION_ID. Whatever it says,
// the node's programs are those of Debian 12, rpm among them.
type OS string

// Systems that tests often need. The zero value is Debian 12.
const (
	Ubuntu2204 OS = "ubuntu-22.04"
	Ubuntu2404 OS = "ubuntu-24.04"
	Rocky9     OS = "rocky-9.4"
)

func (o OS) release() string {
	id, version, _ := strings.Cut(string(o), "-")
	text := fmt.Sprintf("NAME=%[1]q\nPRETTY_NAME=%[2]q\nID=%[1]q\nVERSION_ID=%[3]q\n", id, id+" "+version, version)
	switch o {
	case Ubuntu2204:
		text += "ID_LIKE=debian\nVERSION_CODENAME=jammy\nUBUNTU_CODENAME=jammy\n"
	case Ubuntu2404:
		text += "ID_LIKE=debian\nVERSION_CODENAME=noble\nUBUNTU_CODENAME=noble\n"
	case Rocky9:
		text += "ID_LIKE=\"rhel centos fedora\"\nPLATFORM_ID=\"platform:el9\"\n"
	}
	return text
}
