package install

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// chooseObjects returns the content with the site's own objects: those of the options, or else the remembered ones.
func chooseObjects(ctx context.Context, e *env, content *record.Content, opts *Options) (record.Content, error) {
	files := opts.Objects
	if latest := e.history().Latest(); latest != nil && files == nil && !opts.Complete {
		site := latest.Content.Site()
		if site == (record.Site{}) || latest.Content.Digest == content.Digest {
			return content.WithSite(site), nil
		}
		files = []File{{Name: fmt.Sprintf("the objects of revision %d", latest.Number), Data: site.YAML()}}
	}
	with, err := withObjects(content, files)
	if err != nil || len(files) == 0 {
		return with, err
	}
	return with, requireWorkloads(ctx, e, &with)
}

func withObjects(content *record.Content, files []File) (record.Content, error) {
	var all []*unstructured.Unstructured
	for _, file := range files {
		text, err := textfile.Decode(file.Data)
		if err != nil {
			return *content, fmt.Errorf("%s: %w", file.Name, err)
		}
		objects, err := render.ParseObjects(file.Name, text)
		if err != nil {
			return *content, err
		}
		all = append(all, objects...)
	}
	return render.WithObjects(content, all)
}
