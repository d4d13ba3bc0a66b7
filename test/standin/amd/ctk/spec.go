package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"

	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/gpu"
)

type spec struct {
	Version string   `json:"cdiVersion"`
	Kind    string   `json:"kind"`
	Devices []device `json:"devices"`
	Edits   edits    `json:"containerEdits"`
}

type device struct {
	Name  string `json:"name"`
	Edits edits  `json:"containerEdits"`
}

type edits struct {
	Nodes []node `json:"deviceNodes,omitempty"`
}

type node struct {
	Path        string `json:"path"`
	Type        string `json:"type"`
	Major       int    `json:"major,omitempty"`
	Minor       int    `json:"minor,omitempty"`
	FileMode    int    `json:"fileMode"`
	Permissions string `json:"permissions"`
	UID         int    `json:"uid"`
	GID         int    `json:"gid"`
}

// describe makes the spec for the host as it is now.
func describe() (spec, error) {
	gpus, err := gpu.Find()
	if err != nil {
		return spec{}, err
	}
	s := spec{Version: "0.6.0", Kind: "amd.com/gpu"}
	kfd := stat("/dev/kfd")
	var all []node
	for i, g := range slices.DeleteFunc(gpus, func(g gpu.GPU) bool { return g.Properties == nil }) {
		var own []node
		for _, path := range g.Nodes {
			own = append(own, stat(path))
		}
		all = append(all, own...)
		s.Devices = append(s.Devices, device{strconv.Itoa(i), edits{append(own, kfd)}})
	}
	s.Devices = append(s.Devices, device{"all", edits{append(all, kfd)}})
	return s, nil
}

// stat runs the external program, as the real one does, and like it leaves zeros where that fails.
func stat(path string) node {
	n := node{Path: path, Type: "c", Permissions: "rwm"}
	if out, err := exec.CommandContext(context.Background(), "stat", "-c", "%t %T %a %g", path).Output(); err == nil {
		_, _ = fmt.Sscanf(string(out), "%x %x %o %d", &n.Major, &n.Minor, &n.FileMode, &n.GID)
	}
	return n
}
