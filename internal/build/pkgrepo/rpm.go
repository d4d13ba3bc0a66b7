package pkgrepo

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sassoftware/go-rpmutils"
)

func parseRPM(file *io.SectionReader) (*candidate, error) {
	if err := checkRPMSizes(file); err != nil {
		return nil, err
	}
	// With no keys, Verify checks only the digests that the file carries.
	header, _, err := rpmutils.Verify(file, nil)
	if err != nil {
		return nil, err
	}
	id, err := header.GetNEVRA()
	if err != nil {
		return nil, err
	}
	c := &candidate{format: formatRPM, name: id.Name, version: rpmVersion(id.Epoch, id.Version, id.Release), arch: id.Arch}
	if !header.HasTag(rpmutils.SOURCERPM) {
		c.arch = "src"
	}
	needs, err := rpmRelations(header, rpmutils.REQUIRENAME, rpmutils.REQUIREFLAGS, rpmutils.REQUIREVERSION)
	if err != nil {
		return nil, err
	}
	for _, need := range needs {
		c.requireRPM(need)
	}
	if c.provides, err = rpmRelations(header, rpmutils.PROVIDENAME, rpmutils.PROVIDEFLAGS, rpmutils.PROVIDEVERSION); err != nil {
		return nil, err
	}
	if err := checkRPMPaths(header); err != nil {
		return nil, err
	}
	files, err := header.GetFiles()
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		c.provides = append(c.provides, relation{name: file.Name()})
	}
	return c, nil
}

// Limits on a header. The library may read all of it for each tag.
const (
	maxRPMTags   = 500
	maxRPMHeader = 64 << 20
)

// checkRPMPaths bounds the files' paths, each of which repeats the name of a folder that the header has once.
func checkRPMPaths(header *rpmutils.RpmHeader) error {
	// A package with no files has neither tag, and GetFiles reports damaged ones.
	folders, _ := header.GetStrings(rpmutils.DIRNAMES)
	indexes, _ := header.GetUint32s(rpmutils.DIRINDEXES)
	size := 0
	for _, i := range indexes {
		if int(i) < len(folders) {
			size += len(folders[i])
		}
	}
	if size > maxRPMHeader {
		return limitError(fmt.Sprintf("the paths of its files exceed the limit of %d MiB", maxRPMHeader>>20))
	}
	return nil
}

// checkRPMSizes makes sure that the file holds both its headers, since rpmutils allocates whatever they claim.
func checkRPMSizes(file *io.SectionReader) error {
	const leadSize, entrySize, alignment = 96, 16, 8
	offset := int64(leadSize)
	for range 2 {
		offset = (offset + alignment - 1) / alignment * alignment
		var intro struct{ Magic, Reserved, Entries, Size uint32 }
		size := int64(binary.Size(intro))
		err := binary.Read(io.NewSectionReader(file, offset, size), binary.BigEndian, &intro)
		offset += size + int64(intro.Entries)*entrySize + int64(intro.Size)
		if err != nil || offset > file.Size() {
			return errors.New("its header is missing or cut short")
		}
		if intro.Entries > maxRPMTags || intro.Size > maxRPMHeader {
			return limitError(fmt.Sprintf("its header exceeds the limit of %d tags or %d MiB", maxRPMTags, maxRPMHeader>>20))
		}
	}
	return nil
}

func rpmRelations(header *rpmutils.RpmHeader, nameTag, flagsTag, versionTag int) ([]relation, error) {
	if !header.HasTag(nameTag) {
		return nil, nil
	}
	names, nameErr := header.GetStrings(nameTag)
	flags, flagsErr := header.GetUint32s(flagsTag)
	versions, versionErr := header.GetStrings(versionTag)
	if errors.Join(nameErr, flagsErr, versionErr) != nil || len(flags) != len(names) || len(versions) != len(names) {
		return nil, errors.New("its dependencies are damaged")
	}
	relations := make([]relation, len(names))
	for i, name := range names {
		relations[i] = relation{name: name, version: versions[i]}
		if flags[i]&rpmutils.RPMSENSE_LESS != 0 {
			relations[i].op += "<"
		}
		if flags[i]&rpmutils.RPMSENSE_GREATER != 0 {
			relations[i].op += ">"
		}
		if flags[i]&rpmutils.RPMSENSE_EQUAL != 0 {
			relations[i].op += "="
		}
	}
	return relations, nil
}

// requireRPM adds a dependency. It leaves to the node's rpm the features of rpm
// itself, and boolean dependencies, which turn on what else is installed.
func (c *candidate) requireRPM(need relation) {
	if !strings.HasPrefix(need.name, "rpmlib(") && !strings.HasPrefix(need.name, "(") {
		c.needs = append(c.needs, []relation{need})
	}
}

func rpmVersion(epoch, version, release string) string {
	if epoch != "" && epoch != "0" {
		version = epoch + ":" + version
	}
	if release != "" {
		version += "-" + release
	}
	return version
}

// compareRPM orders versions as rpm does: releases count only if both have one.
func compareRPM(a, b string) int {
	epochA, a := splitEpoch(a)
	epochB, b := splitEpoch(b)
	versionA, releaseA, _ := strings.Cut(a, "-")
	versionB, releaseB, _ := strings.Cut(b, "-")
	order := cmp.Or(rpmutils.Vercmp(epochA, epochB), rpmutils.Vercmp(versionA, versionB))
	if order != 0 || releaseA == "" || releaseB == "" {
		return order
	}
	return rpmutils.Vercmp(releaseA, releaseB)
}
