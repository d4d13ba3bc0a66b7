package adopt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func daemonSet(command ...string) *appsv1.DaemonSet {
	ds := new(appsv1.DaemonSet)
	ds.Spec.Template.Spec.Containers = []corev1.Container{{Command: command}}
	return ds
}

func script(text string) *appsv1.DaemonSet { return daemonSet("/bin/bash", "-c", "--", text) }

func TestCarry(t *testing.T) {
	rule := &recipe.Predecessor{Flags: []recipe.FlagRule{
		{Names: recipe.Strings{"gone"}, Drop: true},
		{Names: recipe.Strings{"volcanoType"}, Value: "volcano", Absent: "false"},
		{Names: recipe.Strings{"level", "file"}},
	}}
	twoContainers := daemonSet("plugin")
	twoContainers.Spec.Template.Spec.Containers = make([]corev1.Container, 2)
	for want, ds := range map[string]*appsv1.DaemonSet{
		"[] false":                        daemonSet(),
		"[-level=-1] true":                daemonSet("plugin", "-gone=true", "-level", "-1", "--volcanoType"),
		"[-level=0 -file=/a b] true":      script("umask 027;exec plugin -level=0 \\\n -volcanoType=1\n -file='/a b'"),
		"[-volcanoType=$(ON)]":            daemonSet("plugin", "-volcanoType=$(ON)"),
		"flag -new=1 is not known":        daemonSet("plugin", "-new=1"),
		`argument "stray" is not a flag`:  daemonSet("plugin", "-level=1", "stray"),
		`"plugin -level=$L" does more`:    script("plugin -level=$L"),
		`"modprobe x && plugin" does mor`: script("modprobe x && plugin"),
		`"/run.sh" does more`:             script("/run.sh"),
		"it has 2 containers":             twoContainers,
	} {
		vars := recipe.Vars{"volcano": {"true"}}
		carried, err := Carry(ds, rule, vars, nil)
		got := fmt.Sprint(carried.Args, " ", vars["volcano"][0])
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAScriptAndAnArgumentListGiveTheSameFlags(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var want []string
		text := []string{"", "umask 027;", "umask 027 && exec "}[r.IntN(3)] + "plugin"
		for i := range r.IntN(5) {
			name, value := fmt.Sprint("--"[r.IntN(2):], "f", i), []string{"1", "-1", "/a/b.log", "a b", "x=y"}[r.IntN(5)]
			want = append(want, name+"="+value)
			text += []string{" ", "\n ", " \\\n"}[r.IntN(3)] + name + []string{"=", " "}[r.IntN(2)] + `"` + value + `"`
		}
		if got, err := flagsOf(&script(text).Spec.Template.Spec.Containers[0], ""); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add("umask 027;npu-exporter -port=8082 -ip 0.0.0.0\n --x='a b'")
	f.Fuzz(func(t *testing.T, text string) {
		flags, _ := flagsOf(&script(text).Spec.Template.Spec.Containers[0], "")
		for _, flag := range flags {
			if render.FlagName(flag) == "" || strings.ContainsAny(flag, "$`") {
				t.Fatalf("%q gives flag %q", text, flag)
			}
		}
	})
}

func TestAMountThatWouldBeLostStopsTheAdoption(t *testing.T) {
	mounting := func(paths ...string) *appsv1.DaemonSet {
		ds := daemonSet()
		pod := &ds.Spec.Template.Spec
		for _, path := range paths {
			source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: path, VolumeSource: source})
			pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: path})
		}
		return ds
	}
	rule, ours := &recipe.Predecessor{DropMounts: recipe.Strings{"/run/docker*"}}, []*render.DaemonSet{{Object: mounting("/var/log")}}
	if err := CheckVolumes(mounting("/var/log/x/", "/run/docker.sock"), rule, ours); err != nil {
		t.Error(err)
	}
	if err := CheckVolumes(mounting("/var/logs"), rule, ours); err == nil || !strings.Contains(err.Error(), "/var/logs") {
		t.Errorf("got %v", err)
	}
}
