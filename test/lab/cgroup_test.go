package lab

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestCgroupParents(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	for _, test := range []struct {
		name, own string
		tree      fstest.MapFS
		want      []string
	}{
		{
			name: "v1 nests under the caller in each hierarchy that is mounted",
			own:  "3:name=systemd:/a\n2:cpu,cpuacct:/b:c\n1:rdma:/\n0::/a\n",
			tree: fstest.MapFS{"systemd/tasks": file(""), "cpu,cpuacct/tasks": file(""), "unified/cgroup.procs": file("")},
			want: []string{"systemd/a", "cpu,cpuacct/b:c", "unified/a"},
		},
		{
			name: "v2 takes the nearest cgroup that passes the controllers on",
			own:  "0::/user.slice/session.scope\n",
			tree: fstest.MapFS{
				"cgroup.controllers":                              file("cpu memory pids"),
				"cgroup.subtree_control":                          file("cpu memory pids"),
				"user.slice/cgroup.subtree_control":               file("cpu io memory pids"),
				"user.slice/session.scope/cgroup.subtree_control": file(""),
			},
			want: []string{"user.slice"},
		},
		{
			name: "v2 with no such cgroup is an error",
			own:  "0::/\n",
			tree: fstest.MapFS{"cgroup.controllers": file("cpu memory pids"), "cgroup.subtree_control": file("memory")},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			root := t.TempDir()
			if err := os.CopyFS(root, test.tree); err != nil {
				t.Fatal(err)
			}
			for i, path := range test.want {
				test.want[i] = filepath.Join(root, path)
			}
			got, err := cgroupParents(root, test.own)
			if !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}
