package lab

import (
	"net"
	"os"
	"path/filepath"
)

// DaemonName names one of the lab's servers.
type DaemonName string

// The servers that every lab has.
const (
	Etcd           DaemonName = "etcd"
	APIServer      DaemonName = "apiserver"
	Controllers    DaemonName = "controllers"
	Scheduler      DaemonName = "scheduler"
	RegistryDaemon DaemonName = "registry"
)

// Daemon is a server that a test can stop and start. Its data is kept.
type Daemon struct {
	lab     *Lab
	name    DaemonName
	command []string
	// ready, if not nil, reports whether the server answers.
	ready   func() bool
	process *Process
}

// Daemon returns one of the lab's servers.
func (l *Lab) Daemon(name DaemonName) *Daemon {
	l.t.Helper()
	d, ok := l.daemons[name]
	if !ok {
		l.t.Fatalf("lab: there is no daemon %q", name)
	}
	return d
}

// addDaemon launches a server, and does not wait for it.
func (l *Lab) addDaemon(name DaemonName, ready func() bool, command ...string) *Daemon {
	d := &Daemon{lab: l, name: name, command: command, ready: ready}
	l.daemons[name] = d
	d.launch()
	l.t.Cleanup(d.Stop)
	return d
}

func (d *Daemon) logPath() string { return filepath.Join(d.lab.Dir, string(d.name)+".log") }

func (d *Daemon) launch() {
	log, err := os.OpenFile(d.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	d.lab.check(err)
	defer log.Close()
	cmd := d.lab.Command(d.command[0], d.command[1:]...)
	// distribution takes every REGISTRY_ variable for a setting, and no daemon needs any other.
	cmd.Env = []string{}
	cmd.Stdout, cmd.Stderr = log, log
	d.process = launch(d.lab.t, cmd)
}

func (d *Daemon) await() {
	d.lab.t.Helper()
	d.lab.Wait(string(d.name), func() bool {
		if d.process.Done() {
			d.lab.t.Fatalf("lab: %s has ended:\n%s", d.name, tailOfFile(d.logPath()))
		}
		return d.ready == nil || d.ready()
	})
}

// Stop kills the server.
func (d *Daemon) Stop() { d.process.Kill() }

// Start starts a stopped server, with any flags added for good, and waits until it answers.
func (d *Daemon) Start(flags ...string) {
	d.lab.t.Helper()
	d.command = append(d.command, flags...)
	d.launch()
	d.await()
}

// Restart is Stop and then Start.
func (d *Daemon) Restart(flags ...string) {
	d.lab.t.Helper()
	d.Stop()
	d.Start(flags...)
}

// Listening reports whether a TCP address takes connections.
func Listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}
