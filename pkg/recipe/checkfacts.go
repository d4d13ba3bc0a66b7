package recipe

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// isLiteral reports whether a condition's test stands for exactly its own text.
func isLiteral(test string) bool {
	return test != "" && !strings.HasSuffix(test, "*") && !strings.Contains(test, "${")
}

// normalizeFactTests writes a condition's texts the way that the planner writes the fact, so that they compare equal.
// It refuses a text that the fact can never be, because that rule would never act and nobody would be told.
func (r *Recipe) normalizeFactTests(fact string, tests Strings) error {
	for i := range tests {
		if !isLiteral(tests[i]) {
			continue
		}
		if err := r.normalizeFact(fact, &tests[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recipe) normalizeFact(fact string, test *string) error {
	switch fact {
	case "device.id":
		return normalizeID(test)
	case "device.subsystem":
		return normalizePair(test)
	case "device.name":
		return oneOf(*test, namesOf(r.Devices, func(d Device) string { return d.Name })...)
	case "node.role":
		return oneOf(*test, "master", "worker")
	case "arch", "node.arch", "machine", "node.machine":
		platform, err := ParsePlatform(*test)
		if err != nil {
			return fmt.Errorf("%q is neither amd64 (x86_64) nor arm64 (aarch64)", *test)
		}
		*test = path.Base(platform)
		if strings.HasSuffix(fact, "machine") {
			*test = protocol.Machine(*test)
		}
	default:
		if strings.HasPrefix(fact, "cluster.") && fact != clusterVersion {
			is, err := strictyaml.ParseBool(*test)
			*test = strconv.FormatBool(is)
			return err
		}
	}
	return nil
}
