package step

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Account adds a user and its group, if absent. It never renumbers either:
// that would orphan every file that they own.
type Account protocol.Account

// Check implements [Handler].
func (a Account) Check(ctx context.Context, env *Env) (Status, error) {
	user, group, clash, err := a.inspect(ctx, env.Host)
	switch {
	case err != nil:
		return Status{}, err
	case clash != "":
		return Kept("%s; nothing was renumbered, and %s (%d:%d) was not set up", clash, a.Name, a.UID, a.GID), nil
	case user == nil:
		return Needed("user %s is missing", a.Name), nil
	case group == nil:
		return Needed("group %s is missing", a.Name), nil
	case env.unclaimed(journal.User, a.Name) || env.unclaimed(journal.Group, a.Name):
		return shared("account " + a.Name), nil
	}
	return OK(), nil
}

// Apply implements [Handler].
func (a Account) Apply(ctx context.Context, tx *Tx) (string, error) {
	user, group, _, err := a.inspect(ctx, tx.Host)
	if err != nil {
		return "", err
	}
	if err := errors.Join(tx.claim(journal.Group, a.Name), tx.claim(journal.User, a.Name)); err != nil {
		return "", err
	}
	if group == nil {
		e := tx.entry(journal.Group, a.Name)
		e.ID = a.GID
		if err := tx.change(ctx, func() error { return addGroup(ctx, tx.Host, a.Name, a.GID) }, e); err != nil {
			return "", err
		}
	}
	if user == nil {
		if err := a.addUser(ctx, tx); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("account %s (%d:%d) is in place", a.Name, a.UID, a.GID), nil
}

func (a Account) addUser(ctx context.Context, tx *Tx) error {
	home := "/nonexistent"
	if a.Home != "" {
		home = a.Home
		if err := tx.MkdirAll(ctx, home, host.Perm{Mode: 0o750, UID: a.UID, GID: a.GID}); err != nil {
			return err
		}
	}
	shell, err := tx.Host.LookPath("nologin")
	if err != nil {
		shell = "/bin/false"
	}
	e := tx.entry(journal.User, a.Name)
	e.ID, e.GID = a.UID, a.GID
	return tx.change(ctx, func() error {
		// A system account gets no mail box, no subordinate ids and no password that expires.
		_, err := tx.Host.Output(ctx, "useradd", "--system", "--no-create-home", "--no-log-init", "--uid", strconv.Itoa(a.UID),
			"--gid", strconv.Itoa(a.GID), "--home-dir", home, "--shell", shell, "--", a.Name)
		return err
	}, e)
}

func addGroup(ctx context.Context, h *host.Host, name string, gid int) error {
	_, err := h.Output(ctx, "groupadd", "--gid", strconv.Itoa(gid), "--", name)
	return err
}

// inspect finds the user and the group by name, and describes any clash of names or ids.
func (a Account) inspect(ctx context.Context, h *host.Host) (user, group *identity, clash string, err error) {
	find := func(kind journal.Kind, id int) *identity {
		named, nameErr := lookUp(ctx, h, kind, a.Name)
		numbered, idErr := lookUp(ctx, h, kind, strconv.Itoa(id))
		err = errors.Join(err, nameErr, idErr)
		switch {
		case named != nil && named.id != id:
			clash = fmt.Sprintf("%s %s has the id %d", kind, a.Name, named.id)
		case named == nil && numbered != nil:
			clash = fmt.Sprintf("the id %d belongs to %s %s", id, kind, numbered.name)
		}
		return named
	}
	group = find(journal.Group, a.GID)
	user = find(journal.User, a.UID)
	return user, group, clash, err
}

// identity is a user or a group.
type identity struct {
	name string
	id   int
}

// lookUp finds a user or group by name or number, or returns nil. It asks the
// node's own name service too, since an id may be taken in LDAP.
func lookUp(ctx context.Context, h *host.Host, kind journal.Kind, key string) (*identity, error) {
	database := "group"
	if kind == journal.User {
		database = "passwd"
	}
	data, err := h.ReadFile("/etc/" + database)
	if err != nil {
		return nil, err
	}
	if found := findIdentity(string(data), key); found != nil {
		return found, nil
	}
	if _, err := h.LookPath("getent"); err != nil {
		return nil, nil
	}
	const notFound = 2
	out, err := h.Output(ctx, "getent", database, key)
	if host.ExitCode(err) == notFound {
		return nil, nil
	}
	return findIdentity(out, key), err
}

func findIdentity(database, key string) *identity {
	for line := range strings.Lines(database) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || fields[0] != key && fields[2] != key {
			continue
		}
		if id, err := strconv.Atoi(fields[2]); err == nil {
			return &identity{name: fields[0], id: id}
		}
	}
	return nil
}

func (env *Env) undoAccount(ctx context.Context, e *journal.Entry) (kept string, err error) {
	current, err := lookUp(ctx, env.Host, e.Kind, e.Name)
	if err != nil {
		return "", err
	}
	if current != nil && current.id != e.ID {
		return fmt.Sprintf("%s %s was given another id after it was created", e.Kind, e.Name), nil
	}
	if current != nil {
		program := "groupdel"
		if e.Kind == journal.User {
			program = "userdel"
		}
		const inUse = 8 // the user runs a process, or the group is some user's own
		_, err := env.Host.Output(ctx, program, "--", e.Name)
		if host.ExitCode(err) == inUse {
			return fmt.Sprintf("%s %s is in use", e.Kind, e.Name), nil
		}
		if err != nil {
			return "", err
		}
	}
	if e.Kind == journal.Group || env.Journal.Find(journal.Group, e.Name) != nil {
		return "", nil
	}
	// userdel also removes the user's group. This group was there before us, so it is added again.
	if group, err := lookUp(ctx, env.Host, journal.Group, strconv.Itoa(e.GID)); err != nil || group != nil {
		return "", err
	}
	return "", addGroup(ctx, env.Host, e.Name, e.GID)
}
