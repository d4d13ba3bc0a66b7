package install_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
	"github.com/kubectl-accel/kubectl-accel/test/standin/widgets"
)

const (
	fleetHeader = "apiVersion: kubectl-accel.dev/v1\nkind: Fleet\n"
	siteMap     = "{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: example-system}, data: {a: 1.10}}"
	siteSecret  = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hush-object}}"
	siteKind    = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rules.site.example}, " +
		"spec: {group: site.example, scope: Namespaced, names: {kind: Rule, plural: rules}, " +
		"versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}"
)

// entry is one line of a file's bundles.
func (w *world) entry(name, version, settings string) string {
	return fmt.Sprintf("- {source: %s, %s}\n", w.shelf.release(w.t, name, version), settings)
}

// file is a Fleet file whose first entry is on line 4.
func file(entries ...string) string { return fleetHeader + "bundles:\n" + strings.Join(entries, "") }

func (w *world) access() *cluster.Cluster {
	access, err := cluster.New(w.Connect().Config())
	check(w.t, err)
	return access
}

// applyFile is install -f. Its result is that of the first bundle, and says whether any has changed.
func (w *world) applyFile(text string, opts install.Options) command {
	return func(ctx context.Context, c *install.Client) (*install.Result, error) {
		parsed, err := fleet.Parse("fleet.yaml", "testdata", []byte(text))
		if err != nil {
			return nil, err
		}
		list, err := targets.Declared(ctx, parsed, w.complete(opts), func(name string) (*record.Revision, error) {
			history, err := w.access().Revisions().History(ctx, name)
			return history.Latest(), err
		})
		if err != nil {
			return nil, err
		}
		installer := targets.Installer{Client: c, Options: w.complete(opts), Progress: func(install.Event) {}}
		report := installer.Install(ctx, list)
		if len(report.Bundles) == 0 {
			return nil, report.Err()
		}
		result := report.Bundles[0]
		result.Changed = slices.ContainsFunc(report.Bundles, func(r *install.Result) bool { return r.Changed })
		for _, name := range report.Unnamed {
			result.Notes = append(result.Notes, "unnamed: "+name)
		}
		return result, report.Err()
	}
}

func (w *world) givenFile(text string) *run {
	w.t.Helper()
	return w.run(w.applyFile(text, install.Options{})).succeeds()
}

func (w *world) export(showSecrets bool) string {
	w.t.Helper()
	exported, err := fleet.Export(w.t.Context(), w.access(), nil, showSecrets)
	check(w.t, err)
	return string(exported.Text)
}

func (w *world) latest() install.Revision {
	history := w.history()
	return history[len(history)-1]
}

func twoVendors() []memcluster.Machine {
	second := memcluster.Machine{Name: "b", Cards: []memcluster.Card{cardsOf(other)}}
	return []memcluster.Machine{carded("a"), second}
}

func TestAFileIsTheWholeTruthAboutTheBundlesThatItNames(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		full := file(w.entry(example, "1.0", `selector: {cards: yes}, values: {logLevel: debug}, args: {device-plugin: -v=2},
  resources: {device-plugin: {limits: {memory: 2Gi}}}, tolerations: "a=b:NoSchedule", objects: [`+siteMap+`],
  patches: [{kind: DaemonSet, metadata: {name: plugin, labels: {rack: 010}}}],
  pools: [{name: all, selector: cards=yes, args: {device-plugin: -v=3}}]`), w.entry(other, "1.0", ""))
		w.givenFile(full)
		if args := w.plugin("a").Spec.Containers[0].Args; !slices.Equal(args, []string{"-log-level=debug", "-v=3"}) {
			w.t.Errorf("the plugin has %q", args)
		}
		w.wantIdle(w.applyFile(full, install.Options{}))
		w.wantIdle(w.reconcile(install.Options{}))

		w.given("2.0", install.Options{})
		w.wantObject(true, "ConfigMap", "example-system", "site")
		if args := w.plugin("a").Spec.Containers[0].Args; !slices.Contains(args, "-v=3") {
			w.t.Errorf("after a plain upgrade the plugin has %q", args)
		}

		w.givenFile(file(w.entry(example, "2.0", ""))).says("unnamed: other")
		rev := w.latest()
		if len(rev.Values)+len(rev.Args)+len(rev.Resources)+len(rev.Tolerations)+len(rev.Patches)+len(rev.Pools)+len(rev.Selector) > 0 {
			w.t.Errorf("a bare entry left %+v", rev)
		}
		w.wantObject(false, "ConfigMap", "example-system", "site")
		if w.Plugin("b", resourceOf(other)) == nil {
			w.t.Error("the bundle that the file does not name was removed")
		}
	})
}

