package lab

import "fmt"

// Reach returns the path by which this program reaches a file or a socket of the running node.
func (m *Machine) Reach(path string) string { return fmt.Sprintf("/proc/%d/root%s", m.init, path) }
