package recipe

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

func (i *Image) validate() error {
	assembles := len(i.Base)+len(i.Users)+len(i.Directories)+len(i.Files)+len(i.Env)+len(i.Labels)+
		len(i.Entrypoint)+len(i.Cmd)+len(i.User)+len(i.WorkingDir) > 0
	errs := []error{normalizePlatforms(i.Platforms), atKey("workingDir", checkAbsolute(i.WorkingDir))}
	switch {
	case !regexp.MustCompile(`^[a-z0-9]+([._-][a-z0-9]+)*$`).MatchString(i.Name) || len(i.Name) > maxName:
		err := fmt.Errorf("%q must have at most %d lower-case letters and digits, separated by '-', '_' or '.', and no registry or tag",
			i.Name, maxName)
		errs = append(errs, atKey("name", err))
	case i.Name == "accel-agent" || i.Name == "accel-packages":
		errs = append(errs, atKey("name", fmt.Errorf("the build adds an image called %s itself; choose another name", i.Name)))
	case len(i.From) > 0 && assembles:
		errs = append(errs, atKey("from", errors.New("such an image is taken as it is; to add files or settings, "+
			"use base instead of from")))
	case slices.ContainsFunc(i.From, func(s Source) bool { return s.Image == "scratch" }):
		errs = append(errs, atKey("from", errors.New("scratch is not an image that from can copy; write base: scratch, and add files")))
	case len(i.From) == 0 && len(i.Base) == 0:
		errs = append(errs, errors.New("an image needs from, to be taken as it is, or base, to be assembled (base: scratch is empty)"))
	}
	for _, name := range slices.Sorted(maps.Keys(i.Env)) {
		if name == "" || strings.Contains(name, "=") {
			errs = append(errs, atKey("env", atKey(name, errors.New("write a variable as NAME: value"))))
		}
	}
	return errors.Join(errs...)
}

func (s *Source) validate() error {
	if s.Image == "" {
		return errors.New("the image's name is empty")
	}
	return each("archives", s.Archives, func(pattern *string) error { return checkInputName(*pattern) })
}

func (f *File) validate() error {
	switch {
	case countSet(f.Path != "", f.Content != "", f.Link != "") != 1:
		return errors.New("a file needs exactly one of path, content and link")
	case f.Archive != "" && f.Path == "":
		return atKey("archive", errors.New("add path, to say what to take from it"))
	case f.Path == "" && strings.HasSuffix(f.To, "/"):
		return atKey("to", errors.New("add the file's name"))
	}
	return errors.Join(atKey("archive", checkInputName(f.Archive)), atKey("path", checkInputName(f.Path)), atKey("to", checkAbsolute(f.To)))
}

func (d *Directory) validate() error { return atKey("path", checkAbsolute(d.Path)) }

func (u *User) validate() error {
	errs := []error{atKey("home", checkAbsolute(u.Home)), atKey("shell", checkAbsolute(u.Shell))}
	if !regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}$`).MatchString(sample(u.Name)) {
		errs = append(errs, atKey("name", fmt.Errorf("%q must have at most 32 letters, digits, '-', '_' and '.'", u.Name)))
	}
	return errors.Join(errs...)
}

func (d *Download) validate() error {
	errs := []error{atKey("file", checkInputName(d.File))}
	if !strings.Contains(d.SHA256, "${") {
		d.SHA256 = strings.TrimPrefix(strings.ToLower(d.SHA256), "sha256:")
		if !regexp.MustCompile(`^([0-9a-f]{64})?$`).MatchString(d.SHA256) {
			errs = append(errs, atKey("sha256", errors.New("a checksum must have 64 hex digits, as sha256sum prints it")))
		}
	}
	switch {
	case strings.HasPrefix(d.URL, "http://") && d.SHA256 == "":
		errs = append(errs, atKey("url", errors.New("anyone on the network can change a plain-HTTP download; use https, or add sha256")))
	case !strings.HasPrefix(d.URL, "http://") && !strings.HasPrefix(d.URL, "https://") && !strings.HasPrefix(d.URL, "${"):
		errs = append(errs, atKey("url", errors.New("a URL must start with https:// or http://")))
	}
	return errors.Join(errs...)
}

// checkAbsolute accepts an empty path, and one that a variable starts: the build checks what that expands to.
func checkAbsolute(p string) error {
	switch {
	case p != "" && !strings.HasPrefix(p, "/") && !strings.HasPrefix(p, "${"):
		return fmt.Errorf("%q must start with /", p)
	case slices.Contains(strings.Split(p, "/"), ".."):
		return fmt.Errorf("%q must not have .. in it", p)
	}
	return nil
}

func checkInputName(name string) error {
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return fmt.Errorf("%q leaves its folder; a recipe reads only what is beside it and under --inputs", name)
	}
	if strings.Contains(name, `\`) {
		return fmt.Errorf(`%q has a \; separate folders with /`, name)
	}
	if _, err := path.Match(sample(name), ""); err != nil {
		return fmt.Errorf("%q is not a pattern; write [[] for a literal [", name)
	}
	return nil
}