func TestAMistakeInTheLastBundleStopsTheFirst(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		const pod = "{kind: DaemonSet, metadata: {name: plugin}, spec: {template: {spec: {containers: [%s]}}}}"
		for settings, want := range map[string]string{
			"values: {loglevel: debug}":   `values.loglevel: other has no value "loglevel"; did you mean "logLevel"?`,
			"values: {logLevel: loud}":    `values.logLevel: value logLevel: "loud" is not accepted`,
			"args: {device-plugn: -v}":    `args.device-plugn: other has no such workload; did you mean "device-plugin"?`,
			"patches: missing.yaml":       "patches[0]: open ./testdata/missing.yaml",
			"selector: rack=none":         "no node is in scope",
			"registryPullSecret: no/such": `reading pull secret no/such: secrets "such" not found; create it with`,
			"inventory: {worker: gone}":   "is a node of this cluster",
			"repository: localhost:1/x":   "with the key registryNodeAddress",

			"patches: [{kind: Service, metadata: {name: none}}]":                            "matches no object",
			"patches: [" + fmt.Sprintf(pod, "{name: plugin, imgae: x}") + "]":               "unknown field",
			"patches: [" + fmt.Sprintf(pod, "{name: side, image: busybox}") + "]":           "not in the bundle",
			"patches: [{target: {kind: DaemonSet}, patch: [{op: remove, path: /spec/no}]}]": "patches[0]: DaemonSet plugin",

			"objects: [{apiVersion: v1, kind: ConfigMapp, metadata: {name: a}}]":                                         "does not serve",
			"objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: plugin, namespace: other-system}}]":       "with a patch",
			"objects: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: nginx}]}}]": "objects[0]: Pod a",

			"objects: [" + siteMap + ", " + siteMap + "]": "objects[1]: ConfigMap/example-system/site is among the objects twice",

			"pools: [{name: p, selector: a=b, values: {nothing: 1}}]":       "pools[0].values.nothing: ",
			"pools: [{name: p, selector: '!a'}, {name: q, selector: '!b'}]": "pool p (!a) and in pool q",
			"values: {licence: <kept>}":                                     "values.licence: <kept> stands for",
		} {
			text := file(w.entry(example, "1.0", ""), w.entry(other, "1.0", settings))
			r := w.run(w.applyFile(text, install.Options{})).fails("fleet.yaml:5: bundles[1]", want).writesNothing()
			if strings.Contains(r.err.Error(), "--reset") {
				w.t.Errorf("the error advises a flag that -f refuses: %v", r.err)
			}
		}
		first := w.entry(example, "1.0", "")
		w.run(w.applyFile(file(first, w.entry(example, "2.0", "")), install.Options{})).fails("called example too").writesNothing()
		w.run(w.applyFile(file(first, "- registry.test/accel/other:9\n"), install.Options{})).fails(":5: bundles[1].source: ").writesNothing()
		w.run(w.applyFile(file(first, "- other@sha256:"+strings.Repeat("0", 64)), install.Options{})).
			fails("has no bundle with that digest").writesNothing()
		w.run(w.applyFile(file(first, w.entry(other, "1.0", "key: fleet/cosign.pub")), install.Options{})).fails("sign").writesNothing()
		w.run(w.applyFile(file(first, w.entry(other, "1.0", "objects: {apiVersion: v1, kind: Service, metadata: {name: a}}")),
			install.Options{}), deny("patch", "services")).fails("services").writesNothing()
	})
}

func TestADefinitionInTheFirstBundleHidesNoMistakeInTheLast(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		w.givenFile(file(w.entry(example, "1.0", ""), w.entry(other, "1.0", "")))
		w.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}, data: {a: b}}")
		for object, want := range map[string]string{
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}, data: {a: c}}": "--adopt",

			"{apiVersion: v1, kind: ConfigMapp, metadata: {name: a}}":                    "does not serve",
			"{apiVersion: alerts.example/v1, kind: PrometheusRule, metadata: {name: a}}": "does not serve",
		} {
			text := file(w.entry(example, "2.0", "objects: "+siteKind), w.entry(other, "1.0", "objects: "+object))
			w.run(w.applyFile(text, install.Options{})).fails("bundles[1]", want).writesNothing()
		}
	})
}

