package pkgrepo

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"pault.ag/go/debian/control"
	"pault.ag/go/debian/deb"
	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

func parseDeb(file *io.SectionReader) (*candidate, error) {
	// Read the payload too: some downloaders give a file its full size at once, so a cut shows only there.
	fields, err := ReadDeb(file, func(string, int64, io.Reader) error { return nil })
	if err != nil {
		return nil, err
	}
	return debCandidate(fields)
}

// ReadDeb visits the files of a Debian package, and returns its control fields.
// It unpacks the members itself, since deb.Load puts no limit on them.
func ReadDeb(file *io.SectionReader, visit Visitor) (map[string]string, error) {
	members, err := debMembers(file)
	if err != nil {
		return nil, err
	}
	var fields map[string]string
	err = eachEntry(members["control"], expansion.Small, func(name string, _ int64, content io.Reader) error {
		if name != "control" || fields != nil {
			return nil
		}
		reader, err := control.NewParagraphReader(newStanzaReader(content), nil)
		if err != nil {
			return err
		}
		stanza, err := reader.Next()
		if err == nil {
			fields = stanza.Values
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := eachEntry(members["data"], expansion.Large, visit); err != nil {
		return nil, err
	}
	if fields["Architecture"] == "" {
		return nil, errors.New("it has no control file that names an architecture")
	}
	return fields, nil
}

// debMembers returns the members by the first part of their names, and makes sure that each lies inside the file.
func debMembers(file *io.SectionReader) (map[string]*deb.ArEntry, error) {
	archive, err := deb.LoadAr(file)
	if err != nil {
		return nil, err
	}
	members := map[string]*deb.ArEntry{}
	for {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		_, start, _ := member.Data.Outer()
		if member.Size < 0 || start+member.Size > file.Size() {
			return nil, fmt.Errorf("its member %q is cut short", member.Name)
		}
		name, _, _ := strings.Cut(member.Name, ".")
		members[name] = member
	}
	for _, name := range []string{"debian-binary", "control", "data"} {
		if members[name] == nil {
			return nil, fmt.Errorf("it has no member %q", name)
		}
	}
	return members, nil
}

// eachEntry visits the entries of a member that is a tar. free is for [expansion.NewLimit].
func eachEntry(member *deb.ArEntry, free int64, visit Visitor) error {
	stream, err := unpack.Stream(member.Data, path.Ext(member.Name))
	if err != nil {
		return err
	}
	defer stream.Close()
	limit := expansion.NewLimit(member.Size, free)
	for entries := tar.NewReader(limit.Reader(stream)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := limit.Admit(header.Size); err != nil {
			return err
		}
		if err := visit(path.Clean(header.Name), header.Size, entries); err != nil {
			return err
		}
	}
}

// debCandidate reads the fields of a control file, or of a stanza in an apt index.
func debCandidate(fields map[string]string) (*candidate, error) {
	c := &candidate{format: formatDeb, name: fields["Package"], version: fields["Version"], arch: fields["Architecture"]}
	if c.name == "" {
		return nil, errors.New("a package has no name")
	}
	if _, err := version.Parse(c.version); err != nil {
		return nil, fmt.Errorf("version of %s: %w", c.name, err)
	}
	for _, field := range []string{"Pre-Depends", "Depends", "Provides"} {
		groups, err := debRelations(fields[field])
		if err != nil {
			return nil, fmt.Errorf("%s of %s: %w", field, c.name, err)
		}
		for _, group := range groups {
			if field == "Provides" {
				c.provides = append(c.provides, group...)
			} else {
				c.needs = append(c.needs, group)
			}
		}
	}
	return c, nil
}

func debRelations(field string) ([][]relation, error) {
	field = strings.Join(strings.Fields(field), " ")
	if field == "" {
		return nil, nil
	}
	parsed, err := dependency.Parse(field)
	if err != nil {
		return nil, err
	}
	var groups [][]relation
	for _, group := range parsed.Relations {
		var alternatives []relation
		for _, p := range group.Possibilities {
			r := relation{name: p.Name}
			if p.Version != nil {
				r.op, r.version = p.Version.Operator, p.Version.Number
			}
			alternatives = append(alternatives, r)
		}
		if len(alternatives) > 0 {
			groups = append(groups, alternatives)
		}
	}
	return groups, nil
}

// compareDeb orders versions as dpkg does. One that does not parse comes first.
func compareDeb(a, b string) int {
	parse := func(text string) version.Version {
		v, err := version.Parse(text)
		if err != nil {
			return version.Version{}
		}
		return v
	}
	return version.Compare(parse(a), parse(b))
}
