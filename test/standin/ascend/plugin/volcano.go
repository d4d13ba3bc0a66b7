//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/standin/apiserver"
)

// chosenByVolcano returns the chips of the oldest pod for which Volcano has chosen that many. The kubelet does not say whom it admits.
func chosenByVolcano(ctx context.Context, resource string, count int) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	const stamp = "predicate-time"
	pods, err := apiserver.List[apiserver.Pod](ctx, "/api/v1/pods?fieldSelector=status.phase=Pending,spec.nodeName="+os.Getenv("NODE_NAME"))
	pods = slices.DeleteFunc(pods, func(p apiserver.Pod) bool {
		return p.Metadata.Annotations[stamp] == "" || len(strings.Split(p.Metadata.Annotations[resource], ",")) != count
	})
	if len(pods) == 0 {
		err = errors.Join(errors.New("not get valid pod"), err)
		log.Print("[WARN] ", err)
		return nil, err
	}
	pod := slices.MinFunc(pods, func(a, b apiserver.Pod) int {
		return cmp.Compare(a.Metadata.Annotations[stamp], b.Metadata.Annotations[stamp])
	})
	var ids []string
	for chip := range strings.SplitSeq(pod.Metadata.Annotations[resource], ",") {
		_, number, _ := strings.Cut(chip, "-")
		ids = append(ids, idPrefix+number)
	}
	_, err = apiserver.Call(ctx, http.MethodPatch, pod.Path(), []byte(`{"metadata": {"annotations": {"`+stamp+`": null}}}`))
	return ids, err
}
