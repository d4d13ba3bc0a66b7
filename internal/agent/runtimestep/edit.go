package runtimestep

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

func set(key []string, value any) confedit.Setting { return confedit.Setting{Key: key, Value: value} }

func remove(key []string) confedit.Setting { return confedit.Setting{Key: key} }

// turnCDIOn returns the settings that do so, and notes them in e.
func (c config) turnCDIOn(e *journal.RuntimeEdit) []confedit.Setting {
	e.CDI, e.WasOff = true, c.files[0].table()[enableCDI] == false
	return []confedit.Setting{set([]string{enableCDI}, true)}
}

// addHandler returns the settings that add a handler, and notes them in e. The handler is a copy of the
// default one, and so has its cgroup driver, its snapshotter and whatever else the node's owner has set.
func (c config) addHandler(h protocol.RuntimeHandler, running daemon.State, e *journal.RuntimeEdit) (settings []confedit.Setting) {
	e.Added = h.Name
	if c.docker {
		return []confedit.Setting{set(c.programKey(h.Name), h.Program)}
	}
	merged := c.merged()
	shim := cmp.Or(running.Handlers[running.Default].Type, runcShim)
	if merged.Table(c.handlerKey()...) == nil {
		// In containerd 1, the first handler in a file takes the place of the built-in one.
		e.Base = runc
		settings = append(settings, set(c.handlerKey(runc, "runtime_type"), shim))
	}
	copied := confedit.Tree{}
	copied.Put(set(c.handlerKey(h.Name, "runtime_type"), shim))
	for _, s := range merged.Table(c.handlerKey(running.Default)...).Settings(c.handlerKey(h.Name)...) {
		if list, ok := s.Value.([]any); ok && len(list) > 0 || !ok && !reflect.ValueOf(s.Value).IsZero() {
			copied.Put(s)
		}
	}
	copied.Put(set(c.programKey(h.Name), h.Program))
	own := copied.Settings()
	// A table is best opened before those beneath it.
	slices.SortStableFunc(own, func(a, b confedit.Setting) int { return len(a.Key) - len(b.Key) })
	return append(settings, own...)
}

// makeDefault returns the setting that makes a handler the default, and notes it in e.
func (c config) makeDefault(name string, e *journal.RuntimeEdit) confedit.Setting {
	e.Default, e.WasDefault = name, c.files[0].table().Text(c.defaultKey()...)
	return set(c.defaultKey(), name)
}

// remains returns the part of an edit that the main file still holds.
func (c config) remains(e journal.RuntimeEdit) journal.RuntimeEdit {
	table := c.files[0].table()
	left := journal.RuntimeEdit{Config: e.Config}
	if table.Table(c.handlerKey(e.Added)...) != nil {
		left.Added, left.Base = e.Added, e.Base
	}
	if e.Default != "" && table.Text(c.defaultKey()...) == e.Default {
		left.Default, left.WasDefault = e.Default, e.WasDefault
	}
	if e.CDI && table[enableCDI] == true {
		left.CDI, left.WasOff = true, e.WasOff
	}
	return left
}

// undo returns the settings that take an edit out of a file, whatever else has changed in it.
func (c config) undo(e journal.RuntimeEdit) (settings []confedit.Setting) {
	e, table := c.remains(e), c.files[0].table()
	switch {
	case e.WasOff:
		settings = append(settings, set([]string{enableCDI}, false))
	case e.CDI:
		settings = append(settings, remove([]string{enableCDI}))
	}
	switch {
	case e.WasDefault != "" && e.WasDefault != e.Added:
		settings = append(settings, set(c.defaultKey(), e.WasDefault))
	case e.Default != "" || e.Added != "" && table.Text(c.defaultKey()...) == e.Added:
		settings = append(settings, remove(c.defaultKey()))
	}
	if e.Added == "" {
		return settings
	}
	settings = append(settings, remove(c.handlerKey(e.Added)))
	handlers := table.Table(c.handlerKey()...)
	switch {
	case c.docker && len(handlers) == 1:
		settings = append(settings, remove(c.handlerKey()))
	case e.Base != "" && len(handlers) == 2 && len(handlers.Table(e.Base).Settings()) == 1:
		settings = append(settings, remove(c.handlerKey(e.Base)))
	}
	return settings
}

// pin returns the settings that keep the runtime as it runs. Where someone has made the edit already and no more
// than the restart is left, the file itself would be no way back.
func (c config) pin(running daemon.State) (settings []confedit.Setting) {
	if !running.CDI && c.merged()[enableCDI] == true {
		settings = append(settings, set([]string{enableCDI}, false))
	}
	configured := c.state()
	next, known := configured.Handlers[running.Default]
	if !known {
		return settings
	}
	if configured.Default != running.Default {
		settings = append(settings, set(c.defaultKey(), running.Default))
	}
	now := running.Handlers[running.Default]
	if !c.docker && next.Program != now.Program {
		settings = append(settings, set(c.programKey(running.Default), now.Program))
	}
	if next.Type != "" && next.Type != now.Type {
		settings = append(settings, set(c.handlerKey(running.Default, "runtime_type"), now.Type))
	}
	return settings
}

// overrider returns the last import that would undo settings made in the main file, or else the main file.
func (c config) overrider(settings []confedit.Setting) configFile {
	for _, file := range slices.Backward(c.files[1:]) {
		table := file.table()
		overrides := func(s confedit.Setting) bool { return table.Get(s.Key...) != nil }
		// containerd 2.0 to 2.2 lose the main file's settings if an import has a later version.
		if table != nil && (!c.mergesKeys || file.version > c.files[0].version || slices.ContainsFunc(settings, overrides)) {
			return file
		}
	}
	return c.files[0]
}

// inWords describes settings as an edit to make by hand.
func (f configFile) inWords(settings []confedit.Setting) string {
	var parts []string
	tables := map[string][]string{}
	for _, s := range f.fromTop(settings) {
		table, name := s.Key[:len(s.Key)-1], s.Key[len(s.Key)-1]
		value, _ := json.Marshal(s.Value) // the value is from a parsed file, or a plain one
		switch {
		case s.Value == nil:
			parts = append(parts, "remove "+confedit.Name(s.Key))
		case f.version == 0:
			parts = append(parts, fmt.Sprintf("set %s to %s", confedit.Name(s.Key), value))
		default:
			header := confedit.Name(table)
			tables[header] = append(tables[header], fmt.Sprintf("'%s = %s'", confedit.Name([]string{name}), value))
		}
	}
	for _, header := range slices.Sorted(maps.Keys(tables)) {
		parts = append(parts, fmt.Sprintf("set %s under [%s]", strings.Join(tables[header], " and "), header))
	}
	if len(tables) > 0 {
		return strings.Join(parts, "; ") + " (add each header that the file lacks)"
	}
	return strings.Join(parts, "; ")
}
