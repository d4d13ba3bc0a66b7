package targets

import (
	"context"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// needsSignature reports whether a target was installed with a key that this run keeps.
func (in *Installer) needsSignature(ctx context.Context, t *Target) bool {
	// An error here mostly means that the recipe is not installed. Any other shows in the next step.
	history, err := in.Client.History(ctx, t.recipe.Name)
	return err == nil && history[len(history)-1].Key != "" && !in.Options.DropKey
}

// checkUnsignedAllowed refuses a recipe whose install needs a signature, before the work of building it.
func (in *Installer) checkUnsignedAllowed(ctx context.Context, builtins []*Target) error {
	for _, t := range builtins {
		if in.needsSignature(ctx, t) {
			return signedRefusal(t, &in.Options)
		}
	}
	if len(in.Options.PublicKey) > 0 {
		return argumentErrorf("--key checks a bundle's signature, but a bundle that install builds has none: build and sign it first")
	}
	return nil
}

// signedRefusal refuses to build a recipe that was installed with a key. It leads to the command that the user most likely meant.
func signedRefusal(t *Target, opts *install.Options) error {
	name := t.recipe.Name
	cause := fmt.Sprintf("%s was installed with a key, and 'install %[1]s' builds a new bundle, which has no signature", name)
	overrides := len(opts.Args)+len(opts.Resources)+len(opts.Tolerations)+len(opts.Patches) > 0
	rescopes := opts.AllNodes || opts.Selector != nil || opts.Inventory != nil
	switch {
	case len(t.buildValues) > 0:
		return fmt.Errorf("%s. To change a build value, you need a new bundle: build it with 'kubectl accel build %s --set ...', "+
			"sign it, and install that",
			cause, name)
	case len(t.installValues) > 0:
		return fmt.Errorf("%s. To change the installed bundle, run the same command without the name: 'kubectl accel install --set ...'",
			cause)
	case overrides || rescopes || opts.ResetValues || opts.ResetOverrides || opts.Repository != "":
		return fmt.Errorf("%s. To change the installed bundle, leave out the name, or give the signed bundle instead of the name", cause)
	}
	return fmt.Errorf("%s. 'kubectl accel install' runs the installed bundle again. To upgrade, build and sign a bundle, "+
		"and install that; to stop checking signatures, give --drop-key", cause)
}
