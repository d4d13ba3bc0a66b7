package transfer

import "context"

// signSubstitutes writes the signatures of the substitutes that the registry holds, since pods name those.
func (r *run) signSubstitutes(ctx context.Context) error {
	substitutions := r.opts.Sink.Substitutions
	signatures, err := r.tree.SignSubstitutes(ctx, r.sink.Existing(), substitutions.Images())
	if err != nil || len(signatures) == 0 {
		return err
	}
	for _, p := range signatures {
		substitutions.MarkSigned(p.Subject)
	}
	return pass{run: r, lacks: r.sinkLacks}.copy(ctx, signatures)
}
