package recipe

// Image is one image of the bundle: assembled on Base, or copied From elsewhere.
type Image struct {
	// Name is what the manifests call the image.
	Name string `json:"name"`
	// From is an image to take as it is.
	From string `json:"from,omitempty"`
}
