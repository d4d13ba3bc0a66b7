package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// chooseKey returns the key that this bundle and later ones must be signed with.
func chooseKey(remembered string, opts *Options) (string, error) {
	switch {
	case opts.DropKey || remembered == "":
		return string(opts.PublicKey), nil
	case len(opts.PublicKey) > 0 && !record.SameKey(remembered, string(opts.PublicKey)):
		return "", errors.New("the key differs from the one that the installed bundle was verified with; add --drop-key to change it on purpose")
	}
	return remembered, nil
}

// checkRememberedKey holds a bundle to the key that an earlier one was installed with.
func checkRememberedKey(ctx context.Context, b *bundle.Bundle, key string, opts *Options) error {
	if b == nil || key == "" || len(opts.PublicKey) > 0 {
		return nil
	}
	// b.Location is pinned to the digest that we have read.
	verified, err := bundle.Open(ctx, b.Location, bundle.OpenOptions{Registry: opts.Registry, PublicKey: []byte(key)})
	if err != nil {
		return fmt.Errorf("%s was installed with a key, and this bundle must be signed with that key too (--drop-key forgets it): %w",
			b.Recipe.Name, err)
	}
	return verified.Close()
}

// checkInstalled holds an installed bundle to the key in opts. Its signature is
// looked for in the registry, unless the revision was verified with that key already.
func checkInstalled(ctx context.Context, rev *record.Revision, opts *Options) error {
	refusal := rev.CheckKey(opts.PublicKey)
	// A bundle in the store is verified when it is installed from its file.
	if refusal == nil || rev.Settings.Source.InCluster {
		return refusal
	}
	b, err := source.Open(ctx, rev, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
	if err != nil {
		return fmt.Errorf("revision %d of %s is not yet verified with this key: %w", rev.Number, rev.Content.Name(), err)
	}
	return b.Close()
}
