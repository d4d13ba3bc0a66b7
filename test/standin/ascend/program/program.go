package program

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// banner stands for the licence text that comes before anything else from 26.1, even before the error about an unknown flag.
const banner = "Licence, line 1\nLicence, line 2\nLicence, line 3\nLicence, line 4\n\n"

// Program is one run of a stand-in.
type Program struct {
	// Release decides which flags exist.
	Release Release
	// Flags holds the flags that all the programs take. An unknown flag ends the run with status 2.
	Flags *flag.FlagSet

	name         string
	ranges       []intRange
	version      bool
	logFile      string
	healthz      bool
	healthzPort  *int
	resetTimeout *int
}

type intRange struct {
	name      string
	value     *int
	low, high int
}

// Main runs a stand-in. Like the real programs it exits with 0 when it cannot start.
func Main(name, logFile string, run func(context.Context, *Program) error) {
	release, err := OwnRelease()
	if err != nil {
		log.Fatal(err)
	}
	p := &Program{Release: release, Flags: flag.NewFlagSet(name, flag.ExitOnError), name: name}
	p.Flags.BoolVar(&p.version, "version", false, "")
	p.Flags.StringVar(&p.logFile, "logFile", logFile, "")
	p.Int("logLevel", 0, -1, 3)
	p.Int("maxAge", 7, 7, 700)
	p.Int("maxBackups", 30, 1, 180)
	if release.From(7, 2) && name != "ascend-operator" && name != "clusterd" {
		p.resetTimeout = p.Int("deviceResetTimeout", 600, 10, 600)
	}
	if release.From(26, 1) {
		fmt.Print(banner)
		p.Flags.BoolVar(&p.healthz, "enable-healthz", false, "")
		p.healthzPort = p.Int("healthz-address", 11251, 1025, 65535)
		p.Flags.String("tls-cert-file", "", "")
		p.Flags.String("tls-private-key-file", "", "")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, p); err != nil && !errors.Is(err, errVersionShown) {
		log.Print("[ERROR] ", err)
	}
}

// Int adds a flag whose range [Program.Start] checks.
func (p *Program) Int(name string, value, low, high int) *int {
	r := intRange{name, p.Flags.Int(name, value, ""), low, high}
	p.ranges = append(p.ranges, r)
	return r.value
}

var errVersionShown = errors.New("version shown")

// Start parses and checks the flags, opens the log and serves healthz.
func (p *Program) Start() error {
	if err := p.Flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	if p.version {
		fmt.Printf("%s version: v%s_linux-%s\n", p.name, p.Release, Machine(runtime.GOARCH))
		return errVersionShown
	}
	for _, r := range p.ranges {
		if *r.value < r.low || *r.value > r.high {
			return fmt.Errorf("%s %d is out of range [%d, %d]", r.name, *r.value, r.low, r.high)
		}
	}
	if err := p.openLog(); err != nil {
		return fmt.Errorf("hwlog init failed: %w", err)
	}
	log.Printf("%s v%s starting with %q", p.name, p.Release, os.Args[1:])
	if p.healthz {
		go func() {
			log.Print(Serve(fmt.Sprintf(":%d", *p.healthzPort), func(http.ResponseWriter, *http.Request) {}))
		}()
	}
	return nil
}

func (p *Program) openLog() error {
	dir := filepath.Dir(p.logFile)
	if err := errors.Join(NoSymlink(dir), os.Chmod(dir, 0o750)); err != nil {
		return err
	}
	file, err := os.OpenFile(p.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	log.SetOutput(io.MultiWriter(os.Stdout, file))
	return nil
}

// Serve answers HTTP requests until it fails.
func Serve(address string, handler http.HandlerFunc) error {
	return (&http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe()
}

// Machine gives an architecture's name as uname -m and the vendor's files have it.
func Machine(arch string) string {
	if arch == "arm64" {
		return "aarch64"
	}
	return "x86_64"
}

// NoSymlink fails if the path is missing or passes through a symbolic link.
func NoSymlink(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil && resolved != path {
		return fmt.Errorf("%s: can't support symlinks", path)
	}
	return err
}
