package cli

import "testing"

// No command here has a cluster, so each mistake is found before one is asked.
func TestAFleetFileIsCheckedWithoutTheCluster(t *testing.T) {
	d := newDesk(t)
	t.Setenv("KUBECONFIG", "none")
	const header = "apiVersion: kubectl-accel.dev/v1\nkind: Fleet\n"
	d.write("fleet.yaml", []byte(header+"bundles:\n- {source: amd, inputs: ., values: {exportr: true}}\n- ascnd\n- gone.tar\n"))
	d.run("install -f fleet.yaml --yes --adopt --drop-key --atomic --registry-plain-http", exitFailed,
		`fleet.yaml:4: bundles[0].values.exportr: amd has no value "exportr"; did you mean "exporter"?`,
		`fleet.yaml:5: bundles[1].source: no built-in recipe is called "ascnd" (did you mean "ascend"?)`,
		"fleet.yaml:6: bundles[2].source: ./gone.tar")
	d.run("install -f none.yaml", exitFailed, "reading the Fleet file")
	d.run("install -f .", exitFailed, "is a folder")
	for line, want := range map[string]string{
		"install -f fleet.yaml --set a=b":                 "--set cannot be given with -f; use the key values",
		"diff -f fleet.yaml -l a=b":                       "--selector cannot be given with -f; use the key selector",
		"install -f fleet.yaml --registry=h.test":         "use the key registry ",
		"install -f fleet.yaml --reset-values":            "--reset-values is not needed",
		"install -f fleet.yaml --inputs .":                "has the key inputs",
		"install -f fleet.yaml -f fleet.yaml":             "-f is given 2 times",
		"install -f fleet.yaml amd":                       `unexpected argument "amd"`,
		"install --filename=":                             "-f is empty",
		"install fleet.yaml":                              "give it as -f fleet.yaml",
		"install -f fleet.yaml --key a --store-port=2000": "use the key storePort",
	} {
		d.run(line, exitUsage, want)
	}
}
