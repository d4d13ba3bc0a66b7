package recipe

import (
	"io/fs"
	"reflect"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// MaxSize is the size in bytes of the largest recipe that [Parse] accepts.
const MaxSize = 1 << 20

func fileFormat() *strictyaml.Format {
	return &strictyaml.Format{
		Noun: "recipe", Start: "'kubectl accel init' writes a recipe to start from", APIVersion: APIVersion, Kind: Kind, MaxSize: MaxSize,
		Shorthand: map[reflect.Type]string{reflect.TypeFor[Match](): "in", reflect.TypeFor[Source](): "image"},
		Singles:   []reflect.Type{reflect.TypeFor[Condition](), reflect.TypeFor[Sources]()},
	}
}

// Parse reads and checks a recipe. Each line of its error reports one mistake,
// as "name:line: key: cause". Scalars are taken as they are written, so
// version: 1.10 is "1.10" and mode: 0550 is octal.
func Parse(name string, data []byte) (*Recipe, error) { return ParseIn(nil, name, data) }

// ParseIn is [Parse] for a recipe that may include files from its folder, beside.
func ParseIn(beside fs.FS, name string, data []byte) (*Recipe, error) {
	var r writtenRecipe
	d, err := strictyaml.Decode(fileFormat(), name, data, &r)
	if err != nil {
		return nil, err
	}
	include(d, &r, beside, name)
	if d.None() {
		check(&r, d.Mistakes)
	}
	if !d.None() {
		return nil, d.Err()
	}
	return &r.Recipe, nil
}
