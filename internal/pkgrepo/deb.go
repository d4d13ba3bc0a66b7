package pkgrepo

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"pault.ag/go/debian/deb"
	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

func parseDeb(file *io.SectionReader) (*candidate, error) {
	if err := checkDebSizes(file); err != nil {
		return nil, err
	}
	archive, err := deb.Load(file, "")
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	// A download that was given its full size beforehand, and then cut, shows only in the payload.
	for err == nil {
		_, err = archive.Data.Next()
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return debCandidate(archive.Control.Values)
}

// checkDebSizes makes sure that each member lies inside the file. On a negative size, deb.Load never returns.
func checkDebSizes(file *io.SectionReader) error {
	archive, err := deb.LoadAr(file)
	if err != nil {
		return err
	}
	for {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, start, _ := member.Data.Outer(); member.Size < 0 || start+member.Size > file.Size() {
			return fmt.Errorf("its member %q is cut short", member.Name)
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
	if field = strings.Join(strings.Fields(field), " "); field == "" {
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