func TestALaterBundleMayCountOnWhatAnEarlierOneBrings(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		text := file(w.entry(example, "1.0", "objects: ["+siteMap+", "+siteKind+"]"),
			w.entry(other, "1.0", "objects: ["+siteMap+", {apiVersion: site.example/v1, kind: Rule, metadata: {name: a}}]"))
		w.givenFile(text)
		w.givenFile(strings.ReplaceAll(text, "1.10", "two"))
		if got := w.Get("ConfigMap", "example-system", "site").(*corev1.ConfigMap).Data["a"]; got != "two" {
			w.t.Errorf("the object that both have holds %q", got)
		}
	})
}

func TestObjectsTravelWithTheRevision(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		found := w.state()
		holds := func(want string) {
			w.t.Helper()
			if got := w.Get("ConfigMap", "example-system", "site").(*corev1.ConfigMap).Data["a"]; got != want {
				w.t.Errorf("the site's ConfigMap holds %q, want %q", got, want)
			}
		}
		w.givenFile(file(w.entry(example, "1.0", "objects: ["+siteMap+", "+siteSecret+"]")))
		holds("1.10")
		w.wantIdle(w.applyFile(file(w.entry(example, "1.0", "objects: ["+siteSecret+", "+siteMap+"]")), install.Options{}))

		w.Patch("ConfigMap", "example-system", "site", `{"data": {"a": "edited"}}`)
		w.wantReport("ConfigMap/example-system/site ObjectEdited")
		w.run(w.reconcile(install.Options{})).succeeds()
		holds("1.10")

		w.givenFile(file(w.entry(example, "1.0", "objects: "+strings.Replace(siteMap, "1.10", "two", 1))))
		holds("two")
		w.wantObject(false, "Secret", record.Namespace, "login")
		w.run(w.rollback(install.RollbackOptions{})).succeeds()
		holds("1.10")
		w.wantObject(true, "Secret", record.Namespace, "login")
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(found)
	})
}

func TestAnObjectOfTheBundlesOwnKindWaitsForItsOperator(t *testing.T) {
	simulate(t, onePlainNode(), func(w *world) {
		w.installApp("1.0", install.Options{})
		const widget = "{apiVersion: widgets.example/v1, kind: Widget, metadata: {name: ours, namespace: default}, spec: {size: 2, colour: red}}"
		text := file("- {source: registry.test/accel/" + widgets.Name + ":1.0, objects: " + widget + "}\n")
		w.givenFile(text)
		if got := w.colourOf("default", "ours"); got != "red" {
			w.t.Errorf("the site's widget is %q", got)
		}
		w.wantIdle(w.applyFile(text, install.Options{}))
		unknown := strings.Replace(text, "widgets.example/v1", "alerts.example/v1", 1)
		w.run(w.applyFile(unknown, install.Options{})).fails("does not serve").writesNothing()
		w.wantIdle(w.applyFile(w.export(false), install.Options{}))
		w.run(uninstallApp).succeeds()
	})
}

func TestTheRegistryOfAFileIsAPrefixAndIsNotRemembered(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		bare := file(w.entry(example, "1.0", ""))
		mirrored := bare + "registry: mirror.test/site/\nregistryNodeAddress: inside.test:5000\n"
		for _, step := range [][2]string{{mirrored, "inside.test:5000/site/example"}, {bare, "registry.test/accel/example"}} {
			w.givenFile(step[0])
			if got := w.latest().Repository; got != step[1] {
				w.t.Errorf("the nodes pull from %s, want %s", got, step[1])
			}
			w.wantIdle(w.applyFile(step[0], install.Options{}))
		}
	})
}

