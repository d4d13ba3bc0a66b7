package recipe

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/nodelabel"
)

func (d *Device) validate() error {
	errs := []error{
		checkNodeLabels("labels", d.Labels),
		each("resource", d.Resource, func(resource *string) error {
			name := *resource
			if prefix, ok := strings.CutSuffix(name, "*"); ok {
				name = prefix + "0"
			}
			if !strings.Contains(name, "/") || checkLabelKey(name) != nil {
				return fmt.Errorf("%q is not a resource name, such as example.com/x1", *resource)
			}
			return nil
		}),
	}
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`).MatchString(d.Name) {
		errs = append(errs, atKey("name", fmt.Errorf("%q must have at most 63 letters, digits, '-', '_' and '.'", d.Name)))
	}
	errs = append(errs, each("nodes", d.Nodes, func(pattern *string) error {
		if _, err := path.Match(*pattern, ""); err != nil || !strings.HasPrefix(*pattern, "/dev/") {
			return fmt.Errorf("%q is not a pattern of device nodes, such as /dev/x1-[0-9]*", *pattern)
		}
		return nil
	}))
	return errors.Join(append(errs, atKey("units", checkCount(d.Units)), atKey("replicas", checkCount(d.Replicas)))...)
}

func checkCount(text string) error {
	_, err := strconv.ParseUint(sample(text), 10, 31)
	if err != nil && text != "" {
		return fmt.Errorf("%q is neither a whole number nor a ${variable}; there is no arithmetic", text)
	}
	return nil
}

func (p *PCI) validate() error {
	return errors.Join(
		atKey("vendor", normalizeID(&p.Vendor)),
		each("device", p.Device, normalizeID),
		each("except", p.Except, normalizeID),
		each("class", p.Class, func(class *string) error {
			digits, ok := hexDigits(*class)
			if !ok || len(digits)%2 != 0 || len(digits) > 6 {
				return fmt.Errorf("%q is not a PCI class, which has 2, 4 or 6 hex digits, such as 1200", *class)
			}
			*class = digits
			return nil
		}),
		each("subsystem", p.Subsystem, normalizePair),
	)
}

func normalizePair(pair *string) error {
	vendor, device, ok := strings.Cut(*pair, ":")
	if !ok || normalizeID(&vendor) != nil || normalizeID(&device) != nil {
		return fmt.Errorf("%q is not a pair of PCI ids, such as 19e5:3000", *pair)
	}
	*pair = vendor + ":" + device
	return nil
}

func normalizeID(id *string) error {
	digits, ok := hexDigits(*id)
	if !ok || len(digits) > 4 {
		return fmt.Errorf("%q is not a PCI id, which has 4 hex digits, as lspci -nn prints it", *id)
	}
	*id = strings.Repeat("0", 4-len(digits)) + digits
	return nil
}

func hexDigits(text string) (string, bool) {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	return digits, digits != "" && strings.Trim(digits, "0123456789abcdef") == ""
}

func (l *LabelRule) validate() error { return checkNodeLabels("set", l.Set) }

func checkNodeLabels(key string, labels map[string]string) error {
	errs := []error{checkLabels(key, labels)}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if nodelabel.Reserved(name) {
			err := errors.New("the label is reserved, since it places pods or makes the cluster trust a node; choose another")
			errs = append(errs, atKey(key, atKey(name, err)))
		}
	}
	return errors.Join(errs...)
}

func actions() []Action { return []Action{ActionNote, ActionSkip, ActionStop} }

func (c *Check) validate() error {
	return errors.Join(atKey("action", oneOf(c.Action, actions()...)), atKey("reason", checkWord(c.Reason)), c.checkScope())
}

func (d *Diagnosis) validate() error {
	return errors.Join(atKey("name", checkWord(d.Name)), each("log", d.Log, func(text *string) error {
		if *text == "" {
			return errors.New("empty text would match every log")
		}
		return nil
	}))
}

func checkWord(word string) error {
	if !regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`).MatchString(word) {
		return fmt.Errorf("%q must be one CamelCase word, such as NoDriver", word)
	}
	return nil
}

func (f *ClusterFact) validate() error {
	if f.Name == versionVar {
		return atKey("name", errors.New("cluster.version is built in; choose another name"))
	}
	if countSet(f.API != nil, f.Deployment != nil) != 1 {
		return errors.New("a cluster fact needs exactly one of api and deployment")
	}
	return nil
}

func (w *Workload) validate() error {
	return errors.Join(atKey("name", checkName(w.Name, maxName)), w.checkSources(), w.checkScope())
}

func (p *Patch) validate() error {
	return each("args", p.Args, func(arg *string) error {
		if name, _, _ := strings.Cut(*arg, "="); strings.HasPrefix(name, "-") && strings.Contains(name, " ") {
			return fmt.Errorf("%q would reach the program as one word; write -flag=value, and several flags as a list", *arg)
		}
		return nil
	})
}

func (p *Predecessor) validate() error {
	if len(p.PodLabels) == 0 && p.Container == "" {
		return atKey("podLabels", errors.New("with no label and no container, every DaemonSet would match"))
	}
	errs := []error{checkLabels("podLabels", p.PodLabels), checkContainer(p.Container)}
	if p.Switch != "" {
		errs = append(errs, checkNodeLabels("switch", map[string]string{p.Switch: "false"}))
	}
	return errors.Join(errs...)
}
