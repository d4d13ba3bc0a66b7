package recipe

// Value is a setting that users give with --set.
type Value struct {
	// Name is the key for --set and the variable's name.
	Name string `json:"name" scope:"literal"`
	// Type is string, bool, int, list (a,b) or map (k=v,k=v).
	Type ValueType `json:"type" scope:"literal"`
	// Stage is when the value can be set: build or install.
	Stage Stage `json:"stage" scope:"literal"`
	// Description says what the value means.
	Description string `json:"description" scope:"literal"`
	// Default applies when the value is not set and none of Defaults holds.
	// In a built bundle, a build value's Default is what the build used.
	Default Strings `json:"default,omitempty" scope:"install" recipe:"setting"`
	// Defaults are conditional defaults; the first that holds is used.
	Defaults []ConditionalDefault `json:"defaults,omitempty" scope:"install"`
	// Detect lists names of inputs in which ${<this value>} stands for the
	// setting. A build value that is not set is read from the inputs that fit.
	Detect Strings `json:"detect,omitempty" scope:"platform"`
	// Choices, if given, are the only accepted settings.
	Choices Strings `json:"choices,omitempty" scope:"literal"`
	// AtLeast, if given, is the oldest version that is accepted as a setting.
	AtLeast string `json:"atLeast,omitempty" scope:"literal" since:"1"`
	// Caution says what a change of the value does to users. The plan and the report of such a change print it.
	Caution string `json:"caution,omitempty" scope:"literal" since:"1"`
	// Part makes the value the switch of an optional part, which a bundle holds only if its files are among the inputs.
	Part *Part `json:"part,omitempty" scope:"platform" since:"1"`
}

// ConditionalDefault is a default that depends on earlier values or on cluster facts.
type ConditionalDefault struct {
	// When selects this default.
	When Condition `json:"when"`
	// Value is the default.
	Value Strings `json:"value" recipe:"setting"`
}

// ValueType is the type of a [Value].
type ValueType string

// The value types.
const (
	TypeString ValueType = "string"
	TypeBool   ValueType = "bool"
	TypeInt    ValueType = "int"
	TypeList   ValueType = "list"
	TypeMap    ValueType = "map"
)

// Stage is the moment at which a [Value] takes effect.
type Stage string

// The stages.
const (
	StageBuild   Stage = "build"
	StageInstall Stage = "install"
)
