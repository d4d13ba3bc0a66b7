package recipe

// Image is one image of the bundle: assembled on Base, or copied From elsewhere.
// Its strings and conditions see build values and version; all but When and
// From also see arch and machine.
type Image struct {
	// Name is what the manifests call the image. Images may share a name if their conditions leave only one.
	Name string `json:"name" scope:"literal"`
	// When selects the image.
	When Condition `json:"when,omitempty" scope:"build"`
	// Platforms limits the bundle's platforms for this image.
	Platforms Strings `json:"platforms,omitempty" scope:"build"`
	// From is an image to take as it is. It excludes every key below.
	From Sources `json:"from,omitempty" scope:"build"`
	// Base is the image to assemble on; scratch is the empty one.
	Base Sources `json:"base,omitempty" scope:"platform"`
	// Users are added to the base's /etc/passwd and /etc/group.
	Users []User `json:"users,omitempty" scope:"platform"`
	// Directories are made, or given this mode and owner where the base has them.
	Directories []Directory `json:"directories,omitempty" scope:"platform"`
	// Files are added in one layer.
	Files []File `json:"files,omitempty" scope:"platform"`
	// Env is set on top of the base's environment.
	Env map[string]string `json:"env,omitempty" scope:"platform"`
	// Entrypoint replaces the base's entrypoint and clears its command.
	Entrypoint Strings `json:"entrypoint,omitempty" scope:"platform"`
	// Cmd replaces the base's command.
	Cmd Strings `json:"cmd,omitempty" scope:"platform"`
	// User is who the program runs as.
	User string `json:"user,omitempty" scope:"platform"`
	// WorkingDir is where the program starts.
	WorkingDir string `json:"workingDir,omitempty" scope:"platform"`
	// Labels are set on top of the base's labels.
	Labels map[string]string `json:"labels,omitempty" scope:"platform"`
}

// Sources lists where an image may come from; the first whose condition holds
// is used. A recipe may write one entry alone, and a scalar in place of an entry.
type Sources []Source

// Source is an existing image.
type Source struct {
	// When selects the entry.
	When Condition `json:"when,omitempty"`
	// Image is a registry reference, or an input: a name that ends in .tar,
	// .tar.gz or .tgz, or a path that starts with ./ for an OCI layout folder.
	Image string `json:"image"`
	// Archives are patterns for inputs (docker save tars and OCI layouts) to look in first. If one of them holds Image, by tag and
	// platform, the image is not pulled.
	Archives Strings `json:"archives,omitempty"`
}

// File puts something into an image. It has exactly one of Path, Content and Link.
type File struct {
	// When selects the file.
	When Condition `json:"when,omitempty"`
	// Archive is the input, a zip or a tar, that holds Path.
	Archive string `json:"archive,omitempty"`
	// Path is a file, a folder or a pattern: in Archive, or else among the inputs.
	Path string `json:"path,omitempty"`
	// Content is the file's text.
	Content string `json:"content,omitempty"`
	// Link makes a symbolic link to this target.
	Link string `json:"link,omitempty"`
	// To is the absolute path in the image. With a trailing / it is the folder to put the files in.
	To string `json:"to"`
	// Mode defaults to 0755 for programs and scripts, and to 0644 for other files.
	Mode Mode `json:"mode,omitempty"`
	// UID is the owner; the default is root.
	UID int `json:"uid,omitempty"`
	// GID is the group; the default is root.
	GID int `json:"gid,omitempty"`
	// Optional lets Path match nothing. Archive must still exist.
	Optional bool `json:"optional,omitempty"`
	// Foreign allows programs for another platform than the image's, such as code that runs on the card.
	Foreign bool `json:"foreign,omitempty"`
}

// Directory is a folder in an image.
type Directory struct {
	// When selects the folder.
	When Condition `json:"when,omitempty"`
	// Path is absolute.
	Path string `json:"path"`
	// Mode defaults to 0755.
	Mode Mode `json:"mode,omitempty"`
	// UID is the owner; the default is root.
	UID int `json:"uid,omitempty"`
	// GID is the group; the default is root.
	GID int `json:"gid,omitempty"`
}

// User is an account in an image, with a group of the same name. Where the
// base has the account with these ids, only the home and shell given are changed.
type User struct {
	// When selects the user.
	When Condition `json:"when,omitempty"`
	// Name is the user's and the group's name.
	Name string `json:"name"`
	// UID is the user id.
	UID int `json:"uid"`
	// GID is the group id.
	GID int `json:"gid"`
	// Home is a home folder, made with mode 0750 if absent.
	Home string `json:"home,omitempty"`
	// Shell defaults to /usr/sbin/nologin.
	Shell string `json:"shell,omitempty"`
}

// Download says where to fetch an input that is not at hand. The first whose
// condition holds and whose File is the name wanted is used.
type Download struct {
	// When selects the entry. It sees build values, version, arch and machine.
	When Condition `json:"when,omitempty"`
	// File is the input's name, as an image's archive or path gives it.
	File string `json:"file"`
	// URL is where to fetch it. Plain HTTP needs SHA256.
	URL string `json:"url"`
	// SHA256 pins the content, in hex. It also applies to a copy among the inputs.
	SHA256 string `json:"sha256,omitempty"`
}
