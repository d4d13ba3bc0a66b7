package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

const maxSummarySize = 64 << 20

// readSummary reads the argument of --since: a bundle, or a file that holds what inspect printed about one.
func readSummary(ctx context.Context, arg string, opts bundle.RegistryOptions) (*bundle.Summary, error) {
	_, archive := blobstore.ArchivePath(arg)
	info, err := os.Stat(arg)
	if !archive && (err == nil && !info.IsDir() || strings.HasSuffix(arg, ".json")) {
		return readSummaryFile(arg)
	}
	loc, err := targets.ParseBundle(arg)
	if err != nil {
		return nil, err
	}
	return inspectBundle(ctx, loc, bundle.OpenOptions{Registry: opts})
}

func readSummaryFile(path string) (*bundle.Summary, error) {
	data, err := textfile.Read(path, maxSummarySize)
	if err != nil {
		return nil, err
	}
	var summary bundle.Summary
	// The YAML parser would read JSON too, but not its escaped slashes.
	err = json.Unmarshal(data, &summary)
	if err != nil && !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		if _, err := new(textfile.Budget).Documents(path, data); err != nil {
			return nil, fmt.Errorf("it is not the whole output of `kubectl accel inspect BUNDLE -o json`: %w", err)
		}
		err = yaml.Unmarshal(data, &summary)
	}
	if err == nil && (summary.Digest.Validate() != nil || len(summary.Blobs) == 0) {
		err = errors.New("it has no digest or no blobs")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not the whole output of `kubectl accel inspect BUNDLE -o json`: %w", path, err)
	}
	return &summary, nil
}
