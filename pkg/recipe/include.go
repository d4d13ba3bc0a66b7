package recipe

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// maxIncludes bounds the files that one recipe includes.
const maxIncludes = 50

// include adds to r's lists the entries of the files that it includes, which lie in beside.
func include(d *strictyaml.Decoder, r *writtenRecipe, beside fs.FS, main string) {
	for i, name := range r.Include {
		var text []byte
		err := checkInputName(name)
		switch {
		case err != nil:
		case beside == nil:
			err = errors.New("the recipe was read without its folder")
		case i >= maxIncludes:
			err = fmt.Errorf("there are more than the limit of %d; merge some files", maxIncludes)
		case slices.Contains(r.Include[:i], name):
			err = fmt.Errorf("%s is listed twice; keep one", name)
		default:
			text, err = textfile.ReadFS(beside, path.Clean(name), MaxSize)
		}
		if err == nil {
			err = strictyaml.Include(d, filepath.Join(filepath.Dir(main), name), text, r)
		}
		if err != nil {
			d.At(strictyaml.Path("include").Index(i), err)
			return
		}
	}
}
