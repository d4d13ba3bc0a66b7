package recipe

import "testing"

func mustResolve(t *testing.T, r *Recipe, stage Stage, set map[string]string, facts Vars) Vars {
	t.Helper()
	vars, err := r.Resolve(stage, set, facts)
	if err != nil {
		t.Fatal(err)
	}
	return vars
}

func TestResolve(t *testing.T) {
	r := mustParse(t, fullText(t))
	equal(t, "build", mustResolve(t, r, StageBuild, map[string]string{"version": "2.0"}, nil),
		Vars{"version": {"2.0"}, "source": {"zips"}, "mirror": {"https://downloads.example/v2.0"}})

	want := Vars{
		"version": {"1.10"}, "source": {"zips"}, "mirror": {"https://downloads.example/v1.10"}, "cluster.volcano": {"true"},
		"volcano": {"true"}, "port": {"8082"}, "systems": {"ubuntu-24.04", "el9"}, "scrapers": {"app=prometheus"},
	}
	facts := Vars{"cluster.volcano": {"true"}}
	equal(t, "defaults", mustResolve(t, r, StageInstall, nil, facts), want)

	want["volcano"], want["port"], want["systems"], want["scrapers"] = []string{"false"}, []string{"90"}, []string{}, []string{"a=b=c", "d="}
	set := map[string]string{"volcano": "No", "port": "090", "systems": "", "scrapers": "a = b=c, d="}
	equal(t, "settings", mustResolve(t, r, StageInstall, set, facts), want)
}

func TestResolveRefuses(t *testing.T) {
	r := mustParse(t, fullText(t))
	for _, tc := range []struct {
		stage             Stage
		name, value, want string
	}{
		{StageInstall, "vulcano", "true", `example has no value "vulcano"; did you mean "volcano"?`},
		{StageBuild, "x", "", `has no build value "x"; use one of mirror, source, version`},
		{StageBuild, "volcano", "true", "is chosen at install"},
		{StageInstall, "source", "zips", "was fixed when the bundle was built"},
		{StageBuild, "source", "zip", `value source: "zip" is not accepted; use one of zips, published`},
		{StageBuild, "version", "", "a version must have 1 to 64"},
		{StageInstall, "volcano", "", "neither true nor false"},
		{StageInstall, "port", "1.5", "not a whole number"},
		{StageInstall, "scrapers", "app", "not key=value"},
	} {
		_, err := r.Resolve(tc.stage, map[string]string{tc.name: tc.value}, nil)
		wantError(t, err, tc.want)
	}
}

func TestNarrow(t *testing.T) {
	r := mustParse(t, fullText(t))
	set := map[string]string{"version": "2.0", "mirror": "https://me:secret@files.example/${x}?token=secret"}
	narrowed, err := r.Narrow(mustResolve(t, r, StageBuild, set, nil))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "images", narrowed.Images, r.Images[1:])
	equal(t, "workloads", namesOf(narrowed.Workloads, func(w Workload) string { return w.Manifests }), []string{"manifests/plugin"})
	equal(t, "patches", narrowed.Workloads[0].Patches, []Patch{r.Workloads[1].Patches[0], r.Workloads[1].Patches[2]})
	equal(t, "checks on install values and facts", narrowed.Checks, r.Checks)
	vars := mustResolve(t, narrowed, StageInstall, nil, nil)
	equal(t, "build values at install", []string{narrowed.Version, vars["version"][0], vars["mirror"][0]},
		[]string{"2.0", "2.0", "https://files.example/${x}"})
	equal(t, "the original", r, mustParse(t, fullText(t)))

	r.Workloads[0].When = Condition{{"volcano": {In: Strings{"true"}}}}
	_, err = r.Narrow(mustResolve(t, r, StageBuild, nil, nil))
	wantError(t, err, "two workloads are called device-plugin")
}

func TestADefaultIsStoredInOneSpelling(t *testing.T) {
	r := mustParse(t, []byte(`{apiVersion: kubectl-accel.dev/v1, kind: Bundle, name: a, version: 1,
  images: [{name: a, base: scratch}], values: [
  {name: b, type: bool, stage: install, description: d, default: FALSE},
  {name: i, type: int, stage: install, description: d, default: 08, defaults: [{when: {b: yes}, value: +9}]},
  {name: s, type: string, stage: install, description: d, default: Yes}]}`))
	equal(t, "defaults", []Strings{r.Values[0].Default, r.Values[1].Default, r.Values[1].Defaults[0].Value, r.Values[2].Default},
		[]Strings{{"false"}, {"8"}, {"9"}, {"Yes"}})
}
