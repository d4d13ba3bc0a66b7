// Package format finds the format version of what is stored: a bundle, a revision or a node record.
//
// A reader ignores the keys that it does not know, and refuses a version that it does not know. So a writer stamps the
// lowest version that covers what it uses: an older release then either understands all of it, or asks for an upgrade.
//
// A key that the first release lacks has a struct tag such as since:"2". One that an older release may safely drop has
// since:"1". Facts, probes and enum values that the first release lacks are listed in laterWords.
package format

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Newest is the highest version that this release reads and writes.
const Newest = 2

// words gives versions to texts that have a meaning of their own. Each is written in one of four ways:
//
//	"${amd.gfx}"         a fact
//	"Action=note"        a constant of a string type
//	"Recipe.Probes=amd"  a setting of a field that holds plain strings
//	"kubectl-accel.dev/x"  an annotation, in a manifest or a patch
type words map[string]int

// laterWords lists the words that version 1 lacks.
func laterWords() words {
	return words{
		"RuntimeWork=files":              2,
		"RuntimeWork=programs":           2,
		"RuntimeWork=edit":               2,
		"RuntimeWork=reload":             2,
		"RuntimeWork=restart":            2,
		"kubectl-accel.dev/editable":     2,
		"Step=restart":                   2,
		"WorkloadScope=cluster":          2,
		"Recipe.Probes=nvidia":           2,
		"${node.runtime.defaultProgram}": 2,
		"${node.os.packages}":            2,
		"${node.runtime.cdiDirs}":        2,
		"HostPackages.Systems=deb":       2,
		"HostPackages.Systems=rpm":       2,
		"PackageRepository.System=deb":   2,
		"PackageRepository.System=rpm":   2,
		"PackageRepository.Suites=/":     2,
		"PackageRepository.Suites=./":    2,
		"WorkloadScope=node":             2,
	}
}

// Of returns the lowest version that covers every key, fact, probe and enum value that stored uses.
func Of[T any](stored *T) int { return laterWords().version(reflect.ValueOf(stored), "") }

// version is [Of] for a value in the named field.
func (w words) version(v reflect.Value, field string) int {
	version := 1
	switch v.Kind() {
	case reflect.Pointer:
		return w.version(v.Elem(), field)
	case reflect.String:
		return max(w.factsIn(v.String()), w[field+"="+v.String()], w[v.Type().Name()+"="+v.String()])
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return w.factsIn(string(v.Bytes())) // A patch is stored as JSON text.
		}
		for _, element := range v.Seq2() {
			version = max(version, w.version(element, field))
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			if v.Type() == reflect.TypeFor[recipe.Clause]() {
				version = max(version, w["${"+key.String()+"}"])
			}
			version = max(version, w.version(element, field))
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() && !isEmpty(value) {
				since, _ := strconv.Atoi(f.Tag.Get("since")) // A key of version 1 has no tag.
				version = max(version, since, w.version(value, v.Type().Name()+"."+f.Name))
			}
		}
	default:
	}
	return version
}

// factsIn returns the version of the newest fact or annotation that text names.
func (w words) factsIn(text string) int {
	version := 1
	for word, since := range w {
		if !strings.Contains(word, "=") && strings.Contains(text, word) {
			version = max(version, since)
		}
	}
	return version
}

// isEmpty reports whether a field is left out of the stored JSON.
func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
