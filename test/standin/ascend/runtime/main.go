//go:build linux

// Command runtime stands in for ascend-docker-runtime. It is a wrapper around
// runc that marks the environment of every container it starts.
package main

import (
	"bytes"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

func main() {
	if i := slices.Index(os.Args, "--bundle"); i >= 0 && i+1 < len(os.Args) {
		if err := mark(filepath.Join(os.Args[i+1], "config.json")); err != nil {
			log.Fatal(err)
		}
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(syscall.Exec(runc, append([]string{runc}, os.Args[1:]...), os.Environ()))
}

// mark relies on containerd's compact JSON, in which the process comes before any hook.
func mark(config string) error {
	spec, err := os.ReadFile(config)
	if err != nil {
		return err
	}
	return os.WriteFile(config, bytes.Replace(spec, []byte(`"env":["`), []byte(`"env":["ASCEND_DOCKER_RUNTIME=True","`), 1), 0o600)
}
