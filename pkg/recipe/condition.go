package recipe

// Vars holds the variables that conditions and substitution see. A bare name
// is a value or a built-in (version, arch, machine); a dotted name is a fact.
// A variable has no, one or several elements; a map value has one "k=v" each.
type Vars map[string][]string

// Condition holds when any of its clauses does; an empty one always holds.
// A recipe writes one clause as a mapping, and several as a list of mappings.
type Condition []Clause

// Clause holds when every variable that it names matches.
type Clause map[string]Match

// Match tests one variable. A recipe may write a scalar or a list in its
// place, which stands for In. Every test that is given must pass.
type Match struct {
	// In passes when some element equals one of these. A trailing * matches any suffix.
	In Strings `json:"in,omitempty"`
	// NotIn passes when no element equals any of these. A trailing * matches any suffix.
	NotIn Strings `json:"notIn,omitempty"`
	// Exists tests whether the variable has an element that is not empty.
	Exists *bool `json:"exists,omitempty"`
	// AtLeast passes when the variable is this version or a later one.
	AtLeast string `json:"atLeast,omitempty"`
	// Below passes when the variable is a version before this one.
	Below string `json:"below,omitempty"`
}
