package cli

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func TestTheReadOnlyRoleGetsEveryKindOfTheBuiltInRecipes(t *testing.T) {
	root := os.DirFS("../..")
	file, err := fs.ReadFile(root, "deploy/rbac-read-only.yaml")
	var role rbacv1.ClusterRole
	if err == nil {
		err = yaml.Unmarshal(file, &role) // It reads the first document.
	}
	if err != nil {
		t.Fatal(err)
	}
	kinds := regexp.MustCompile(`(?m)^apiVersion: (\S+)\nkind: (\w+)`)
	err = fs.WalkDir(root, "manifests", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		manifests, err := fs.ReadFile(root, path)
		for _, found := range kinds.FindAllStringSubmatch(string(manifests), -1) {
			resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(found[1], found[2]))
			granted := slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(rule.APIGroups, resource.Group) && slices.Contains(rule.Resources, resource.Resource) &&
					slices.Contains(rule.Verbs, "get")
			})
			if wanted := found[2] != "Secret" && !strings.HasPrefix(resource.Group, "kustomize."); granted != wanted {
				t.Errorf("%s has a %s; the role may get it: %v", path, found[2], granted)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
