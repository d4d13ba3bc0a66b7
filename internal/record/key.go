package record

import (
	"bytes"
	"encoding/pem"
	"fmt"
)

// SameKey reports whether two PEM texts hold one key.
func SameKey(a, b string) bool {
	first, _ := pem.Decode([]byte(a))
	second, _ := pem.Decode([]byte(b))
	return first != nil && second != nil && bytes.Equal(first.Bytes, second.Bytes)
}

// Verified reports whether the revision's bundle was found to be signed with its key.
func (r *Revision) Verified() bool { return r.Settings.Key != "" && !r.Settings.Unverified }

// CheckKey refuses a revision whose bundle was not verified with a key. With no key it accepts any.
func (r *Revision) CheckKey(key []byte) error {
	if len(key) == 0 || r.Verified() && SameKey(r.Settings.Key, string(key)) {
		return nil
	}
	return fmt.Errorf("%s %s was not verified with this key when it was installed: install the signed bundle, by its name and with --key",
		r.Content.Name(), r.Content.Lock.Version)
}
