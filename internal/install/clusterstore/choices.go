package clusterstore

// Choices returns the node, the port and the image that the store has.
func (s *Store) Choices() Options {
	return Options{Node: s.state.Node, Port: s.state.Port, Image: s.state.Image}
}
