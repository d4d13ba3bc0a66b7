package podspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// WrongType words a JSON decoder's error about a field's type, for someone who wrote YAML. It returns nil for any other error.
func WrongType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return nil
	}
	switch kind := wrong.Type.Kind(); {
	case kind == reflect.String && (wrong.Value == "number" || wrong.Value == "bool"):
		return fmt.Errorf("%s must be text; put quotes around the %s", wrong.Field, wrong.Value)
	case kind == reflect.Bool:
		return fmt.Errorf("%s must be true or false, without quotes", wrong.Field)
	case kind == reflect.Int32, kind == reflect.Int64:
		return fmt.Errorf("%s must be a whole number that fits %s, without quotes", wrong.Field, kind)
	}
	return fmt.Errorf("%s cannot be of type %s; write it as %s", wrong.Field, wrong.Value, wrong.Type)
}