// anyFlags returns options as a command line may give them. Each text in them that begins with "hush" is secret.
func anyFlags(random *rand.Rand) install.Options {
	var opts install.Options
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	for _, set := range []func(){
		func() { opts.Values = map[string]string{"logLevel": "debug", "licence": pick("hush: 1", "hush\n#2")} },
		func() { opts.Values = map[string]string{"exporter": pick("yes", "0")} },
		func() { opts.BuildValues = map[string]string{} },
		func() {
			opts.Args = map[string][]string{"device-plugin": {pick("-v=1.10", "--x=a, b: c"), "-token=hush", "-v=“2”", "-on"}}
		},
		func() {
			limits := corev1.ResourceList{"memory": resource.MustParse(pick("2048Mi", "1e9")), "cpu": resource.MustParse("0.5")}
			opts.Resources = map[string]corev1.ResourceRequirements{pick("device-plugin", "exporter"): {Limits: limits}}
		},
		func() {
			opts.Tolerations = []corev1.Toleration{{Key: pick("a", "null"), Operator: corev1.TolerationOpExists}}
		},
		func() {
			opts.Patches = []install.File{{Name: "site.yaml", Data: []byte(`
- {kind: DaemonSet, metadata: {name: plugin, labels: {z: 010, a: no}, annotations: {note: " two\nlines\n"}}}
- {target: {kind: DaemonSet, name: plugin}, patch: [{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: ` +
				pick("API_TOKEN, value: hush", "MODE, value: 1.10") + `}}]}`)}}
		},
		func() { opts.Selector = new(pick("cards=yes", "cards in (yes, 1),!gone")) },
		func() {
			opts.Inventory = &install.File{Name: "hosts", Data: []byte("[master]\nb\n[worker]\na ansible_ssh_pass=hush\nb\nc\n")}
		},
		func() { opts.Repository = pick("mirror.test", "mirror.test/site/example", "mirror.test/odd") },
		func() { opts.NodeAddress = "inside.test:5000" },
		func() { opts.PullSecret = new("default/pull") },
		func() { opts.PullSecret, opts.PullSecretFromLogin = nil, opts.Repository == "" },
	} {
		if random.IntN(5) < 2 {
			set()
		}
	}
	return opts
}

func TestAnExportedFileChangesNothing(t *testing.T) {
	shelf := newShelf(t)
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			shelf.simulate(t, []memcluster.Machine{carded("a"), carded("b"), carded("c")}, func(w *world) {
				w.Create(`{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: default},
  type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: e30=}}`)
				random := rand.New(rand.NewPCG(seed, 0))
				w.given("1.0", anyFlags(random))
				if seed%3 == 0 {
					opts := anyFlags(random)
					opts.PullSecretFromLogin = false
					w.given("2.0", opts)
				}
				if seed%2 == 0 {
					w.Delete("Node", "", "c")
					w.settle()
					w.run(w.reconcile(install.Options{})).succeeds()
				}
				text := w.export(false)
				if strings.Contains(text, "hush") || strings.Contains(text, "push-password") {
					w.t.Errorf("the file holds a secret:\n%s", text)
				}
				// Whoever runs the file has no login of their own.
				stranger := install.Options{Registry: shelf.registry, RunOptions: dryRun()}
				stranger.Registry.ConfigFile = filepath.Join(w.t.TempDir(), "config.json")
				check(w.t, os.WriteFile(stranger.Registry.ConfigFile, []byte("{}"), 0o600))
				asJSON, err := yaml.YAMLToJSON([]byte(w.export(true)))
				check(w.t, err)
				for _, text := range []string{text, string(asJSON)} {
					if r := w.run(w.applyFile(text, stranger)).succeeds().writesNothing(); r.result.Changed {
						w.t.Errorf("this file would change the cluster:\n%s\n%s", text, r)
					}
				}
			})
		})
	}
}

func TestWhatAnExportKeepsBackOutlivesAChangeOfTheFile(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.givenFile(file(w.entry(example, "1.0", "values: {logLevel: info}, objects: "+siteSecret+`,
  patches: {kind: Secret, metadata: {name: login}, data: {pin: aHVzaA==}},
  pools: [{name: all, selector: cards=yes, args: {device-plugin: [-password=hush-1, -password=hush-2]}}]`)))
		before, text := w.export(true), w.export(false)
		if strings.Contains(text, "hush") || strings.Contains(text, "aHVza") {
			w.t.Errorf("the file holds a secret:\n%s", text)
		}
		changed := strings.Replace(text, "logLevel: info", "logLevel: debug", 1)
		w.givenFile(changed)
		w.wantIdle(w.applyFile(changed, install.Options{}))
		if after := w.export(true); after != strings.Replace(before, "logLevel: info", "logLevel: debug", 1) || after == before {
			w.t.Errorf("the cluster had\n%s\nand has\n%s", before, after)
		}
	})
}
