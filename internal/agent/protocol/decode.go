package protocol

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// maxCards bounds one count of PCI functions. A PCI domain has room for this many.
const maxCards = 1 << 16

// DecodeSummary reads a termination message, which may be anything. The summary
// that it returns is safe to print: it has no control characters, its ids are
// hex, and its paths are absolute and clean.
func DecodeSummary(message string) (Summary, error) {
	data, err := unpack(message)
	if err != nil {
		return Summary{}, err
	}
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil || head.Version < 1 {
		return Summary{}, unreadable(message)
	}
	if head.Version > Version {
		return Summary{}, fmt.Errorf("the agent's summary has version %d but this version of kubectl accel knows %d: upgrade kubectl accel",
			head.Version, Version)
	}
	var s Summary
	if err := json.Unmarshal(data, &s); err != nil {
		return Summary{}, unreadable(message)
	}
	if err := s.clean(); err != nil {
		return Summary{}, fmt.Errorf("the agent's summary is not valid: %w", err)
	}
	return s, nil
}

func unpack(message string) ([]byte, error) {
	if strings.TrimSpace(message) == "" {
		return nil, errors.New("the agent left no summary: see its pod's log")
	}
	if len(message) > MaxSummarySize {
		return nil, fmt.Errorf("the agent's summary has %d bytes and the limit is %d", len(message), MaxSummarySize)
	}
	packed, ok := strings.CutPrefix(message, packedPrefix)
	if !ok {
		return []byte(message), nil
	}
	deflated, err := base64.RawStdEncoding.DecodeString(packed)
	if err != nil {
		return nil, unreadable(message)
	}
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(deflated)), maxSummaryJSON+1))
	if err != nil {
		return nil, unreadable(message)
	}
	if len(data) > maxSummaryJSON {
		return nil, fmt.Errorf("the agent's summary unpacks to more than the limit of %d bytes", maxSummaryJSON)
	}
	return data, nil
}

func unreadable(message string) error {
	if strings.HasPrefix(message, "{") || strings.HasPrefix(message, packedPrefix) {
		return fmt.Errorf("the agent's summary is cut short or damaged (%d bytes): see its pod's log", len(message))
	}
	return fmt.Errorf("the agent left no summary, only this: %s", shorten(oneLine(message), 400))
}

func (s *Summary) clean() error {
	s.Error = oneLine(s.Error)
	for i, device := range s.Devices {
		s.Devices[i] = oneLine(device)
	}
	for i, name := range s.RuntimeSteps {
		s.RuntimeSteps[i] = oneLine(name)
	}
	for i := range s.Steps {
		step := &s.Steps[i]
		step.Name, step.Message = oneLine(step.Name), oneLine(step.Message)
		if err := step.Runtime.clean(); err != nil {
			return err
		}
		switch step.State {
		case StepOK, StepNeeded, StepChanged, StepKept, StepFailed:
		default:
			return fmt.Errorf("step %.64q has the unknown state %.64q", step.Name, step.State)
		}
	}
	s.Sockets.clean()
	if s.Facts == nil {
		return nil
	}
	return s.Facts.clean()
}

func (f *Facts) clean() error {
	r := &f.Runtime
	for _, text := range []*string{
		&f.OS.ID, &f.OS.Version, &f.OS.System, &f.OS.Packages,
		&r.Name, &r.Version, &r.Distribution, &r.CDI, &r.CDIAdvice, &r.CDIVersion, &r.DefaultProgram,
	} {
		*text = oneLine(*text)
	}
	for i, dir := range r.CDIDirs {
		r.CDIDirs[i] = oneLine(dir)
	}
	// These paths end up in hostPath volumes, so a bad one is refused: cleaning it would mount something else.
	for _, p := range []string{f.KubeletRoot, r.Socket, r.ContainerdSocket, r.Config} {
		if p != "" && !IsCleanPath(p) {
			return fmt.Errorf("%.200q is not a clean absolute path", p)
		}
	}
	for i := range f.Cards {
		c := &f.Cards[i]
		c.Driver = oneLine(c.Driver)
		ids := c.Vendor + c.Device + c.Class + strings.Replace(c.Subsystem, ":", "", 1)
		if len(ids) > 22 || strings.Trim(ids, "0123456789abcdef") != "" {
			return fmt.Errorf("%.64q are not PCI ids", []string{c.Vendor, c.Device, c.Class, c.Subsystem})
		}
		if c.Count < 1 || c.Count > maxCards {
			return fmt.Errorf("it counts %d cards of kind %s:%s", c.Count, c.Vendor, c.Device)
		}
	}
	for key, value := range f.Vendor {
		// A node must not override the plugin's own facts, or the recipe's values, whose names have no dot.
		vendor, _, dotted := strings.Cut(key, ".")
		if !dotted || key != oneLine(key) || vendor == "node" || vendor == "device" || vendor == "cluster" {
			return fmt.Errorf("%.64q is not the name of a vendor's fact", key)
		}
		f.Vendor[key] = oneLine(value)
	}
	return nil
}

// IsCleanPath reports whether a summary may hold p: an absolute path below /, in its shortest form, and printable.
func IsCleanPath(p string) bool {
	return p != "/" && path.IsAbs(p) && p == path.Clean(p) && p == oneLine(p)
}
